//! This thread's table of registered rings, in the kernel. It has 16 places, and keeps a ring alive
//! until the thread ends.

use std::os::fd::{AsRawFd, RawFd};

use io_uring::IoUring;

const REGISTER_RING_FDS: u32 = 20;
const UNREGISTER_RING_FDS: u32 = 21;
const ANY_PLACE: u32 = u32::MAX;

/// Returns the ring's place, unless the table is full or the kernel has none.
pub(super) fn register(ring: &IoUring) -> Option<u32> {
    update(ring, REGISTER_RING_FDS, ANY_PLACE, ring.as_raw_fd())
}

/// Empties `place`. The call can go `through` any of this thread's rings.
pub(super) fn unregister(through: &IoUring, place: u32) {
    update(through, UNREGISTER_RING_FDS, place, 0);
}

fn update(through: &IoUring, opcode: u32, place: u32, ring: RawFd) -> Option<u32> {
    #[repr(C)]
    struct Update {
        place: u32,
        reserved: u32,
        ring: u64,
    }
    let mut update = Update {
        place,
        reserved: 0,
        ring: ring as u64,
    };
    let (call, fd) = (libc::SYS_io_uring_register, through.as_raw_fd());
    // SAFETY: Both opcodes take an array of `io_uring_rsrc_update`, which `Update` mirrors.
    let changed = unsafe { libc::syscall(call, fd, opcode, &raw mut update, 1_u32) };
    (changed == 1).then_some(update.place)
}
