use std::ops::Deref;
use std::sync::Arc;
use std::thread::JoinHandle;

use super::ending::Ending;
use super::handle::GroupHandle;
use crate::thread_hooks::ThreadHooks;

/// A group of loops, each on a thread of its own. It derefs to [`GroupHandle`].
///
/// This is the one owner. Dropping it shuts the group down gracefully and waits for the threads.
/// A loop's thread must not wait, so there the owner of that loop, or [`block_on`](crate::block_on),
/// waits for this group at its own end. On a virtual clock, that shutdown's timeout passes in real
/// time too.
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
    /// Keeps what the hooks own, such as a runtime, past the end of the threads.
    _hooks: Arc<ThreadHooks>,
}

impl EventLoopGroup {
    pub(super) fn own(
        handle: GroupHandle,
        threads: Vec<Option<JoinHandle<()>>>,
        hooks: Arc<ThreadHooks>,
    ) -> Self {
        let threads = Some(threads);
        Self {
            handle,
            threads,
            _hooks: hooks,
        }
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
        self.shutdown_gracefully();
        if let Some(threads) = self.threads.take() {
            let group = self.handle();
            Ending { group, threads }.wait_or_defer();
        }
    }
}
