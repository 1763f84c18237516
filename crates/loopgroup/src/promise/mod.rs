//! Results that arrive later.

mod completer;
mod error;
mod header;
mod latch;
mod state;
mod wait;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

pub use completer::Completer;
pub use error::PromiseError;
pub(crate) use header::{Header, ListenersRun};
pub(crate) use latch::Latch;
pub(crate) use state::State;

use crate::inbox::{Inbox, must_not_block};
use crate::sync::promise_cell::Listener;
use state::StateHandle;

/// A result that arrives later. Await it, [`wait`](Self::wait) for it, or give it a callback.
///
/// The result goes to one consumer. Before that, any number of listeners may look at it.
/// Dropping a promise cancels nothing; [`cancel`](Self::cancel) does. Every promise ends: if its
/// work is dropped undone, it ends as [`PromiseError::Cancelled`].
///
/// ```
/// let group = loopgroup::EventLoopGroup::new(1)?;
/// let sum = group.next().submit(|| 2 + 2)?;
/// sum.add_listener(|result| println!("{result:?}"));
/// assert_eq!(sum.wait()?, 4);
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias("Future", "ChannelFuture", "ScheduledFuture", "JoinHandle"))]
pub struct Promise<T>(StateHandle<T>);

/// A pending promise, whose listeners run on the loop of `home`, or else on whoever ends it.
pub(crate) fn pair<T: 'static>(home: Option<Arc<Inbox>>) -> (Completer<T>, Promise<T>) {
    pair_with(Header::new(home, ListenersRun::AtHome))
}

fn pair_with<T: 'static>(header: Header) -> (Completer<T>, Promise<T>) {
    let promise = Promise(StateHandle::new::<T>(header, State::new()));
    (promise.completer(), promise)
}

impl<T: 'static> Promise<T> {
    #[inline]
    pub(crate) fn new(state: StateHandle<T>) -> Self {
        Self(state)
    }

    pub(crate) fn completer(&self) -> Completer<T> {
        Completer::new(self.0.clone())
    }

    /// Blocks until the promise has ended.
    ///
    /// # Errors
    ///
    /// The promise's own, or [`PromiseError::WouldDeadlock`] if it is pending and the caller is
    /// a listener, or on the thread of a loop.
    pub fn wait(self) -> Result<T, PromiseError> {
        self.wait_timeout(Duration::MAX)
    }

    /// Like [`wait`](Self::wait), for at most `timeout` of real time. With a zero timeout it never
    /// blocks, so a loop may call it.
    ///
    /// # Errors
    ///
    /// Also [`PromiseError::TimedOut`], after which the promise is still pending.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<T, PromiseError> {
        match self.take(None) {
            Poll::Ready(result) => result,
            Poll::Pending if timeout.is_zero() => Err(PromiseError::TimedOut),
            Poll::Pending if must_not_block() => Err(PromiseError::WouldDeadlock),
            Poll::Pending => wait::block(timeout, |waker| self.take(Some(waker)))
                .unwrap_or(Err(PromiseError::TimedOut)),
        }
    }

    /// Whether the promise has ended, in any way.
    pub fn is_done(&self) -> bool {
        self.0.promise().is_done()
    }

    /// Ends the promise as [`PromiseError::Cancelled`], and stops its work. Returns `false` if it
    /// has ended already, or its task has begun. A future or a periodic timer can be cancelled at
    /// any time, and stops when it next yields.
    pub fn cancel(&self) -> bool {
        state::cancel(&self.0)
    }
}

impl<T: Send + 'static> Promise<T> {
    /// What cancels the promise after it has been given away.
    pub(crate) fn canceller(&self) -> impl FnOnce() + Send + use<T> {
        let promise = Self(self.0.clone());
        move || _ = promise.cancel()
    }

    /// Shows the result to `listener`. Listeners run once, in the order added, on the promise's
    /// loop. If it has none, or that loop has ended, they run on the thread that ends the promise
    /// or adds them. A listener may not block: a wait in it fails as it would on a loop. A panic in
    /// it goes to the [group's hook](crate::GroupBuilder::on_panic), and stops no other listener.
    #[doc(alias = "addListener")]
    pub fn add_listener(&self, listener: impl FnOnce(&Result<T, PromiseError>) + Send + 'static) {
        state::listen(&self.0, Listener::Look(Box::new(listener)));
    }

    /// Gives the result to `callback`, which runs as the last listener.
    pub fn on_complete(self, callback: impl FnOnce(Result<T, PromiseError>) + Send + 'static) {
        state::listen(&self.0, Listener::Take(Box::new(callback)));
    }
}

impl<T> Promise<T> {
    fn take(&self, waker: Option<&Waker>) -> Poll<Result<T, PromiseError>> {
        let taken = self.0.promise().poll(waker);
        taken.map(|result| result.unwrap_or(Err(PromiseError::Taken)))
    }
}

impl<T> Future for Promise<T> {
    type Output = Result<T, PromiseError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.take(Some(cx.waker()))
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.0.promise().is_done() {
            "done"
        } else {
            "pending"
        };
        write!(f, "Promise({state})")
    }
}
