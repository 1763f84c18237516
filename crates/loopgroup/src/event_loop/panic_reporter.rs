//! Where every contained panic of a loop ends up.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::panics::{self, Payload};
use crate::telemetry::activity::{Activity, PanicReport, panic_message};

pub(crate) type PanicHook = Arc<dyn Fn(&PanicReport) + Send + Sync>;

pub(crate) struct PanicReporter {
    loop_index: usize,
    hook: PanicHook,
    count: AtomicU64,
}

impl PanicReporter {
    pub(super) fn new(loop_index: usize, hook: PanicHook) -> Self {
        let count = AtomicU64::new(0);
        Self {
            loop_index,
            hook,
            count,
        }
    }

    /// Counts a panic, tells the hook, and returns its text. Any thread may call it.
    #[cold]
    pub(crate) fn report(&self, activity: Activity, payload: Payload) -> String {
        let payload = match payload.downcast::<Vec<Payload>>() {
            // A `Batch` whose chunks have panicked one after another.
            Ok(several) => {
                let messages = several.into_iter().map(|it| self.report(activity, it));
                return messages.collect::<Vec<_>>().join("; ");
            }
            Err(payload) => payload,
        };
        self.count.fetch_add(1, Relaxed);
        let report = PanicReport {
            loop_index: self.loop_index,
            activity,
            message: panic_message(payload),
        };
        // A panic of the hook has nowhere to go.
        let _ =
            panic::catch_unwind(AssertUnwindSafe(|| (self.hook)(&report))).map_err(panics::discard);
        report.message
    }

    pub(crate) fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }
}
