use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::report::ShutdownReport;
use crate::inbox::Inbox;
use crate::promise::Latch;
use crate::sync::primitives::lock;
use crate::sync::quiescence::Quiescence;
use crate::time::clock::{Clock, Time};

/// What a loop gets after the timeout to clean up, before it is reported as stuck.
const GRACE: Duration = Duration::from_secs(1);

/// The terms of a shutdown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) quiet_period: Duration,
    pub(crate) timeout: Duration,
}

/// What a loop that knows of the shutdown does next.
pub(crate) enum Verdict {
    /// Take turns, and ask again after each, and at this time at the latest.
    Continue(Time),
    /// End, running queued tasks until this time.
    End(Time),
}

#[derive(Clone, Copy)]
enum Phase {
    Running,
    Draining {
        quiet_period: Duration,
        deadline: Time,
    },
    Ending {
        deadline: Time,
    },
}

pub(crate) struct Lifecycle {
    inboxes: Vec<Arc<Inbox>>,
    clock: Clock,
    /// Whether the phase is past `Running`, for loops to read each turn.
    has_begun: AtomicBool,
    guards: AtomicUsize,
    state: Mutex<State>,
    loop_ended: Condvar,
    pub(crate) quiescence: Quiescence<Time>,
    pub(crate) requested: Latch<()>,
    pub(crate) terminated: Latch<ShutdownReport>,
}

struct State {
    phase: Phase,
    /// The indices of the loops that have not ended.
    live: Vec<usize>,
    report: ShutdownReport,
    supervisor: Option<JoinHandle<()>>,
}

impl Lifecycle {
    pub(crate) fn new(inboxes: Vec<Arc<Inbox>>, clock: Clock) -> Self {
        Self {
            has_begun: AtomicBool::new(false),
            guards: AtomicUsize::new(0),
            state: Mutex::new(State {
                phase: Phase::Running,
                live: (0..inboxes.len()).collect(),
                report: ShutdownReport::default(),
                supervisor: None,
            }),
            loop_ended: Condvar::new(),
            quiescence: Quiescence::new(inboxes.len(), clock.now()),
            requested: Latch::new(),
            terminated: Latch::new(),
            inboxes,
            clock,
        }
    }

    #[inline]
    pub(crate) fn has_begun(&self) -> bool {
        self.has_begun.load(SeqCst)
    }

    /// Begins a graceful shutdown. The first plan stays.
    pub(crate) fn drain(self: &Arc<Self>, plan: Plan) {
        let mut state = lock(&self.state);
        if let Phase::Running = state.phase {
            let (quiet_period, deadline) = (plan.quiet_period, self.deadline_of(plan));
            state.phase = Phase::Draining {
                quiet_period,
                deadline,
            };
            self.supervise(&mut state, deadline);
        }
        drop(state);
        self.announce();
    }

    /// Refuses tasks from now on, and has every loop end.
    pub(crate) fn stop(self: &Arc<Self>, plan: Plan) {
        let mut state = lock(&self.state);
        let deadline = match state.phase {
            Phase::Draining { deadline, .. } | Phase::Ending { deadline } => deadline,
            Phase::Running => {
                let deadline = self.deadline_of(plan);
                self.supervise(&mut state, deadline);
                deadline
            }
        };
        state.phase = Phase::Ending { deadline };
        drop(state);
        self.inboxes.iter().for_each(|inbox| inbox.gate().close());
        self.announce();
    }

    fn deadline_of(&self, plan: Plan) -> Time {
        self.clock.now().after(plan.timeout)
    }

    fn announce(&self) {
        self.has_begun.store(true, SeqCst);
        self.nudge_all();
        self.requested.set(());
    }

    fn nudge_all(&self) {
        self.inboxes.iter().for_each(|inbox| inbox.nudge());
    }

    pub(crate) fn verdict(&self, now: Time) -> Verdict {
        let mut state = lock(&self.state);
        let (quiet_period, deadline) = match state.phase {
            Phase::Running => return Verdict::Continue(Time::NEVER),
            Phase::Ending { deadline } => return Verdict::End(deadline),
            Phase::Draining {
                quiet_period,
                deadline,
            } => (quiet_period, deadline),
        };
        let gates = self.inboxes.iter().map(|inbox| inbox.gate());
        let quiet_since = self.quiescence.quiet_since(gates);
        let end = quiet_since.map_or(deadline, |since| since.after(quiet_period).min(deadline));
        if now < end {
            return Verdict::Continue(end);
        }
        // Each loop reports the work of its own that is cut off. Guards belong to none.
        state.report.timed_out |= now >= deadline && self.guards.load(SeqCst) > 0;
        state.phase = Phase::Ending { deadline };
        drop(state);
        self.nudge_all();
        Verdict::End(deadline)
    }

    /// The last call of a loop, which is resting by now.
    pub(crate) fn loop_has_ended(&self, index: usize, report: ShutdownReport) {
        let mut state = lock(&self.state);
        let has_failed = !report.failures.is_empty();
        state.live.retain(|live| *live != index);
        state.report.merge(report);
        let final_report = state.live.is_empty().then(|| state.report.clone());
        drop(state);
        if let Some(report) = final_report {
            self.announce();
            self.conclude(report);
            self.loop_ended.notify_all();
        } else if has_failed {
            // The others may have been waiting for this one to rest.
            self.nudge_all();
        }
    }

    fn conclude(&self, report: ShutdownReport) {
        if !report.is_clean() && self.terminated.get().is_none() {
            tracing::warn!(report = report.to_string(), "the shutdown was cut short");
        }
        self.terminated.set(report);
    }

    /// Loops keep the timeout themselves, unless they are stuck. This thread keeps it then.
    fn supervise(self: &Arc<Self>, state: &mut State, deadline: Time) {
        let lifecycle = self.clone();
        let builder = thread::Builder::new().name("loopgroup-stop".to_owned());
        match builder.spawn(move || lifecycle.give_up_at(deadline.after(GRACE))) {
            Ok(supervisor) => state.supervisor = Some(supervisor),
            Err(error) => tracing::warn!(%error, "a stuck loop would hold this shutdown for good"),
        }
    }

    fn give_up_at(&self, deadline: Time) {
        let mut state = lock(&self.state);
        while !state.live.is_empty() {
            let left = deadline.since(self.clock.now());
            if left.is_zero() {
                let mut report = state.report.clone();
                (report.timed_out, report.stuck_loops) = (true, state.live.clone());
                drop(state);
                self.inboxes.iter().for_each(|inbox| inbox.gate().close());
                return self.conclude(report);
            }
            // In steps, because a virtual clock may jump.
            let waited = self.loop_ended.wait_timeout(state, left.min(GRACE));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    pub(crate) fn take_supervisor(&self) -> Option<JoinHandle<()>> {
        lock(&self.state).supervisor.take()
    }
}

/// Holds up a graceful shutdown while it lives, though never past the timeout.
///
/// Queued tasks and open connections hold a shutdown by themselves. Futures and timers do not, so
/// give one of these to any that must finish.
#[must_use = "the guard holds the shutdown only while it lives"]
pub struct ShutdownGuard(Arc<Lifecycle>);

impl ShutdownGuard {
    pub(crate) fn new(lifecycle: &Arc<Lifecycle>) -> Self {
        lifecycle.quiescence.mark_busy();
        lifecycle.guards.fetch_add(1, SeqCst);
        Self(lifecycle.clone())
    }
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        self.0.guards.fetch_sub(1, SeqCst);
        self.0.quiescence.mark_idle(self.0.clock.now());
        if self.0.has_begun() {
            self.0.nudge_all();
        }
    }
}

impl fmt::Debug for ShutdownGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ShutdownGuard")
    }
}
