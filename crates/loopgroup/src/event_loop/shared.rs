//! The part of a loop that other threads see.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use loopgroup_core::RejectedExecutionHandler;

use super::backlogs::Backlogs;
use super::balancer::{Balanced, Balancer};
use super::panic_reporter::{PanicHook, PanicReporter};
use crate::blocking::Pools;
use crate::inbox::Inbox;
use crate::panics::Payload;
use crate::shutdown::Lifecycle;
use crate::telemetry::activity::{Activity, ReportPanic};
use crate::telemetry::stats::Stats;
use crate::telemetry::watchdog::CallTracker;
use crate::time::clock::{Clock, Time};

/// What the loops of a group have in common.
pub(crate) struct Settings {
    /// No other group of the process has it.
    pub(crate) number: u64,
    /// A simulation has no sockets.
    pub(crate) is_simulated: bool,
    pub(crate) clock: Clock,
    pub(crate) on_rejected: Box<dyn RejectedExecutionHandler>,
    pub(crate) on_panic: PanicHook,
    pub(crate) balancer: Option<Balancer<LoopShared>>,
    pub(crate) backlogs: Option<Backlogs<Weak<LoopShared>>>,
    pub(crate) blocking: Pools,
    pub(crate) lifecycle: Arc<Lifecycle>,
}

pub(crate) struct LoopShared {
    pub(crate) index: usize,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) stats: Stats,
    pub(crate) panics: Arc<PanicReporter>,
    /// In real time, whatever the clock.
    pub(crate) created: Time,
    /// `None` if the group has no watchdog.
    pub(crate) call_tracker: Option<Arc<CallTracker>>,
    /// Connections that are on their way to the loop.
    arriving: AtomicUsize,
    pub(crate) rejected: AtomicUsize,
}

impl LoopShared {
    pub(crate) fn new(
        index: usize,
        inbox: Arc<Inbox>,
        settings: Arc<Settings>,
        call_tracker: Option<Arc<CallTracker>>,
    ) -> Self {
        let panics = Arc::new(PanicReporter::new(index, settings.on_panic.clone()));
        let reporter = panics.clone();
        inbox.set_reporter(Arc::new(move |what, payload| {
            reporter.report(Activity::other(what), payload);
        }));
        Self {
            panics,
            index,
            inbox,
            settings,
            stats: Stats::default(),
            created: Clock::System.now(),
            call_tracker,
            arriving: AtomicUsize::new(0),
            rejected: AtomicUsize::new(0),
        }
    }

    /// The real time that the loop has been at work, rather than asleep or polling for nothing.
    /// It never goes down, and it grows while the loop is stuck.
    pub(crate) fn busy_time(&self) -> Duration {
        self.stats.busy.read()
    }

    /// What choosers see.
    pub(crate) fn load(&self) -> usize {
        if self.inbox.gate().is_closed() {
            return usize::MAX;
        }
        self.arriving.load(Relaxed) + self.stats.connections.get() as usize
    }
}

impl Balanced for LoopShared {
    fn index(&self) -> usize {
        self.index
    }

    fn busy_time(&self) -> Duration {
        self.busy_time()
    }

    fn has_ended(&self) -> bool {
        self.inbox.gate().is_closed()
    }
}

impl ReportPanic for LoopShared {
    #[cold]
    fn report_panic(&self, activity: Activity, payload: Payload) -> String {
        self.panics.report(activity, payload)
    }
}

/// Counts a connection in a loop's load before the loop has seen it. It may be an inbound one, so
/// outbound connections hear of no shutdown meanwhile.
pub(crate) struct Arrival(Arc<LoopShared>);

impl Arrival {
    pub(crate) fn at(shared: &Arc<LoopShared>) -> Self {
        shared.arriving.fetch_add(1, Relaxed);
        shared.settings.lifecycle.hold_outbound();
        Self(shared.clone())
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        self.0.arriving.fetch_sub(1, Relaxed);
        self.0.settings.lifecycle.release_outbound();
    }
}
