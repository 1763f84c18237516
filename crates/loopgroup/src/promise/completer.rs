use std::{fmt, io};

use super::error::PromiseError;
use super::state::{StateHandle, complete};

/// The right to end one [`Promise`](crate::Promise), from any thread. Dropping it ends the promise
/// as [`PromiseError::Cancelled`]. [`EventLoop::promise`](crate::EventLoop::promise) makes one.
///
/// ```
/// let group = loopgroup::EventLoopGroup::new(1)?;
/// let (completer, promise) = group.next().promise();
/// std::thread::spawn(|| completer.complete(42));
/// assert_eq!(promise.wait()?, 42);
/// # std::io::Result::Ok(())
/// ```
pub struct Completer<T: 'static>(Option<StateHandle<T>>);

impl<T: 'static> Completer<T> {
    pub(super) fn new(state: StateHandle<T>) -> Self {
        Self(Some(state))
    }

    /// Ends the promise with `value`. Returns `false` if it was cancelled first.
    #[doc(alias("setSuccess", "trySuccess"))]
    pub fn complete(self, value: T) -> bool {
        self.finish(Ok(value))
    }

    /// Ends the promise as [`PromiseError::Failed`]. Returns `false` if it was cancelled first.
    #[doc(alias("setFailure", "tryFailure"))]
    pub fn fail(self, error: io::Error) -> bool {
        self.finish(Err(error.into()))
    }

    /// Makes later cancels fail. Returns `false` if one came first.
    #[doc(alias = "setUncancellable")]
    pub fn begin(&self) -> bool {
        self.0.as_ref().is_some_and(|state| state.promise().begin())
    }

    /// Whether the promise has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0
            .as_ref()
            .is_none_or(|state| state.promise().is_done())
    }

    pub(crate) fn finish(mut self, result: Result<T, PromiseError>) -> bool {
        self.0.take().is_some_and(|state| complete(&state, result))
    }

    /// Has a cancel run `stop`, on the canceller's thread. Returns `false` if one came first.
    pub(crate) fn on_cancel(&self, stop: impl FnOnce() + Send + 'static) -> bool {
        let state = self.0.as_ref();
        state.is_some_and(|state| state.promise().on_cancel(Box::new(stop)))
    }

    /// Whether anybody can still learn how the promise ends.
    pub(crate) fn is_awaited(&self) -> bool {
        !self.is_cancelled() && self.0.as_ref().is_some_and(|state| !state.is_only())
    }

    /// Leaves the promise to be ended by its future.
    pub(crate) fn release(mut self) {
        self.0 = None;
    }
}

impl<T: 'static> Drop for Completer<T> {
    fn drop(&mut self) {
        if let Some(state) = self.0.take() {
            complete(&state, Err(PromiseError::Cancelled));
        }
    }
}

impl<T: 'static> fmt::Debug for Completer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completer").finish_non_exhaustive()
    }
}
