//! The engine's own way to wake a future.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::future_table::{CALLER, ForeignWaker, LoopWaker, Woken};
use super::reactor::Reactor;
use crate::telemetry::activity::Activity;

impl Reactor {
    /// Polls a future that the caller of a manual loop holds, and treats its waker, which must be
    /// the engine's, as one of the loop's own.
    pub(crate) fn poll_for_caller<F: Future>(
        &self,
        future: Pin<&mut F>,
        waker: &Waker,
    ) -> Poll<F::Output> {
        self.futures.callers_waker.replace(Some(waker.clone()));
        self.futures
            .polling
            .set(Some((waker.data().addr(), CALLER)));
        let polled = future.poll(&mut Context::from_waker(waker));
        self.futures.polling.set(None);
        polled
    }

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
            LoopWaker::Own(CALLER) => self
                .futures
                .callers_waker
                .borrow()
                .iter()
                .for_each(Waker::wake_by_ref),
            LoopWaker::Own(index) => self.futures.wake(*index, Woken::Directly),
            LoopWaker::Foreign(waker) => {
                _ = self.contain(|| Activity::other("a waker"), || waker.0.wake_by_ref());
            }
        }
    }
}
