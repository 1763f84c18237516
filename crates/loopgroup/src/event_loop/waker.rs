//! The engine's own way to wake a future.

use std::task::Context;

use super::future_table::LoopWaker;
use super::reactor::Reactor;

impl Reactor {
    #[inline]
    pub(crate) fn waker(&self, cx: &Context<'_>) -> LoopWaker {
        match self.futures.owner_of(cx.waker()) {
            Some(index) => LoopWaker::Own(index),
            None => LoopWaker::Foreign(cx.waker().clone()),
        }
    }

    /// Makes `waker` wake the future of `cx`.
    #[inline]
    pub(crate) fn renew(&self, waker: &mut LoopWaker, cx: &Context<'_>) {
        if !matches!(waker, LoopWaker::Foreign(kept) if kept.will_wake(cx.waker())) {
            *waker = self.waker(cx);
        }
    }

    /// `waker` must be one that this loop made.
    #[inline]
    pub(crate) fn wake(&self, waker: &LoopWaker) {
        match waker {
            LoopWaker::Own(index) => self.futures.wake_directly(*index),
            LoopWaker::Foreign(waker) => waker.wake_by_ref(),
        }
    }
}
