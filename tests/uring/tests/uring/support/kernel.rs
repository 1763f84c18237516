//! A mock in front of the kernel: it sees this thread's `io_uring` calls, and may change or fail
//! them. The backend makes them through the C library's `syscall`, which this binary replaces.

use std::cell::{Cell, RefCell};
use std::ffi::{c_long, c_void};
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

pub(crate) const SETUP_DEFER_TASKRUN: u32 = 1 << 13;
pub(crate) const ENTER_REGISTERED_RING: c_long = 1 << 4;
pub(crate) const REGISTER_RING_FDS: c_long = 20;
pub(crate) const REGISTER_PBUF_RING: c_long = 22;
const OFFSET_OF_REQUESTS: u64 = 0x1000_0000;

pub(crate) enum Call<'a> {
    Setup {
        flags: u32,
    },
    Register {
        opcode: c_long,
    },
    Enter {
        submit: &'a mut c_long,
        wait_for: &'a mut c_long,
        flags: c_long,
    },
}

/// Returns the error number with which the call fails, or `None` to pass it on.
type Hook = Box<dyn FnMut(Call<'_>) -> Option<i32>>;

thread_local! {
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
    /// The descriptor and the submission entries of the last ring that this thread set up.
    static LAST_RING: Cell<(RawFd, usize)> = const { Cell::new((-1, 0)) };
}

/// The hook stays until this is dropped.
#[must_use]
pub(crate) struct Mock(());

pub(crate) fn mock(hook: impl FnMut(Call<'_>) -> Option<i32> + 'static) -> Mock {
    HOOK.set(Some(Box::new(hook)));
    Mock(())
}

impl Drop for Mock {
    fn drop(&mut self) {
        HOOK.set(None);
    }
}

/// A second descriptor for this thread's last ring, which must still be open.
pub(crate) fn last_ring() -> OwnedFd {
    // SAFETY: The selector that owns the descriptor is on this thread, so it stays for the call.
    let ring = unsafe { BorrowedFd::borrow_raw(LAST_RING.get().0) };
    ring.try_clone_to_owned().unwrap()
}

/// The start of an `io_uring_sqe`, with names for what a mock needs.
#[repr(C)]
pub(crate) struct Request {
    pub(crate) opcode: u8,
    _flags: u8,
    pub(crate) op_flags: u16,
    _before: [u32; 5],
    pub(crate) length: u32,
    _between: [u32; 4],
    pub(crate) byte_limit: u32,
    _after: [u32; 4],
}

/// Visits every submission entry of this thread's last ring. Call it on a [`Call::Enter`].
pub(crate) fn edit_requests(edit: impl FnMut(&mut Request)) {
    let (ring, entries) = (last_ring(), LAST_RING.get().1);
    let (size, access) = (
        entries * size_of::<Request>(),
        ProtFlags::READ | ProtFlags::WRITE,
    );
    let (anywhere, shared) = (ptr::null_mut(), MapFlags::SHARED);
    // SAFETY: A new mapping, at an address of the kernel's choice, disturbs no other.
    let start = unsafe { mmap(anywhere, size, access, shared, ring, OFFSET_OF_REQUESTS) }.unwrap();
    // SAFETY: It holds `entries` requests. Their owner waits in the hook, and has not entered yet.
    let requests = unsafe { slice::from_raw_parts_mut(start.cast::<Request>(), entries) };
    requests.iter_mut().for_each(edit);
    // SAFETY: `requests` is not used again.
    unsafe { munmap(start, size) }.unwrap();
}

type Syscall = unsafe extern "C" fn(c_long, ...) -> c_long;

fn real_syscall() -> Syscall {
    // A lock would come back here, for its futex.
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    if FOUND.load(Relaxed).is_null() {
        // SAFETY: The name ends in a zero.
        let address = unsafe { libc::dlsym(libc::RTLD_NEXT, c"syscall".as_ptr()) };
        assert!(
            !address.is_null(),
            "the C library is not linked dynamically"
        );
        FOUND.store(address, Relaxed);
    }
    // SAFETY: It is the address of the C library's `syscall`, which has this type.
    unsafe { mem::transmute::<*mut c_void, Syscall>(FOUND.load(Relaxed)) }
}

/// On these CPUs, Linux passes variadic integers as it does fixed ones.
///
/// # Safety
///
/// As for the system call `number`.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: c_long,
    mut b: c_long,
    mut c: c_long,
    d: c_long,
    e: c_long,
    f: c_long,
) -> c_long {
    let params = b as *const [u32; 3];
    let call = match number {
        libc::SYS_io_uring_setup => Some(Call::Setup {
            // SAFETY: `io_uring_params` starts with the two sizes and the flags.
            flags: unsafe { (*params)[2] },
        }),
        libc::SYS_io_uring_register => Some(Call::Register { opcode: b }),
        libc::SYS_io_uring_enter => Some(Call::Enter {
            submit: &mut b,
            wait_for: &mut c,
            flags: d,
        }),
        _ => None,
    };
    if let Some(errno) = call.and_then(|call| HOOK.with_borrow_mut(|hook| hook.as_mut()?(call))) {
        // SAFETY: It has no preconditions.
        let location = unsafe { libc::__errno_location() };
        // SAFETY: That is this thread's `errno`.
        unsafe { *location = errno };
        return -1;
    }
    // SAFETY: It is the caller's call, which a hook can only have made submit or await less.
    let result = unsafe { real_syscall()(number, a, b, c, d, e, f) };
    if number == libc::SYS_io_uring_setup && result >= 0 {
        // SAFETY: As above. The kernel has filled in the sizes.
        LAST_RING.set((result as RawFd, unsafe { (*params)[0] } as usize));
    }
    result
}
