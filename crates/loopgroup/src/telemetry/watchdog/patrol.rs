//! The watchdog's thread.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::call_tracker::{Bell, CallTracker, Finding};
use super::report::StallReport;
use crate::error::context;
use crate::promise::Promise;
use crate::telemetry::activity::panic_message;
use crate::telemetry::throttle::Throttle;
use crate::time::clock::{Clock, Time};

pub(crate) struct Watchdog {
    pub(crate) threshold: Duration,
    pub(crate) on_stall: Box<dyn Fn(&StallReport) + Send + Sync>,
    call_trackers: Vec<Arc<CallTracker>>,
    bell: Arc<Bell>,
}

impl Default for Watchdog {
    fn default() -> Self {
        let throttle = Throttle::new(100);
        Self {
            threshold: Duration::from_millis(100),
            on_stall: Box::new(move |report| {
                if let Some(suppressed) = throttle.admit() {
                    tracing::warn!(loop_index = report.loop_index, suppressed, "{report}");
                }
            }),
            call_trackers: Vec::new(),
            bell: Arc::default(),
        }
    }
}

impl Watchdog {
    pub(crate) fn watch(&mut self, loop_index: usize) -> Arc<CallTracker> {
        let call_tracker = Arc::new(CallTracker::new(loop_index, self.bell.clone()));
        self.call_trackers.push(call_tracker.clone());
        call_tracker
    }

    /// The thread runs until `end` has ended.
    pub(crate) fn start<T: Send + 'static>(self, end: Promise<T>) -> io::Result<JoinHandle<()>> {
        let is_over = Arc::new(AtomicBool::new(false));
        let sees_end = is_over.clone();
        let patrol = thread::Builder::new()
            .name("loopgroup-watch".to_owned())
            .spawn(move || self.patrol(&sees_end))
            .map_err(|error| context(error, "cannot start the watchdog"))?;
        let thread = patrol.thread().clone();
        end.on_complete(move |_| {
            is_over.store(true, Relaxed);
            thread.unpark();
        });
        Ok(patrol)
    }

    fn patrol(&self, is_over: &AtomicBool) {
        self.bell.watchdog.get_or_init(thread::current);
        while !is_over.load(Relaxed) {
            let times = self.call_trackers.iter().filter_map(|it| self.inspect(it));
            if let Some(next) = times.min() {
                self.bell.is_awaited.store(false, Relaxed);
                thread::park_timeout(next.since(Clock::System.now()));
            } else if self.bell.is_awaited.swap(true, Relaxed) {
                thread::park();
            }
        }
    }

    /// Returns when to look again, if ever.
    fn inspect(&self, call_tracker: &CallTracker) -> Option<Time> {
        match call_tracker.inspect(self.threshold) {
            Finding::Quiet => None,
            Finding::Active(next) => Some(next),
            Finding::Stalled(report) => {
                let hook = || (self.on_stall)(&report);
                let _ = panic::catch_unwind(AssertUnwindSafe(hook)).map_err(panic_message);
                // At once: a hook that blocked may have used up an `unpark`.
                Some(Time(0))
            }
        }
    }
}
