//! Timers that run a closure.

use std::panic::Location;
use std::time::Duration;

use super::handle::EventLoop;
use super::reactor::{Alarm, Reactor, TimerJob};
use super::rejected::Rejected;
use crate::promise::{self, Completer, Promise, PromiseError};
use crate::sync::gate::Posted;
use crate::telemetry::activity::Activity;
use crate::time::clock::Time;
use crate::time::wheel::TimerKey;

impl EventLoop {
    /// Runs `work` once `delay` has passed, never earlier. Timers with the same deadline run in the
    /// order set. Cancelling the promise frees the timer at once. A timer does not hold up a
    /// shutdown, and is cancelled by it.
    ///
    /// # Errors
    ///
    /// From another thread the timer travels as a task, which may be rejected.
    #[track_caller]
    pub fn schedule<T: Send + 'static>(
        &self,
        delay: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Promise<T>, Rejected> {
        let origin = Location::caller();
        self.start(delay, move |completer, _| Once {
            completer,
            work,
            origin,
        })
    }

    /// Runs `work` after `delay`, and then every `period`. Runs that fall behind catch up, taking
    /// turns with other timers that are due. The promise ends only when it is cancelled or `work` panics, and the runs stop then.
    /// A period of zero counts as one nanosecond.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[doc(alias = "scheduleAtFixedRate")]
    #[track_caller]
    pub fn schedule_at_fixed_rate(
        &self,
        delay: Duration,
        period: Duration,
        work: impl FnMut() + Send + 'static,
    ) -> Result<Promise<()>, Rejected> {
        self.repeat(
            delay,
            Rhythm::Rate(period.max(Duration::from_nanos(1))),
            work,
        )
    }

    /// Like [`schedule_at_fixed_rate`](Self::schedule_at_fixed_rate), but each run begins `pause`
    /// after the end of the one before.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[doc(alias = "scheduleWithFixedDelay")]
    #[track_caller]
    pub fn schedule_with_fixed_delay(
        &self,
        delay: Duration,
        pause: Duration,
        work: impl FnMut() + Send + 'static,
    ) -> Result<Promise<()>, Rejected> {
        self.repeat(delay, Rhythm::Delay(pause), work)
    }

    #[track_caller]
    fn repeat(
        &self,
        delay: Duration,
        rhythm: Rhythm,
        work: impl FnMut() + Send + 'static,
    ) -> Result<Promise<()>, Rejected> {
        let origin = Location::caller();
        self.start(delay, move |completer, deadline| Periodic {
            completer,
            work,
            origin,
            deadline,
            rhythm,
        })
    }

    #[track_caller]
    fn start<T: Send + 'static, J: Promised<T> + Send>(
        &self,
        delay: Duration,
        job: impl FnOnce(Completer<T>, Time) -> J,
    ) -> Result<Promise<T>, Rejected> {
        let deadline = self.0.settings.clock.now().after(delay);
        let (completer, promise) = self.promise();
        let job = Box::new(job(completer, deadline));
        self.set_up(move |reactor| arm(job, deadline, reactor))?;
        Ok(promise)
    }
}

/// Like [`EventLoop::schedule`] on the current loop, for work and a result that need not be `Send`.
///
/// # Panics
///
/// If this thread is running no loop.
#[track_caller]
pub fn schedule_local<T: 'static>(
    delay: Duration,
    work: impl FnOnce() -> T + 'static,
) -> Promise<T> {
    let origin = Location::caller();
    Reactor::with("`schedule_local`", |reactor| {
        let (completer, promise) = promise::pair(Some(reactor.shared.inbox.clone()));
        let job = Once {
            completer,
            work,
            origin,
        };
        arm(Box::new(job), reactor.now().after(delay), reactor);
        promise
    })
}

trait Promised<T: 'static>: TimerJob + 'static {
    fn completer(&self) -> &Completer<T>;
}

/// Sets the timer, unless its promise has been cancelled.
fn arm<T: 'static>(job: Box<impl Promised<T>>, deadline: Time, reactor: &Reactor) {
    let key: TimerKey = reactor.timers.borrow().next_key();
    let home = reactor.shared.clone();
    // From another thread this is posted, and so runs after the timer is set.
    let cancel = move || home.visit(Posted::WAKE_UP, move |reactor| reactor.cancel_timer(key));
    if job.completer().on_cancel(cancel) {
        reactor.set_timer(deadline, Alarm::Job(job));
    }
}

struct Once<T: 'static, F> {
    completer: Completer<T>,
    work: F,
    origin: &'static Location<'static>,
}

impl<T: 'static, F: FnOnce() -> T> TimerJob for Once<T, F> {
    fn fire(self: Box<Self>, reactor: &Reactor) {
        reactor.fulfil(self.completer, Activity::timer(self.origin), self.work);
    }
}

impl<T: 'static, F: FnOnce() -> T + 'static> Promised<T> for Once<T, F> {
    fn completer(&self) -> &Completer<T> {
        &self.completer
    }
}

#[derive(Clone, Copy)]
enum Rhythm {
    Rate(Duration),
    Delay(Duration),
}

struct Periodic<F> {
    completer: Completer<()>,
    work: F,
    origin: &'static Location<'static>,
    deadline: Time,
    rhythm: Rhythm,
}

impl<F: FnMut() + 'static> TimerJob for Periodic<F> {
    fn fire(mut self: Box<Self>, reactor: &Reactor) {
        if self.completer.is_cancelled() {
            return;
        }
        let (activity, began) = (Activity::timer(self.origin), reactor.now());
        if let Err(message) = reactor.contain(|| activity, &mut self.work) {
            self.completer.finish(Err(PromiseError::Panicked(message)));
            return;
        }
        let ended = reactor.now();
        self.deadline = match self.rhythm {
            Rhythm::Rate(period) => self.deadline.after(period),
            Rhythm::Delay(pause) => ended.after(pause),
        };
        // A run that is overdue queues behind the timers that are due by now, or slow work would
        // keep it ahead of them for good. Work that takes no time, as on a virtual clock, cannot.
        let earliest = if ended > began { ended } else { self.deadline };
        let due = self.deadline.max(earliest);
        arm(self, due, reactor);
    }
}

impl<F: FnMut() + 'static> Promised<()> for Periodic<F> {
    fn completer(&self) -> &Completer<()> {
        &self.completer
    }
}
