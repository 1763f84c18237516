use std::io;

use loopgroup_core::Task;
use loopgroup_core::policy::RejectReason;

/// A task that a loop did not take. It converts into an [`io::Error`].
#[doc(alias = "RejectedExecutionException")]
#[derive(thiserror::Error)]
#[error("a task was rejected: {reason}")]
pub struct Rejected {
    pub(super) reason: RejectReason,
    pub(super) task: Task,
}

crate::error::debug_as_display!(Rejected);

impl Rejected {
    /// Why.
    pub fn reason(&self) -> RejectReason {
        self.reason
    }

    /// The task, unrun, for [`EventLoop::execute_task`](crate::EventLoop::execute_task).
    pub fn into_task(self) -> Task {
        self.task
    }
}

impl From<Rejected> for io::Error {
    fn from(rejected: Rejected) -> Self {
        let kind = match rejected.reason {
            RejectReason::Full => io::ErrorKind::QuotaExceeded,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, rejected.reason)
    }
}
