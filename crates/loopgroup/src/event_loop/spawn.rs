//! Gives futures to loops.

use std::future::poll_fn;
use std::panic::Location;
use std::task::Poll;

use super::handle::EventLoop;
use super::reactor::Reactor;
use super::rejected::Rejected;
use crate::promise::{self, Promise};

impl EventLoop {
    /// Has the loop run `future`. It stays on that loop, and is dropped there.
    ///
    /// A future does not hold up a shutdown, and is cancelled by it. See
    /// [`hold_shutdown`](Self::hold_shutdown).
    ///
    /// # Errors
    ///
    /// From another thread the future travels as a task, which may be rejected.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Result<Promise<T>, Rejected> {
        let (completer, promise) = self.promise();
        let origin = Location::caller();
        self.set_up(move |reactor| reactor.spawn(future, Some(completer), origin))?;
        Ok(promise)
    }

    /// Like [`spawn`](Self::spawn), for a future that is not `Send`: `make` is called on the loop.
    ///
    /// ```
    /// # let group = loopgroup::EventLoopGroup::new(1)?;
    /// let length = group.next().spawn_with(async || {
    ///     let text = std::rc::Rc::new("not Send");
    ///     loopgroup::yield_now().await;
    ///     text.len()
    /// })?;
    /// assert_eq!(length.wait()?, 8);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    #[track_caller]
    pub fn spawn_with<T: Send + 'static>(
        &self,
        make: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> Result<Promise<T>, Rejected> {
        let (completer, promise) = self.promise();
        let origin = Location::caller();
        self.set_up(move |reactor| reactor.spawn(async { make().await }, Some(completer), origin))?;
        Ok(promise)
    }
}

/// Runs `future`, which need not be `Send`, on the current loop. Its output must be, since the
/// promise can go to any thread.
///
/// # Panics
///
/// If this thread is running no loop.
#[track_caller]
pub fn spawn_local<T: Send + 'static>(future: impl Future<Output = T> + 'static) -> Promise<T> {
    let origin = Location::caller();
    Reactor::with("`spawn_local`", |reactor| {
        let (completer, promise) = promise::pair(Some(reactor.shared.inbox.clone()));
        reactor.spawn(future, Some(completer), origin);
        promise
    })
}

/// Lets the loop do other work before this future goes on.
pub async fn yield_now() {
    let mut steps = [Poll::Pending].into_iter();
    poll_fn(|cx| {
        let step = steps.next().inspect(|_| cx.waker().wake_by_ref());
        step.unwrap_or(Poll::Ready(()))
    })
    .await;
}
