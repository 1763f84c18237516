use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use loopgroup_core::Task;

use crate::telemetry::activity::{Activity, ReportPanic};

/// Blocking work, and who is told if it or one of its destructors panics.
pub(crate) struct Job {
    pub(crate) task: Task,
    pub(crate) reporter: Arc<dyn ReportPanic>,
}

impl Job {
    pub(super) fn run(self) {
        self.contain(Task::run);
    }

    /// Drops it unrun, which cancels its promise.
    pub(super) fn discard(self) {
        self.contain(drop);
    }

    fn contain(self, consume: fn(Task)) {
        let activity = Activity::blocking_job(self.task.origin());
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| consume(self.task))) {
            self.reporter.report_panic(activity, payload);
        }
    }
}
