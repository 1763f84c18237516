//! The engine's own way to wake a future.

use std::task::Context;

use super::future_table::{ForeignWaker, LoopWaker, Woken};
use super::reactor::Reactor;
use crate::telemetry::activity::Activity;

impl Reactor {
    #[inline]
    pub(crate) fn waker(&self, cx: &Context<'_>) -> LoopWaker {
        match self.futures.index_of(cx.waker()) {
            Some(index) => LoopWaker::Own(index),
            None => LoopWaker::Foreign(ForeignWaker(cx.waker().clone())),
        }
    }

    /// Makes `waker` wake the future of `cx`.
    #[inline]
    pub(crate) fn renew(&self, waker: &mut LoopWaker, cx: &Context<'_>) {
        if !matches!(waker, LoopWaker::Foreign(kept) if kept.0.will_wake(cx.waker())) {
            *waker = self.waker(cx);
        }
    }

    /// `waker` must be one that this loop made.
    #[inline]
    pub(crate) fn wake(&self, waker: &LoopWaker) {
        match waker {
            LoopWaker::Own(index) => self.futures.wake(*index, Woken::Directly),
            LoopWaker::Foreign(waker) => {
                _ = self.contain(|| Activity::other("a waker"), || waker.0.wake_by_ref())
            }
        }
    }
}
