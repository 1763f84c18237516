//! What a promise and the wakers of its future have in common.

use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use crate::inbox::Inbox;
use crate::panics;

/// The header of a [`future_cell`](loopgroup_core::future_cell). `event_loop` gives it its `wake`.
pub(crate) struct Header {
    /// The loop that made the promise. Its group hears of panics in listeners and wakers.
    pub(crate) home: Option<Arc<Inbox>>,
    pub(crate) listeners: ListenersRun,
    /// The loop that took the future, if `home` rejected it and its task was passed on.
    pub(crate) adopter: OnceLock<Arc<Inbox>>,
    /// The future's place in its loop's table.
    pub(crate) index: AtomicU32,
    /// Set from a wake until the poll that it causes, and while there is no future to poll.
    pub(crate) is_queued: AtomicBool,
    pub(crate) is_cancelled: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListenersRun {
    AtHome,
    /// On the thread that ends the promise, or adds them after that.
    InPlace,
}

impl Header {
    #[inline]
    pub(crate) fn new(home: Option<Arc<Inbox>>, listeners: ListenersRun) -> Self {
        Self {
            home,
            listeners,
            adopter: OnceLock::new(),
            index: AtomicU32::new(0),
            is_queued: AtomicBool::new(true),
            is_cancelled: AtomicBool::new(false),
        }
    }

    pub(super) fn contain(&self, what: &'static str, user_code: impl FnOnce()) {
        let reporter = self.home.as_ref().and_then(|home| home.reporter());
        panics::contain_for(reporter, what, user_code);
    }
}
