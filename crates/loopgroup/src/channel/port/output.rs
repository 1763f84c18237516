//! Bytes on their way from the pipeline to the socket.

use std::io;
use std::task::{Context, Poll};

use loopgroup_core::{Chunk, Op, Sent};

use super::input::Throttle;
use super::{Listing, Port};
use crate::channel::handle::WriteError;
use crate::promise::Completer;
use crate::sync::mailbox::Pressure;

/// The sending side, in the order of its life.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Output {
    Open,
    /// Users may write no more. The stages have yet to say their last.
    Sealing,
    /// The peer gets what is queued, and then the end.
    Draining,
    Shut,
    /// Bytes were dropped.
    Failed,
}

/// Nearly every send ends by the next turn. Only one that has not is given a timer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sending {
    Idle,
    ThisTurn,
    LastTurn,
    Timed,
}

impl Port {
    #[inline]
    pub(crate) fn output(&self) -> Output {
        self.output.get()
    }

    /// The bytes that were written and that the system has not taken.
    #[inline]
    pub(crate) fn unsent(&self) -> usize {
        self.queued.get() + self.staged()
    }

    #[inline]
    pub(super) fn staged(&self) -> usize {
        self.extras.get().map_or(0, |extras| extras.staged.get())
    }

    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        self.output.get() == Output::Open && self.pressure.get() == Pressure::Low
    }

    /// Whether a user's write is taken.
    #[inline]
    pub(crate) fn check_write(&self) -> io::Result<()> {
        if self.output.get() != Output::Open {
            Err(self.output_error())
        } else if self.unsent() >= self.options.marks.cap {
            Err(WriteError::Full(()).into())
        } else {
            Ok(())
        }
    }

    #[cold]
    fn output_error(&self) -> io::Error {
        let failure = self.reason().filter(|reason| !reason.is_clean());
        failure.map_or_else(|| WriteError::Closed(()).into(), |it| it.to_error())
    }

    /// The bottom of the pipeline.
    #[inline]
    pub(crate) fn push(&self, chunk: Chunk) {
        if chunk.is_empty() || self.output.get() > Output::Sealing {
            return;
        }
        self.queued.set(self.queued.get() + chunk.len());
        self.reactor.stats().bytes_queued.add(chunk.len());
        let mut batch = self
            .outbox
            .take()
            .unwrap_or_else(|| self.reactor.pool.batch());
        batch.push(chunk);
        self.outbox.set(Some(batch));
    }

    /// Follows writes, with the bytes that the stages now hold back.
    #[inline]
    pub(crate) fn after_write(&self, staged: usize) {
        if staged > 0 || self.extras.get().is_some() {
            self.extras().staged.set(staged);
        }
        if self.unsent() > self.options.marks.high {
            self.pressure.set(Pressure::High);
        }
    }

    pub(super) fn refresh_pressure(&self) {
        let (known, unsent) = (self.pressure.get(), self.unsent());
        let pressure = match self.existing_link() {
            Some(link) => link.mailbox.publish(unsent, known),
            None => known.with(unsent, &self.options.marks),
        };
        // The handler may have seen the rise, and would wait for good to hear of the fall.
        if (self.told.get(), known, pressure) == (Pressure::Low, Pressure::High, Pressure::Low) {
            return self.stir();
        }
        self.pressure.set(pressure);
        if pressure == Pressure::Low && self.throttle.get() == Throttle::Engaged {
            self.throttle.set(Throttle::Released);
        }
    }

    #[inline]
    pub(super) fn send(&self) {
        if self.sending.get() == Sending::Idle
            && let Some(batch) = self.outbox.take()
        {
            self.sending.set(Sending::ThisTurn);
            self.list(Listing::Watching);
            self.submit(Op::Send(batch));
        }
    }

    #[inline]
    pub(super) fn age_send(&self) {
        match self.sending.get() {
            Sending::ThisTurn => {
                self.sending.set(Sending::LastTurn);
                self.list(Listing::Watching);
            }
            Sending::LastTurn if self.is_attached() => {
                self.sending.set(Sending::Timed);
                self.set_deadline(self.reactor.now().after(self.options.write_timeout));
            }
            _ => {}
        }
    }

    /// Whatever follows waits for the end of the turn, so that a fast peer cannot keep the loop.
    #[inline]
    pub(crate) fn on_sent(&self, sent: Sent) {
        if self.sending.replace(Sending::Idle) == Sending::Timed {
            self.clear_deadline();
        }
        let (mut batch, result) = sent.into_parts();
        let pool = &self.reactor.pool;
        match result {
            _ if self.output.get() == Output::Failed => {}
            Ok(count) => {
                self.note_sent(count.min(batch.len()));
                batch.advance(count, pool);
            }
            Err(error) => self.fail_output(error),
        }
        if batch.is_empty() || self.output.get() == Output::Failed {
            pool.give_batch(batch);
        } else {
            if let Some(mut later) = self.outbox.take() {
                batch.append(&mut later);
                pool.give_batch(later);
            }
            self.outbox.set(Some(batch));
        }
        if self.queued.get() > 0 || !self.is_writable() || self.extras.get().is_some() {
            self.stir();
        } else {
            self.unwatch();
        }
    }

    #[inline]
    fn note_sent(&self, count: usize) {
        self.queued.set(self.queued.get() - count);
        self.reactor.stats().bytes_queued.subtract(count);
        self.reactor.stats().bytes_sent.add(count);
        if let Some(extras) = self.extras.get() {
            extras.sent.set(extras.sent.get() + count as u64);
            if self.unsent() == 0 {
                extras
                    .when_drained
                    .take()
                    .into_iter()
                    .for_each(|it| it.wake());
            }
        }
    }

    #[cold]
    pub(super) fn fail_output(&self, error: io::Error) {
        self.note_reason(error.into());
        self.drop_output();
        self.bound_last_reads();
        self.stir();
    }

    /// What the peer sent before the output failed may still be in the socket, so reading goes on,
    /// for a time.
    pub(super) fn bound_last_reads(&self) {
        self.set_deadline(self.reactor.now().after(self.options.linger_limit));
    }

    pub(super) fn drop_output(&self) {
        self.output.set(Output::Failed);
        self.reactor
            .stats()
            .bytes_queued
            .subtract(self.queued.take());
        self.outbox.set(None);
        self.after_write(0);
    }

    /// What the stages hold will never go out, though what is queued below them still may.
    pub(crate) fn lose_staged(&self) {
        self.extras().has_lost_staged.set(true);
        self.seal_output();
    }

    fn has_lost_staged(&self) -> bool {
        self.extras.get().is_some_and(|it| it.has_lost_staged.get())
    }

    pub(crate) fn when_flushed(&self, completer: Completer<()>) {
        self.extras()
            .flushes
            .borrow_mut()
            .push_back((None, completer));
    }

    /// Ready once the system has all that was written, and the end too if that was asked for.
    pub(crate) fn poll_drained(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        match self.output.get() {
            Output::Failed => Poll::Ready(Err(self.output_error())),
            Output::Shut if self.has_lost_staged() => Poll::Ready(Err(self.output_error())),
            Output::Open | Output::Shut if self.unsent() == 0 => Poll::Ready(Ok(())),
            _ => {
                self.extras().when_drained.set(Some(cx.waker().clone()));
                Poll::Pending
            }
        }
    }

    /// Their listeners run as chores, so no user code runs here.
    pub(super) fn answer_waiters(&self) {
        let (extras, output) = (self.extras(), self.output.get());
        let mut flushes = extras.flushes.borrow_mut();
        if self.staged() == 0 && output != Output::Failed && !self.has_lost_staged() {
            let new = flushes
                .iter_mut()
                .rev()
                .take_while(|(end, _)| end.is_none());
            new.for_each(|(end, _)| *end = Some(extras.sent.get() + self.queued.get() as u64));
        }
        while let Some((end, completer)) = flushes.pop_front() {
            match end {
                Some(end) if end <= extras.sent.get() => completer.complete(()),
                None if self.has_lost_staged() => completer.fail(self.output_error()),
                _ if output == Output::Failed => completer.fail(self.output_error()),
                _ => {
                    flushes.push_front((end, completer));
                    break;
                }
            };
        }
        if output != Output::Open {
            let waiting = extras.when_writable.take().into_iter();
            waiting.for_each(|it| _ = it.fail(self.output_error()));
        } else if self.pressure.get() == Pressure::Low {
            let waiting = extras.when_writable.take().into_iter();
            waiting.for_each(|it| _ = it.complete(()));
        }
        if output >= Output::Shut || output == Output::Open && self.unsent() == 0 {
            extras
                .when_drained
                .take()
                .into_iter()
                .for_each(|it| it.wake());
        }
    }
}
