//! A connection's timers. They end with it.

use std::any::Any;

use super::{Port, Signal};
use crate::event_loop::Alarm;
use crate::time::clock::Time;
use crate::time::wheel::TimerKey;

// Any lower tag is the index of a callback.
const DEADLINE: u32 = u32::MAX;
const STAGES: u32 = u32::MAX - 1;

/// Names a callback from [`ChannelContext::schedule`](crate::ChannelContext::schedule), so that it
/// can be cancelled. Dropping it cancels nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChannelTimer {
    index: usize,
    serial: u64,
}

pub(super) struct Callback {
    serial: u64,
    at: Time,
    key: TimerKey,
    call: Box<dyn Any + Send>,
}

impl Port {
    fn set_alarm(&self, at: Time, tag: u32) -> TimerKey {
        self.reactor.set_timer(at, Alarm::Source(self.token, tag))
    }

    pub(super) fn set_deadline(&self, at: Time) {
        self.clear_deadline();
        self.deadline.set(Some(self.set_alarm(at, DEADLINE)));
    }

    pub(super) fn clear_deadline(&self) {
        if let Some(key) = self.deadline.take() {
            self.reactor.cancel_timer(key);
        }
    }

    /// One timer serves all the stages, at the earliest of their deadlines.
    #[inline]
    pub(crate) fn set_stage_deadline(&self, at: Time) {
        if at != Time::NEVER || self.extras.get().is_some() {
            self.move_stage_timer(at);
        }
    }

    fn move_stage_timer(&self, at: Time) {
        let timer = self.extras().stage_timer.get();
        if timer.map_or(Time::NEVER, |(set_for, _)| set_for) == at {
            return;
        }
        if let Some((_, key)) = timer {
            self.reactor.cancel_timer(key);
        }
        let timer = (at != Time::NEVER).then(|| (at, self.set_alarm(at, STAGES)));
        self.extras().stage_timer.set(timer);
    }

    pub(crate) fn schedule(&self, at: Time, call: Box<dyn Any + Send>) -> ChannelTimer {
        let mut callbacks = self.extras().callbacks.borrow_mut();
        let index = callbacks.vacant_key();
        let key = self.set_alarm(at, index as u32);
        let serial = self.extras().callbacks_set.get();
        self.extras().callbacks_set.set(serial + 1);
        callbacks.insert(Callback {
            serial,
            at,
            key,
            call,
        });
        ChannelTimer { index, serial }
    }

    pub(crate) fn cancel(&self, timer: ChannelTimer) -> bool {
        let mut callbacks = self.extras().callbacks.borrow_mut();
        if callbacks
            .get(timer.index)
            .is_none_or(|it| it.serial != timer.serial)
        {
            return false;
        }
        let callback = callbacks.remove(timer.index);
        drop(callbacks);
        self.reactor.cancel_timer(callback.key);
        true
    }

    pub(super) fn disarm_callbacks(&self) {
        for (_, callback) in self.extras().callbacks.borrow().iter() {
            self.reactor.cancel_timer(callback.key);
        }
    }

    /// In the order in which they were set, which decides between equal deadlines.
    pub(super) fn rearm_callbacks(&self) {
        let mut callbacks = self.extras().callbacks.borrow_mut();
        let mut in_order: Vec<_> = callbacks.iter_mut().collect();
        in_order.sort_by_key(|(_, callback)| callback.serial);
        for (index, callback) in in_order {
            callback.key = self.set_alarm(callback.at, index as u32);
        }
    }

    pub(super) fn drop_callbacks(&self) {
        let callbacks = self.extras.get().map(|extras| extras.callbacks.take());
        for (_, callback) in callbacks.into_iter().flatten() {
            self.reactor.cancel_timer(callback.key);
            self.reactor.dispose(callback.call);
        }
    }

    pub(crate) fn on_alarm(&self, tag: u32) {
        match tag {
            DEADLINE => self.on_deadline(),
            STAGES => {
                self.extras().stage_timer.set(None);
                self.signal(Signal::StageTimer);
            }
            index => {
                let due = self
                    .extras()
                    .callbacks
                    .borrow_mut()
                    .try_remove(index as usize);
                due.into_iter()
                    .for_each(|it| self.signal(Signal::Callback(it.call)));
            }
        }
    }
}
