//! Closes a ring without disturbing what its thread does next.
//!
//! Some 20 ms after a ring is closed, the kernel interrupts the thread that used it, as a signal
//! would. A blocking call with a timeout then fails with `EINTR`. To wait for that at each close
//! would be slow, so an idle ring stays in the thread's [`registry`], with no descriptor, until the
//! thread ends. A thread that retires many rings closes them together, and waits once.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use io_uring::IoUring;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::registry;

/// Half of the registry. Each ring holds about 40 KiB.
const MAX_KEPT: usize = 8;
/// A child process that has yet to `exec` keeps a ring open.
const PATIENCE: Duration = Duration::from_millis(500);

thread_local! {
    /// The places of the retired rings. It has no destructor, so it serves other destructors too.
    static KEPT: RefCell<[Option<u32>; MAX_KEPT]> = const { RefCell::new([None; MAX_KEPT]) };
}

/// `ring` must have no request in flight. `place` is where it is registered, if it is.
pub(super) fn retire(ring: IoUring, place: Option<u32>) {
    let place = place.or_else(|| registry::register(&ring));
    KEPT.with_borrow_mut(|kept| match kept.iter_mut().find(|it| it.is_none()) {
        Some(free) if place.is_some() => *free = place,
        _ => {
            for place in kept.iter_mut().filter_map(Option::take).chain(place) {
                registry::unregister(&ring, place);
            }
            // Without the means to wait, the ring is closed all the same.
            let _ = close_and_wait(ring);
        }
    });
}

/// The kernel lets go of a ring's registered files after it has interrupted the thread. So a pipe
/// whose writing end only the ring holds ends when all is over.
fn close_and_wait(ring: IoUring) -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    ring.submitter().register_files(&[writer.as_raw_fd()])?;
    drop((writer, ring));
    let deadline = Instant::now() + PATIENCE;
    loop {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()));
        let mut end = [PollFd::new(&reader, PollFlags::IN)];
        if poll(&mut end, Some(&left.unwrap_or_default())) != Err(Errno::INTR) {
            return Ok(());
        }
    }
}
