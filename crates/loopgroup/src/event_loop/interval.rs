//! Wakes a future at a steady pace.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use super::reactor::Reactor;
use super::sleep::{Sleep, sleep};
use crate::time::clock::Time;

/// Ticks at once, and then every `period`. The time counts as for [`sleep`]. A period of zero
/// counts as one nanosecond.
///
/// ```
/// use std::time::Duration;
///
/// let period = Duration::from_millis(1);
/// loopgroup::block_on(async {
///     let mut interval = loopgroup::interval(period);
///     let first = interval.tick().await;
///     assert_eq!(interval.tick().await, first + period);
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn interval(period: Duration) -> Interval {
    Interval {
        next: sleep(Duration::ZERO),
        period: period.max(Duration::from_nanos(1)),
        missed: MissedTickBehavior::default(),
    }
}

/// The ticks of [`interval`]. Like a [`Sleep`], it must be polled on a loop.
#[derive(Debug)]
pub struct Interval {
    next: Sleep,
    period: Duration,
    missed: MissedTickBehavior,
}

/// When an [`Interval`] ticks next, after a tick that was taken late.
///
/// With a period of 10, if the tick of 10 is taken at 35, the next are due at:
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MissedTickBehavior {
    /// 20, 30, 40: the missed ones come at once, so that the count is right.
    #[default]
    Burst,
    /// 45, 55, 65: a whole period follows each tick, so the beat drifts.
    Delay,
    /// 40, 50, 60: the missed ones are left out, and the beat stays.
    Skip,
}

impl Interval {
    /// Waits for the next tick, and returns when it was due.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no tick.
    pub async fn tick(&mut self) -> Instant {
        poll_fn(|cx| self.poll_tick(cx)).await
    }

    /// [`tick`](Self::tick), for a hand-written future.
    pub fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        ready!(Pin::new(&mut self.next).poll(cx));
        let now = Reactor::with("`interval`", |reactor| reactor.now());
        let due = self.next.deadline().unwrap_or(now);
        self.next = Sleep::until(self.tick_after(due, now));
        Poll::Ready(due.to_instant())
    }

    /// Puts the next tick a whole period from now.
    pub fn reset(&mut self) {
        self.next.replace(sleep(self.period));
    }

    /// The default is [`MissedTickBehavior::Burst`].
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.missed = behavior;
    }

    fn tick_after(&self, due: Time, now: Time) -> Time {
        let from = match self.missed {
            MissedTickBehavior::Burst => due,
            MissedTickBehavior::Delay => now,
            MissedTickBehavior::Skip => {
                let past_the_beat = now.since(due).as_nanos() % self.period.as_nanos();
                Time(now.0 - past_the_beat as u64)
            }
        };
        from.after(self.period)
    }
}
