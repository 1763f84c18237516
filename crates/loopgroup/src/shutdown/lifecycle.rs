//! The phases of a group, from running to ended.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::report::ShutdownReport;
use crate::blocking::Pools;
use crate::inbox::Inbox;
use crate::promise::Latch;
use crate::sync::primitives::lock;
use crate::sync::quiescence::Quiescence;
use crate::time::clock::{Clock, Time};

/// What a loop gets after the timeout to clean up, before it is reported as stuck.
const GRACE: Duration = Duration::from_secs(1);

/// How often a wait for blocking jobs reads its deadline again, since that can move.
const JOB_POLL: Duration = Duration::from_millis(20);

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

/// Who has a [`ShutdownGuard`](super::ShutdownGuard).
#[derive(Clone, Copy)]
pub(super) enum Holder {
    Engine,
    User,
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

impl Phase {
    fn deadline(self) -> Option<Time> {
        match self {
            Self::Running => None,
            Self::Draining { deadline, .. } | Self::Ending { deadline } => Some(deadline),
        }
    }
}

pub(crate) struct Lifecycle {
    inboxes: Vec<Arc<Inbox>>,
    clock: Clock,
    blocking: Pools,
    /// Whether the phase is past `Running`, for loops to read each turn.
    has_begun: AtomicBool,
    /// Those that live, by `Holder`.
    guards: [AtomicUsize; 2],
    /// Loops that have inbound sources, and connections on their way to a loop. It is padded
    /// because each accept writes it, and each turn reads `has_begun`.
    outbound_holds: CachePadded<AtomicUsize>,
    state: Mutex<State>,
    wake_supervisor: Condvar,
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
    pub(crate) fn new(inboxes: Vec<Arc<Inbox>>, clock: Clock, blocking: Pools) -> Self {
        Self {
            has_begun: AtomicBool::new(false),
            guards: Default::default(),
            outbound_holds: CachePadded::default(),
            state: Mutex::new(State {
                phase: Phase::Running,
                live: (0..inboxes.len()).collect(),
                report: ShutdownReport::default(),
                supervisor: None,
            }),
            wake_supervisor: Condvar::new(),
            quiescence: Quiescence::new(inboxes.len(), clock.now()),
            requested: Latch::reporting_to(&inboxes[0]),
            terminated: Latch::reporting_to(&inboxes[0]),
            inboxes,
            clock,
            blocking,
        }
    }

    /// Of the group's loops, by index.
    pub(crate) fn inboxes(&self) -> &[Arc<Inbox>] {
        &self.inboxes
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
            self.supervise(&mut state);
        }
        drop(state);
        self.announce();
    }

    /// Refuses tasks from now on, and has every loop end. The first deadline stays.
    pub(crate) fn stop(self: &Arc<Self>, plan: Plan) {
        self.end_by(|deadline| deadline.unwrap_or_else(|| self.deadline_of(plan)));
    }

    /// Like [`stop`](Self::stop), as if the timeout had just passed.
    pub(crate) fn abort(self: &Arc<Self>) {
        self.end_by(|deadline| deadline.unwrap_or(Time::NEVER).min(self.clock.now()));
        self.wake_supervisor.notify_all();
    }

    fn end_by(self: &Arc<Self>, new_deadline: impl FnOnce(Option<Time>) -> Time) {
        let mut state = lock(&self.state);
        if let Phase::Running = state.phase {
            self.supervise(&mut state);
        }
        if !matches!(state.phase, Phase::Ending { .. }) {
            state.report.unreleased_guards = self.guards_of(Holder::User);
        }
        let deadline = new_deadline(state.phase.deadline());
        state.phase = Phase::Ending { deadline };
        drop(state);
        self.inboxes.iter().for_each(|inbox| inbox.gate().close());
        self.announce();
    }

    /// For a loop that ends without a verdict, and so without waiting for guards.
    pub(crate) fn report_unreleased_guards(&self) {
        lock(&self.state).report.unreleased_guards = self.guards_of(Holder::User);
    }

    pub(super) fn hold(&self, holder: Holder) {
        self.quiescence.mark_busy();
        self.guards[holder as usize].fetch_add(1, SeqCst);
    }

    pub(super) fn release(&self, holder: Holder) {
        self.guards[holder as usize].fetch_sub(1, SeqCst);
        self.quiescence.mark_idle(self.clock.now());
        if self.has_begun() {
            self.nudge_all();
        }
    }

    fn guards_of(&self, holder: Holder) -> usize {
        self.guards[holder as usize].load(SeqCst)
    }

    /// Keeps the news of a shutdown from the group's outbound connections, until it is released.
    pub(crate) fn hold_outbound(&self) {
        self.outbound_holds.fetch_add(1, SeqCst);
    }

    pub(crate) fn release_outbound(&self) {
        if self.outbound_holds.fetch_sub(1, SeqCst) == 1 && self.has_begun() {
            self.nudge_all();
        }
    }

    pub(crate) fn is_outbound_held(&self) -> bool {
        self.outbound_holds.load(SeqCst) > 0
    }

    fn deadline_of(&self, plan: Plan) -> Time {
        self.clock.now().after(plan.timeout)
    }

    /// Tells the loops, and then the listeners, that a shutdown has begun.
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
        if now >= deadline {
            state.report.unreleased_guards = self.guards_of(Holder::User);
            state.report.timed_out |= state.report.unreleased_guards > 0;
            state.report.timed_out |= self.guards_of(Holder::Engine) > 0;
        }
        state.phase = Phase::Ending { deadline };
        drop(state);
        self.nudge_all();
        Verdict::End(deadline)
    }

    /// The last call of a loop, which counts as idle by now.
    pub(crate) fn loop_has_ended(&self, index: usize, report: ShutdownReport) {
        let mut state = lock(&self.state);
        let has_failed = !report.failures.is_empty();
        state.live.retain(|live| *live != index);
        state.report.merge(report);
        let final_report = state.live.is_empty().then(|| state.report.clone());
        drop(state);
        if let Some(report) = final_report {
            self.announce();
            self.await_blocking_jobs();
            self.conclude(report);
            self.wake_supervisor.notify_all();
        } else if has_failed {
            // The others may have been waiting for this one to become idle.
            self.nudge_all();
        }
    }

    /// Waits until the deadline at most. A virtual clock may never get there, so the time that
    /// is left also runs out in real time.
    fn await_blocking_jobs(&self) {
        let left = || {
            let deadline = lock(&self.state).phase.deadline();
            deadline.map_or(Duration::ZERO, |it| it.since(self.clock.now()))
        };
        let (began, left_at_first) = (Instant::now(), left());
        loop {
            let wait = left().min(left_at_first.saturating_sub(began.elapsed()));
            if wait.is_zero() || self.blocking.jobs.wait_until_idle(wait.min(JOB_POLL)) {
                return;
            }
        }
    }

    fn conclude(&self, mut report: ShutdownReport) {
        let jobs = self.blocking.close();
        report.dropped_tasks += jobs.dropped;
        report.abandoned_jobs = jobs.running;
        // If every loop has failed, there was no deadline.
        let had_deadline = lock(&self.state).phase.deadline().is_some();
        report.timed_out |= had_deadline && jobs.dropped + jobs.running > 0;
        if !report.is_clean() && self.terminated.get().is_none() {
            tracing::warn!(report = report.to_string(), "the shutdown was cut short");
        }
        self.terminated.set(report);
    }

    /// Starts the thread that ends the shutdown if a loop is stuck, and so cannot see the timeout.
    fn supervise(self: &Arc<Self>, state: &mut State) {
        let lifecycle = self.clone();
        let builder = thread::Builder::new().name("loopgroup-stop".to_owned());
        match builder.spawn(move || lifecycle.give_up_after_grace()) {
            Ok(supervisor) => state.supervisor = Some(supervisor),
            Err(error) => tracing::warn!(%error, "a stuck loop would hold this shutdown for good"),
        }
    }

    fn give_up_after_grace(&self) {
        let mut state = lock(&self.state);
        while !state.live.is_empty() {
            let deadline = state.phase.deadline().unwrap_or(Time::NEVER);
            let left = deadline.after(GRACE).since(self.clock.now());
            if left.is_zero() {
                let mut report = state.report.clone();
                (report.timed_out, report.stuck_loops) = (true, state.live.clone());
                drop(state);
                self.inboxes.iter().for_each(|inbox| inbox.gate().close());
                return self.conclude(report);
            }
            // In steps, because a virtual clock may jump.
            let waited = self.wake_supervisor.wait_timeout(state, left.min(GRACE));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Once the group has ended: its threads, other than the loops', that are about to end too.
    pub(crate) fn take_helper_threads(&self) -> impl Iterator<Item = JoinHandle<()>> + use<> {
        let supervisor = lock(&self.state).supervisor.take();
        self.blocking.take_ending_threads().chain(supervisor)
    }
}
