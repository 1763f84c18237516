//! Bytes on their way from the socket to the pipeline.

use std::io;

use loopgroup_core::{BytesMut, Op};

use super::{Output, Port};
use crate::sync::mailbox::Pressure;

/// What a stage finds when it asks for input. It is public only because the hidden methods of
/// `Stages` return it.
#[derive(Debug)]
pub enum Pull<T> {
    /// A message.
    Message(T),
    /// Nothing for now.
    Pending,
    /// Nothing any more.
    End,
}

/// The socket's receiving side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Input {
    Open,
    Eof,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    /// The pipeline has nothing for the handler.
    Drained,
    /// It may have.
    Due,
    /// The handler has been told that the input has ended.
    Ended,
}

/// The automatic pause of a channel whose own replies have made it unwritable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Throttle {
    Never,
    Released,
    Engaged,
}

impl Port {
    #[inline]
    pub(crate) fn on_received(&self, bytes: BytesMut) {
        self.reactor.stats().bytes_received.add(bytes.len());
        if !self.has_a_reader() {
            self.reactor.pool.give(bytes);
            return self.prolong_linger();
        }
        self.delivery.set(Delivery::Due);
        let inbox = match self.inbox.take() {
            None => bytes,
            Some(earlier) => self.join(earlier, bytes),
        };
        self.inbox.set(Some(inbox));
    }

    /// For what arrives before a pause takes hold. It is bounded by what a selector has in flight.
    #[cold]
    fn join(&self, mut earlier: BytesMut, later: BytesMut) -> BytesMut {
        earlier.extend_from_slice(&later);
        self.reactor.pool.give(later);
        earlier
    }

    pub(crate) fn on_eof(&self) {
        // A send that meets a reset takes the error, and leaves the next read a false end.
        let is_reset = |error: &io::Error| error.kind() != io::ErrorKind::BrokenPipe;
        let is_false = self.output.get() == Output::Failed
            && self
                .reason()
                .is_some_and(|it| it.error().is_some_and(is_reset));
        self.end_input(if is_false { Input::Failed } else { Input::Eof });
    }

    pub(crate) fn on_failed(&self, error: io::Error) {
        // A closing channel cares only for its output, whose sends tell how it fares.
        if self.is_open() || self.is_moving() || self.output.get() == Output::Sealing {
            self.note_reason(error.into());
        }
        self.end_input(Input::Failed);
    }

    fn end_input(&self, how: Input) {
        self.input.set(how);
        self.expect_input();
    }

    /// The pipeline may have something new for the handler.
    pub(crate) fn expect_input(&self) {
        if self.delivery.get() == Delivery::Drained {
            self.delivery.set(Delivery::Due);
        }
    }

    /// Another pipeline takes over, which has yet to hear of everything.
    pub(crate) fn on_upgrade(&self) {
        self.delivery.set(Delivery::Due);
        self.told.set(Pressure::Low);
        self.drop_callbacks();
    }

    /// The bottom of the pipeline.
    #[inline]
    pub(crate) fn pull(&self) -> Pull<BytesMut> {
        match self.inbox.take() {
            Some(bytes) => Pull::Message(bytes),
            None if self.input.get() == Input::Eof => Pull::End,
            None => Pull::Pending,
        }
    }

    /// A closing channel still feeds a stage that needs input to send its last, as a TLS handshake
    /// does.
    #[inline]
    fn has_a_reader(&self) -> bool {
        self.delivery.get() != Delivery::Ended
            && (self.is_open()
                || self.is_moving()
                || self.output.get() == Output::Sealing && self.staged() > 0)
    }

    #[inline]
    pub(crate) fn should_deliver(&self) -> bool {
        self.delivery.get() == Delivery::Due
            && if self.is_open() {
                !self.is_paused()
            } else {
                self.has_a_reader()
            }
    }

    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.pauses.get() > 0 || self.throttle.get() == Throttle::Engaged
    }

    #[inline]
    pub(crate) fn mark_drained(&self) {
        self.delivery.set(Delivery::Drained);
    }

    pub(crate) fn mark_ended(&self) {
        self.delivery.set(Delivery::Ended);
        self.inbox.set(None);
    }

    /// Whether no input can reach the stages any more.
    pub(crate) fn input_is_over(&self) -> bool {
        match self.delivery.get() {
            Delivery::Ended => true,
            Delivery::Drained => self.input.get() == Input::Failed,
            Delivery::Due => false,
        }
    }

    /// Follows an `on_read` that began with `before` bytes queued.
    #[inline]
    pub(crate) fn throttle_if_grown(&self, before: usize) {
        if self.pressure.get() == Pressure::High
            && self.throttle.get() == Throttle::Released
            && self.unsent() > before
        {
            self.throttle.set(Throttle::Engaged);
        }
    }

    pub(crate) fn add_pause(&self) {
        self.pauses.set(self.pauses.get() + 1);
    }

    pub(crate) fn remove_pause(&self) {
        self.pauses.set(self.pauses.get().saturating_sub(1));
    }

    /// A throttled port reads on until something has to wait in its inbox. So a large reply to a
    /// peer that awaits it costs no call to pause, and none to resume.
    #[inline]
    pub(super) fn update_reading(&self) {
        if self.input.get() != Input::Open || !self.is_attached() {
            return;
        }
        let inbox = self.inbox.take();
        let should_read = !self.is_open() || self.pauses.get() == 0 && inbox.is_none();
        self.inbox.set(inbox);
        if self.is_reading.replace(should_read) != should_read {
            self.submit(Op::Read(should_read));
        }
    }
}
