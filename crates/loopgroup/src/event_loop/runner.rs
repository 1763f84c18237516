//! The turns of a loop, and its end.
//!
//! A turn: ask the strategy, select, dispatch events, fire timers, run tasks, and call the drivers
//! that have put something off, such as a send.

use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use loopgroup_core::policy::{self, Select, SelectStrategyFactory, Turn};
use loopgroup_core::{BufferPool, SelectStrategy, Selector};

use super::budget::Budget;
use super::catch_up::{CatchUp, Selected};
use super::reactor::Reactor;
use super::run_queues::RunQueues;
use super::shared::LoopShared;
use crate::panics;
use crate::shutdown::{ShutdownReport, Verdict};
use crate::telemetry::activity::{Activity, panic_message};
use crate::time::clock::{Clock, Time};

const MAX_SKIPS: u32 = 16;
/// After this many waits in a row that end early for nothing, the selector counts as spinning.
const SPIN_THRESHOLD: u32 = 512;
const SPIN_PAUSE: Duration = Duration::from_millis(1);
/// A selector may hold events back for a while, so it counts as dry only after this many selects
/// in a row have given none.
const EMPTY_SELECTS: u32 = 6;
/// A loop that never runs out of work gives back spare memory once in this many turns.
const TRIM_INTERVAL: u64 = 1024;
/// How often an ending loop drops what the destructors of the round before have made.
const MAX_RELEASE_ROUNDS: usize = 1024;

/// What came of a turn.
pub(crate) enum Progress {
    /// This many events, timers and tasks were handled.
    Handled(usize),
    Ended,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    /// The group is to be asked again at this time.
    Draining(Time),
    Ended,
}

pub(crate) struct Runner {
    reactor: Rc<Reactor>,
    strategy: Box<dyn SelectStrategy>,
    queues: RunQueues,
    catch_up: CatchUp,
    phase: Phase,
    /// The last turn ran out of budget before the selector ran out of events.
    has_events: bool,
    was_idle: bool,
    last_handled: usize,
    /// Some turn has found work since the loop last ran out of it.
    has_worked: bool,
    skips: u32,
    futile_waits: u32,
}

impl Runner {
    pub(crate) fn new(
        shared: Arc<LoopShared>,
        selector: Box<dyn Selector>,
        pool: BufferPool,
        strategy: Box<dyn SelectStrategy>,
    ) -> Self {
        shared.inbox.set_waker(Some(selector.waker()));
        Self {
            catch_up: CatchUp::new(shared.settings.clock.now()),
            reactor: Rc::new(Reactor::new(shared, selector, pool)),
            strategy,
            queues: RunQueues::default(),
            phase: Phase::Serving,
            has_events: false,
            was_idle: true,
            last_handled: 0,
            has_worked: false,
            skips: 0,
            futile_waits: 0,
        }
    }

    pub(crate) fn reactor(&self) -> &Rc<Reactor> {
        &self.reactor
    }

    /// Takes turns until the loop has ended.
    pub(crate) fn run(mut self) {
        let _entered = self.reactor.enter();
        while let Progress::Handled(_) = self.step(None) {}
    }

    /// Runs a shutdown to its end. If time stands still, it does not wait for any to pass.
    pub(crate) fn run_out(&mut self) {
        let max_wait = matches!(self.reactor.clock, Clock::Virtual(_)).then_some(Duration::ZERO);
        while let Progress::Handled(_) = self.step(max_wait) {
            if max_wait.is_some() && self.was_idle {
                (self.reactor.shared.settings.lifecycle).report_unreleased_guards();
                self.end(Ok(Time::NEVER));
            }
        }
    }

    /// Takes one turn, in which it waits no longer than `max_wait`. The reactor must be entered.
    pub(crate) fn step(&mut self, max_wait: Option<Duration>) -> Progress {
        if self.phase == Phase::Ended {
            return Progress::Ended;
        }
        let turn = || Ok::<_, io::Error>((self.turn(max_wait)?, self.follow_shutdown()));
        let ending = match panic::catch_unwind(AssertUnwindSafe(turn)) {
            Ok(Ok((count, None))) => return Progress::Handled(count),
            Ok(Ok((_, Some(deadline)))) => Ok(deadline),
            Ok(Err(error)) => Err(format!("its selector failed: {error}")),
            Err(payload) => Err(format!("its backend panicked: {}", panic_message(payload))),
        };
        self.end(ending);
        Progress::Ended
    }

    #[inline]
    fn turn(&mut self, max_wait: Option<Duration>) -> io::Result<usize> {
        let selected = self.select(max_wait)?;
        let reactor = &*self.reactor;
        reactor.stats().busy.start();
        let had_posts = reactor.shared.inbox.gate().posted().is_some();
        let mut count;
        (count, self.has_events) = reactor.dispatch_events(&mut self.catch_up);
        if reactor.next_deadline() != Time::NEVER || self.catch_up.is_under_way() {
            count += self.fire_timers(selected, count)?;
        }
        let reactor = &*self.reactor;
        count += self.queues.run(reactor);
        self.was_idle = count + reactor.end_turn() == 0;
        self.last_handled = count;
        self.has_worked |= !self.was_idle;
        reactor.stats().turns.add(1);
        reactor
            .stats()
            .timers
            .set(reactor.timers.borrow().len() as u64);
        if had_posts || !self.was_idle {
            self.futile_waits = 0;
        } else if selected == Selected::Slept && max_wait.is_none() {
            self.note_futile_wait();
        }
        Ok(count)
    }

    /// Returns the count of timers, and of any events that had to come before them.
    #[inline]
    fn fire_timers(&mut self, selected: Selected, events: usize) -> io::Result<usize> {
        let (deadline, now) = (self.reactor.next_deadline(), self.reactor.now());
        self.catch_up.note_turn(selected, events, deadline, now);
        let (mut count, mut horizon) = (0, self.catch_up.horizon(now));
        if self.catch_up.is_under_way() || horizon < deadline && deadline <= now {
            (count, horizon) = self.catch_up(now)?;
        }
        if deadline <= horizon {
            count += self.reactor.fire_timers(horizon);
        }
        Ok(count)
    }

    /// Returns the count of events, and up to when timers may fire after them.
    #[cold]
    fn catch_up(&mut self, now: Time) -> io::Result<(usize, Time)> {
        if !self.catch_up.is_under_way() {
            // With no source, nothing can have arrived.
            if self.reactor.sources.is_empty() {
                return Ok((0, now));
            }
            self.catch_up.begin(self.reactor.sources.index_limit(), now);
        }
        let (count, has_run_dry) = self.drain_selector()?;
        self.catch_up.end_turn(has_run_dry, now);
        Ok((count, self.catch_up.horizon(now)))
    }

    /// Selects and dispatches for one more budget. Returns the count of events, and whether the
    /// selector has run dry.
    fn drain_selector(&mut self) -> io::Result<(usize, bool)> {
        let (reactor, mut count, mut empty_selects) = (&*self.reactor, 0, 0);
        let mut budget = Budget::for_events(&reactor.clock);
        while empty_selects < EMPTY_SELECTS {
            if self.has_events || empty_selects == 0 && budget.next().is_none() {
                return Ok((count, false));
            }
            reactor.sources.select(Some(Duration::ZERO))?;
            let events;
            (events, self.has_events) = reactor.dispatch_events(&mut self.catch_up);
            empty_selects = if events == 0 { empty_selects + 1 } else { 0 };
            count += events;
        }
        Ok((count, true))
    }

    #[inline]
    fn select(&mut self, max_wait: Option<Duration>) -> io::Result<Selected> {
        let reactor = &*self.reactor;
        let is_busy = self.has_events
            || self.catch_up.is_under_way()
            || reactor.sources.has_turn_end_calls()
            || reactor.sends.unended() > 0
            || self.queues.has_work(reactor);
        let time_to_next_timer = self.time_to_next_timer();
        let timeout = if is_busy {
            Some(Duration::ZERO)
        } else {
            // A virtual clock wakes the loop when it jumps.
            time_to_next_timer
                .filter(|time| time.is_zero() || matches!(reactor.clock, Clock::System))
        };
        let has_work = timeout.is_some_and(|timeout| timeout.is_zero());
        if !has_work {
            if std::mem::take(&mut self.has_worked) {
                reactor.stats().busy.stop();
            } else {
                reactor.stats().busy.cancel();
            }
        }
        if !has_work || reactor.stats().turns.get().is_multiple_of(TRIM_INTERVAL) {
            self.queues.trim(reactor);
        }
        let turn = Turn::new(has_work, self.was_idle)
            .with_last_handled(self.last_handled)
            .with_time_to_next_timer(time_to_next_timer);
        let choice = panics::contain("the select strategy", || self.strategy.select(&turn));
        let choice = choice.unwrap_or_else(|| {
            use_default_strategy(&mut self.strategy, reactor);
            Select::Poll
        });
        if choice == Select::Skip && self.skips < MAX_SKIPS && !self.catch_up.is_under_way() {
            self.skips += 1;
            return Ok(Selected::Skipped);
        }
        self.skips = 0;
        if choice == Select::Block && !has_work {
            let timeout = [timeout, max_wait].into_iter().flatten().min();
            let gate = reactor.shared.inbox.gate();
            if let Some(result) = gate.sleep_unless_posted(|| reactor.sources.select(timeout)) {
                reactor.stats().wake_ups.add(1);
                return result.map(|()| Selected::Slept);
            }
        }
        reactor
            .sources
            .select(Some(Duration::ZERO))
            .map(|()| Selected::Polled)
    }

    #[inline]
    pub(crate) fn next_deadline(&self) -> Time {
        match self.phase {
            Phase::Draining(check) => check.min(self.reactor.next_deadline()),
            _ => self.reactor.next_deadline(),
        }
    }

    /// Whether the last turn found nothing to do.
    pub(crate) fn was_idle(&self) -> bool {
        self.was_idle
    }

    #[inline]
    fn time_to_next_timer(&self) -> Option<Duration> {
        let deadline = self.next_deadline();
        (deadline != Time::NEVER).then(|| deadline.since(self.reactor.now()))
    }

    #[cold]
    fn note_futile_wait(&mut self) {
        self.futile_waits = self.futile_waits.saturating_add(1);
        if self.futile_waits == SPIN_THRESHOLD {
            let index = self.reactor.shared.index;
            tracing::warn!(
                loop_index = index,
                "the selector spins, so the loop slows it down"
            );
        }
        if self.futile_waits >= SPIN_THRESHOLD {
            thread::sleep(SPIN_PAUSE);
        }
    }

    /// Returns the deadline for the last tasks, once it is time to end.
    #[inline]
    fn follow_shutdown(&mut self) -> Option<Time> {
        let reactor = &*self.reactor;
        let lifecycle = &reactor.shared.settings.lifecycle;
        if !lifecycle.has_begun() {
            return None;
        }
        if !reactor.shared.inbox.gate().is_closed() {
            // Drivers that hear of the shutdown now may have work for the next turn.
            self.was_idle &=
                !(reactor.shutdown_notices).give_those_due(&reactor.sources, lifecycle);
        }
        self.queues.report_occupancy(reactor);
        match lifecycle.verdict(reactor.now()) {
            Verdict::Continue(check) => self.phase = Phase::Draining(check),
            Verdict::End(deadline) => return Some(deadline),
        }
        None
    }

    /// Ends the loop at once, as failed. The reactor must be entered.
    pub(crate) fn fail(&mut self, cause: String) {
        self.end(Err(cause));
    }

    /// Ends the loop: with a deadline for the queued tasks, or with the cause of its failure.
    #[cold]
    fn end(&mut self, ending: Result<Time, String>) {
        if std::mem::replace(&mut self.phase, Phase::Ended) == Phase::Ended {
            return;
        }
        let (reactor, queues) = (&*self.reactor, &mut self.queues);
        let index = reactor.shared.index;
        let mut report = ShutdownReport::default();
        queues.close(reactor);
        let last_work = panic::catch_unwind(AssertUnwindSafe(|| {
            queues.run_last_internal_tasks(reactor);
            if let Ok(deadline) = ending {
                queues.run_last_tasks(reactor, || reactor.now() < deadline);
            }
        }));
        report.dropped_tasks = queues.drop_tasks(reactor);
        report.aborted_connections = reactor.stats().connections.get() as usize;
        let has_cut = report.dropped_tasks + report.aborted_connections > 0;
        match last_work.map_err(panic_message).and(ending) {
            Ok(deadline) => report.timed_out = has_cut && reactor.now() >= deadline,
            Err(cause) => {
                tracing::error!(loop_index = index, cause, "the loop has failed");
                report.failures.push((index, cause));
            }
        }
        use_default_strategy(&mut self.strategy, reactor);
        release_everything(&self.reactor);
        queues.mark_idle(reactor);
        reactor
            .shared
            .settings
            .lifecycle
            .loop_has_ended(index, report);
    }
}

/// Drops the user's strategy, whose destructor may panic.
#[cold]
fn use_default_strategy(strategy: &mut Box<dyn SelectStrategy>, reactor: &Reactor) {
    let default = policy::block_when_idle().new_strategy();
    reactor.dispose(std::mem::replace(strategy, default));
}

/// A destructor may spawn a future or set a timer, so it goes round until nothing is left.
fn release_everything(reactor: &Rc<Reactor>) {
    reactor.shared.inbox.set_waker(None);
    reactor.dispose(reactor.sources.take_selector());
    let release_round = |_| {
        let drivers = reactor.sources.take_all();
        let had_drivers = !drivers.is_empty();
        for driver in drivers {
            let _ = reactor.contain(|| Activity::other("a destructor"), || driver.on_loop_end());
        }
        had_drivers | reactor.drop_futures() | reactor.drop_timers() | reactor.drop_locals()
    };
    if (0..MAX_RELEASE_ROUNDS).all(release_round) {
        let loop_index = reactor.shared.index;
        tracing::warn!(
            loop_index,
            "destructors keep making new work, so the last of it is leaked"
        );
        std::mem::forget(reactor.clone());
    }
    reactor.stats().timers.set(0);
    (reactor.shutdown_notices).release_outbound(&reactor.shared.settings.lifecycle);
}
