//! Gives futures to loops.

use std::future::poll_fn;
use std::panic::Location;
use std::task::Poll;

use loopgroup_core::future_cell::{Handle, Unstarted};

use super::handle::EventLoop;
use super::reactor::Reactor;
use super::rejected::Rejected;
use crate::promise::{Header, ListenersRun, Promise, State};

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
        self.send_future(Unstarted::new(self.header(), State::new(), future))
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
        self.send_future(Unstarted::calling(self.header(), State::new(), make))
    }

    fn header(&self) -> Header {
        Header::new(Some(self.0.inbox.clone()), ListenersRun::AtHome)
    }

    #[track_caller]
    fn send_future<T: Send + 'static>(
        &self,
        (future, state): (Unstarted<Header>, Handle<Header, State<T>>),
    ) -> Result<Promise<T>, Rejected> {
        let (promise, origin) = (Promise::new(state), Location::caller());
        // If the task is dropped instead of run, this cancels the promise.
        let completer = promise.completer();
        self.set_up(move |reactor| {
            reactor.adopt(future.start(), origin);
            completer.release();
        })?;
        Ok(promise)
    }
}

/// Runs `future` on the current loop. Neither it nor its output need be `Send`; the promise is
/// `Send` if the output is.
///
/// # Panics
///
/// If this thread is running no loop.
#[inline]
#[track_caller]
pub fn spawn_local<T: 'static>(future: impl Future<Output = T> + 'static) -> Promise<T> {
    let origin = Location::caller();
    Reactor::with("`spawn_local`", |reactor| reactor.spawn(future, origin))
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
