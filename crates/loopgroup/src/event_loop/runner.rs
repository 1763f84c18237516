//! The turns of a loop, and its end.
//!
//! A turn: ask the strategy, select, dispatch events, fire timers, run tasks, and call the drivers
//! that have put something off, such as a send.

use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use loopgroup_core::policy::{Select, Turn};
use loopgroup_core::{BufferPool, SelectStrategy, Selector};

use super::reactor::Reactor;
use super::run_queues::RunQueues;
use super::shared::LoopShared;
use crate::shutdown::{ShutdownReport, Verdict};
use crate::telemetry::activity::panic_message;
use crate::time::clock::{Clock, Time};

const MAX_SKIPS: u32 = 16;
/// After this many waits in a row that end early for nothing, the selector counts as spinning.
const SPIN_THRESHOLD: u32 = 512;
const SPIN_PAUSE: Duration = Duration::from_millis(1);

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
    phase: Phase,
    /// The last turn ran out of budget before the selector ran out of events.
    has_events: bool,
    was_idle: bool,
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
            reactor: Rc::new(Reactor::new(shared, selector, pool)),
            strategy,
            queues: RunQueues::default(),
            phase: Phase::Serving,
            has_events: false,
            was_idle: true,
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
            Err(payload) => Err(format!(
                "its backend, strategy or queue panicked: {}",
                panic_message(payload)
            )),
        };
        self.end(ending);
        Progress::Ended
    }

    #[inline]
    fn turn(&mut self, max_wait: Option<Duration>) -> io::Result<usize> {
        let has_slept = self.select(max_wait)?;
        let reactor = &*self.reactor;
        reactor.stats().busy.start();
        let had_posts = reactor.shared.inbox.gate().posted().is_some();
        let mut count;
        (count, self.has_events) = reactor.dispatch_events();
        if reactor.next_deadline() != Time::NEVER {
            count += reactor.fire_timers(reactor.now());
        }
        count += self.queues.run(reactor);
        self.was_idle = count + reactor.end_turn() == 0;
        self.has_worked |= !self.was_idle;
        reactor.stats().turns.add(1);
        reactor
            .stats()
            .timers
            .set(reactor.timers.borrow().len() as u64);
        if had_posts || !self.was_idle {
            self.futile_waits = 0;
        } else if has_slept && max_wait.is_none() {
            self.note_futile_wait();
        }
        Ok(count)
    }

    /// Returns whether it let the selector sleep.
    #[inline]
    fn select(&mut self, max_wait: Option<Duration>) -> io::Result<bool> {
        let reactor = &*self.reactor;
        let is_busy = self.has_events
            || reactor.sources.has_turn_end_calls()
            || reactor.sends.unended() > 0
            || self.queues.has_work(reactor);
        let timeout = if is_busy {
            Some(Duration::ZERO)
        } else {
            self.timeout()
        };
        let has_work = timeout.is_some_and(|timeout| timeout.is_zero());
        if !has_work {
            if std::mem::take(&mut self.has_worked) {
                reactor.stats().busy.stop();
            } else {
                reactor.stats().busy.cancel();
            }
        }
        let choice = self.strategy.select(&Turn::new(has_work, self.was_idle));
        if choice == Select::Skip && self.skips < MAX_SKIPS {
            self.skips += 1;
            return Ok(false);
        }
        self.skips = 0;
        if choice == Select::Block && !has_work {
            self.queues.trim(reactor);
            let timeout = [timeout, max_wait].into_iter().flatten().min();
            let gate = reactor.shared.inbox.gate();
            if let Some(result) = gate.sleep_unless_posted(|| reactor.sources.select(timeout)) {
                reactor.stats().wake_ups.add(1);
                return result.map(|()| true);
            }
        }
        reactor.sources.select(Some(Duration::ZERO)).map(|()| false)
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
    fn timeout(&self) -> Option<Duration> {
        let deadline = self.next_deadline();
        if deadline == Time::NEVER {
            return None;
        }
        self.reactor.clock.wait_for(deadline, self.reactor.now())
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
        release_everything(reactor);
        queues.mark_idle(reactor);
        reactor
            .shared
            .settings
            .lifecycle
            .loop_has_ended(index, report);
    }
}

/// A destructor may spawn a future or set a timer, so it goes round until nothing is left.
fn release_everything(reactor: &Reactor) {
    reactor.shared.inbox.set_waker(None);
    reactor.dispose(reactor.sources.take_selector());
    loop {
        let drivers = reactor.sources.take_all();
        let had_drivers = !drivers.is_empty();
        drivers.into_iter().for_each(|driver| driver.on_loop_end());
        let had_more = reactor.drop_futures() | reactor.drop_timers() | reactor.drop_locals();
        if !had_drivers && !had_more {
            break;
        }
    }
    reactor.stats().timers.set(0);
    (reactor.shutdown_notices).release_outbound(&reactor.shared.settings.lifecycle);
}
