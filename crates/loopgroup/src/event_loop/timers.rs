//! What a loop does when a deadline passes.

use std::task::Context;

use super::budget::Budget;
use super::reactor::{Alarm, Reactor};
use crate::telemetry::activity::Activity;
use crate::time::clock::Time;
use crate::time::wheel::TimerKey;

impl Reactor {
    #[inline(always)]
    pub(crate) fn set_timer(&self, deadline: Time, alarm: Alarm) -> TimerKey {
        self.timers.borrow_mut().insert(deadline, alarm)
    }

    #[inline]
    pub(crate) fn cancel_timer(&self, key: TimerKey) {
        let alarm = self.timers.borrow_mut().remove(key);
        if let Some(Alarm::Job(job)) = alarm {
            self.dispose(job);
        }
    }

    /// When the timer is due, unless it has fired or was cancelled.
    pub(crate) fn timer_deadline(&self, key: TimerKey) -> Option<Time> {
        self.timers.borrow().deadline(key)
    }

    /// Makes a sleep's timer wake the future of `cx`. Returns `false` if the timer is gone.
    #[inline]
    pub(super) fn renew_timer(&self, key: TimerKey, cx: &Context<'_>) -> bool {
        // Cloning and dropping a foreign waker are user code, so they happen outside the borrow.
        let alarm = Alarm::Wake(self.waker(cx));
        let replaced = self.timers.borrow_mut().replace(key, alarm);
        replaced.is_ok()
    }

    pub(super) fn fire_early(&self, key: TimerKey) {
        let alarm = self.timers.borrow_mut().remove(key);
        alarm.into_iter().for_each(|alarm| self.fire(alarm));
    }

    #[inline]
    pub(super) fn next_deadline(&self) -> Time {
        self.timers.borrow().next_deadline()
    }

    /// Fires timers that are due at `now`, and returns their count.
    pub(super) fn fire_timers(&self, now: Time) -> usize {
        let mut count = 0;
        for stride in Budget::for_tasks(&self.clock) {
            for _ in 0..stride {
                let Some(alarm) = self.timers.borrow_mut().pop_due(now) else {
                    return count;
                };
                count += 1;
                let _ = self.contain(|| Activity::other("a timer"), || self.fire(alarm));
            }
            if self.next_deadline() > now {
                break;
            }
        }
        count
    }

    fn fire(&self, alarm: Alarm) {
        match alarm {
            Alarm::Wake(waker) => self.wake(&waker),
            Alarm::Job(job) => job.fire(self),
            Alarm::Source(token, tag) => {
                if let Some(driver) = self.sources.driver(token) {
                    driver.on_alarm(tag);
                }
            }
        }
    }

    /// Drops every timer, and returns whether there was any.
    pub(super) fn drop_timers(&self) -> bool {
        let alarms = self.timers.borrow_mut().take_all();
        self.dispose_all(alarms)
    }
}
