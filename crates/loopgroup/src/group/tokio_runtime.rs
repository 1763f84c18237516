//! Makes a tokio runtime current on the threads of a group.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use super::builder::GroupBuilder;
use crate::error::context;
use crate::inbox::must_not_block;

/// How long an owned runtime waits, at its end, for blocking work such as a write to a file.
const LAST_WORK: Duration = Duration::from_secs(1);

impl GroupBuilder {
    /// Makes a tokio runtime current [on every thread](Self::around_threads) of the group, so that
    /// `tokio::time`, `tokio::fs`, `tokio::spawn` and the crates built on them work there. It
    /// needs the feature `tokio-runtime`.
    ///
    /// tokio's threads drive its sockets and timers, and wake the loops' futures. So the runtime
    /// must be multi-threaded, or have a thread in its `block_on`, until the group has ended.
    ///
    /// ```
    /// let runtime = tokio::runtime::Runtime::new()?;
    /// let group = loopgroup::EventLoopGroup::builder().tokio(runtime.handle().clone()).build()?;
    /// let answer = group.next().spawn(async { tokio::spawn(async { 6 * 7 }).await })?;
    /// assert_eq!(answer.wait()??, 42);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn tokio(self, handle: Handle) -> Self {
        self.around_threads(move |work| {
            let _entered = handle.enter();
            work();
        })
    }

    /// Like [`tokio`](Self::tokio), with a runtime of the group's own, which has one worker thread.
    ///
    /// The runtime outlives the shutdown: it stops once the group's owner is dropped and its
    /// threads have ended. If it cannot start, the build fails.
    ///
    /// ```
    /// let answer = loopgroup::EventLoopGroup::builder().own_tokio().block_on(async {
    ///     tokio::spawn(async { 6 * 7 }).await
    /// })??;
    /// assert_eq!(answer, 42);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn own_tokio(self) -> Self {
        match OwnedRuntime::start() {
            Ok(runtime) => self.around_threads(move |work| {
                let _entered = runtime.0.as_ref().map(Runtime::enter);
                work();
            }),
            Err(error) => self.fail_with(context(error, "cannot start a tokio runtime")),
        }
    }
}

/// Unlike a bare runtime, it may be dropped on any thread. It is `None` only during that.
struct OwnedRuntime(Option<Runtime>);

impl OwnedRuntime {
    fn start() -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("loopgroup-tokio");
        Ok(Self(Some(builder.enable_all().build()?)))
    }
}

impl Drop for OwnedRuntime {
    fn drop(&mut self) {
        // A loop must not wait, and tokio panics at a wait inside any of its runtimes.
        let may_wait = !must_not_block() && Handle::try_current().is_err();
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_timeout(if may_wait { LAST_WORK } else { Duration::ZERO });
        }
    }
}
