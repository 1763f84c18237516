use std::ops::Deref;
use std::thread::JoinHandle;

use super::handle::GroupHandle;

/// A group of loops, each on a thread of its own. It derefs to [`GroupHandle`].
///
/// This is the one owner. Dropping it shuts the group down gracefully and waits for the threads,
/// except on a loop's thread, where it does not wait. On a virtual clock, that shutdown's timeout
/// passes in real time too.
///
/// ```
/// let group = loopgroup::EventLoopGroup::new(4)?;
/// let answer = group.next().submit(|| 6 * 7)?;
/// assert_eq!(answer.wait()?, 42);
/// assert!(group.shutdown_gracefully().wait()?.is_clean());
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias(
    "NioEventLoopGroup",
    "EpollEventLoopGroup",
    "MultiThreadIoEventLoopGroup"
))]
#[derive(Debug)]
#[must_use = "dropping the group shuts it down"]
pub struct EventLoopGroup {
    handle: GroupHandle,
    /// By loop index, and then the watchdog's. `None` if nobody is to wait for them.
    threads: Option<Vec<Option<JoinHandle<()>>>>,
}

impl EventLoopGroup {
    pub(super) fn own(handle: GroupHandle, threads: Vec<Option<JoinHandle<()>>>) -> Self {
        let threads = Some(threads);
        Self { handle, threads }
    }

    /// A handle for other threads.
    pub fn handle(&self) -> GroupHandle {
        self.handle.clone()
    }

    /// Begins a graceful shutdown, and does not wait for it.
    pub fn shutdown_in_background(mut self) {
        self.threads = None;
    }
}

impl Deref for EventLoopGroup {
    type Target = GroupHandle;

    #[inline]
    fn deref(&self) -> &GroupHandle {
        &self.handle
    }
}

impl Drop for EventLoopGroup {
    fn drop(&mut self) {
        let terminated = self.shutdown_gracefully();
        let Some(threads) = self
            .threads
            .take()
            .filter(|_| !crate::inbox::must_not_block())
        else {
            return;
        };
        if let Some(timeout) = self.timeout_on_a_virtual_clock() {
            // Nobody may be left to move that clock.
            let _ = self.terminated().wait_timeout(timeout);
            self.shutdown_now();
        }
        let Ok(report) = terminated.wait() else {
            return;
        };
        let has_ended = |(index, _): &(usize, _)| !report.stuck_loops().contains(index);
        let ended = threads.into_iter().enumerate().filter(has_ended);
        let threads = ended.filter_map(|(_, thread)| thread);
        let this_thread = std::thread::current().id();
        for thread in threads.chain(self.lifecycle().take_supervisor()) {
            // A listener of `terminated` may drop the group on one of these very threads.
            if thread.thread().id() != this_thread {
                let _ = thread.join();
            }
        }
    }
}
