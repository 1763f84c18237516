//! Contains the panics of user code that may run on any thread: listeners, wakers, policies.
//!
//! A loop's tasks, futures and handlers go through `Reactor::contain`, which also shows them to
//! the watchdog. Both ways end at the same reporter.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

pub(crate) type Payload = Box<dyn Any + Send>;

/// Tells a group's hook of a panic in `what`.
pub(crate) type Reporter = Arc<dyn Fn(&'static str, Payload) + Send + Sync>;

thread_local! {
    /// Of the loop that this thread is running.
    static CURRENT: RefCell<Option<Reporter>> = const { RefCell::new(None) };
}

/// Sets this thread's reporter, and returns the one before.
pub(crate) fn replace_reporter(reporter: Option<Reporter>) -> Option<Reporter> {
    CURRENT.replace(reporter)
}

/// Returns `None` if `user_code` panics, and reports that to the loop that this thread is running.
#[inline]
pub(crate) fn contain<R>(what: &'static str, user_code: impl FnOnce() -> R) -> Option<R> {
    contain_for(None, what, user_code)
}

/// Like [`contain`], but `reporter`, if there is one, hears of the panic.
#[inline]
pub(crate) fn contain_for<R>(
    reporter: Option<&Reporter>,
    what: &'static str,
    user_code: impl FnOnce() -> R,
) -> Option<R> {
    let result = panic::catch_unwind(AssertUnwindSafe(user_code));
    result.map_err(|it| report(reporter, what, it)).ok()
}

#[cold]
fn report(reporter: Option<&Reporter>, what: &'static str, payload: Payload) {
    let current = || CURRENT.try_with(|it| it.borrow().clone()).ok().flatten();
    match reporter.cloned().or_else(current) {
        Some(reporter) => reporter(what, payload),
        // No group is concerned, and the standard library has printed it.
        None => discard(payload),
    }
}

/// Drops a payload, whose destructor may panic in turn.
pub(crate) fn discard(payload: Payload) {
    // The second payload is leaked, since there might be no end of them.
    std::mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(payload))));
}
