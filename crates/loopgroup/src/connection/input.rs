//! Bytes on their way from the socket to the connection's consumer.

use std::time::Duration;

use loopgroup_core::BytesMut;

use super::unread::{READ_AHEAD, Unread};
use crate::time::clock::Time;

/// What a reader finds when it asks for input. It is public only because the hidden methods of
/// `Stages` return it.
#[derive(Debug, PartialEq, Eq)]
pub enum Pull<T> {
    /// A message.
    Message(T),
    /// Nothing for now.
    Pending,
    /// Nothing any more.
    End,
}

/// Who takes the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reader {
    /// It is called as input comes, and never after a close. So nothing is read ahead for it.
    Handler,
    /// It asks when it likes, also after the connection has ended.
    Stream,
}

/// The socket's receiving side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Supply {
    Open,
    /// The peer has ended its output, and the reader can have all of it.
    Eof,
    /// The peer has ended its output, but after we had begun to discard it.
    EofAfterClose,
    Failed,
}

/// How far the reader has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    /// It has asked, and neither the connection nor a stage had anything.
    Drained,
    /// There may be something for it.
    Due,
    /// It has been told of the end.
    Ended,
}

/// What the selector was last told, and whether it is we who keep the peer's bytes waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    /// A source starts paused.
    Unstarted,
    Listening,
    /// The selector reads on, though input waits for the reader.
    ReadingAhead,
    Stopped,
    /// The selector is yet to be told of `Draining`.
    DrainDue,
    /// The peer is gone, so the selector reads what is left, however much input waits.
    Draining,
}

pub(super) struct Input {
    unread: Unread,
    pauses: u32,
    /// The nanoseconds spent in `ReadingAhead` and `Stopped`. While in one of those, the time of
    /// its beginning is subtracted, so that adding the current time gives the total.
    time_paused: u64,
    pub(super) supply: Supply,
    pub(super) delivery: Delivery,
    pub(super) reader: Reader,
    flow: Flow,
}

impl Input {
    pub(super) fn new(reader: Reader) -> Self {
        Self {
            unread: Unread::default(),
            pauses: 0,
            time_paused: 0,
            supply: Supply::Open,
            delivery: Delivery::Drained,
            reader,
            flow: Flow::Unstarted,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, bytes: BytesMut) {
        self.delivery = Delivery::Due;
        self.unread.push(bytes);
    }

    #[inline]
    pub(super) fn pull(&mut self) -> Pull<BytesMut> {
        match self.unread.pop() {
            Some(bytes) => Pull::Message(bytes),
            None if self.supply == Supply::Eof => Pull::End,
            None => Pull::Pending,
        }
    }

    #[inline]
    pub(super) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    pub(super) fn discard(&mut self) {
        self.unread = Unread::default();
    }

    pub(super) fn end(&mut self, how: Supply) {
        self.supply = how;
        self.mark_due();
    }

    pub(super) fn mark_due(&mut self) {
        if self.delivery == Delivery::Drained {
            self.delivery = Delivery::Due;
        }
    }

    /// Whether no more input can reach the reader.
    pub(super) fn is_over(&self) -> bool {
        match self.delivery {
            Delivery::Ended => true,
            Delivery::Drained => self.supply > Supply::Eof,
            Delivery::Due => false,
        }
    }

    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    pub(super) fn add_pause(&mut self) {
        self.pauses += 1;
    }

    pub(super) fn remove_pause(&mut self) {
        self.pauses = self.pauses.saturating_sub(1);
    }

    /// Returns what to tell the selector, if that has changed. Unless it `may_stop`, it reads.
    ///
    /// Unless it is paused outright, it reads on until input has to wait. So holding the handler
    /// back while a large reply goes out costs no call to pause or resume, if the peer awaits that.
    #[inline]
    pub(super) fn adjust_flow(&mut self, may_stop: bool, now: impl Fn() -> Time) -> Option<bool> {
        let wanted = if !may_stop || !self.is_paused() && self.unread.is_empty() {
            Flow::Listening
        } else if !self.is_paused() && self.has_room_ahead() {
            Flow::ReadingAhead
        } else {
            Flow::Stopped
        };
        if wanted == self.flow {
            return None;
        }
        let wanted = match self.flow {
            Flow::DrainDue | Flow::Draining => Flow::Draining,
            _ => wanted,
        };
        let was_reading = self.flow.is_reading();
        self.set_flow(wanted, now);
        let has_changed = wanted.is_reading() != was_reading;
        (has_changed && self.supply == Supply::Open).then_some(wanted.is_reading())
    }

    fn has_room_ahead(&self) -> bool {
        self.reader == Reader::Stream && !self.is_past_read_ahead()
    }

    pub(super) fn is_past_read_ahead(&self) -> bool {
        self.unread.cost() > READ_AHEAD
    }

    /// Whether `adjust_flow` has anything to do for a reader that has just taken input.
    #[inline]
    pub(super) fn should_resume(&self) -> bool {
        match self.flow {
            Flow::Listening | Flow::Unstarted | Flow::DrainDue | Flow::Draining => false,
            Flow::ReadingAhead => self.unread.is_empty(),
            Flow::Stopped => self.unread.is_empty() || self.has_room_ahead(),
        }
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.flow == Flow::Stopped && self.supply == Supply::Open
    }

    pub(super) fn drain(&mut self, now: Time) {
        if self.is_stopped() {
            self.set_flow(Flow::DrainDue, || now);
        }
    }

    /// The source has been attached to another selector.
    pub(super) fn restart(&mut self, now: Time) {
        self.set_flow(Flow::Unstarted, || now);
    }

    #[inline(never)]
    fn set_flow(&mut self, flow: Flow, now: impl Fn() -> Time) {
        match (self.flow.is_paused(), flow.is_paused()) {
            (false, true) => self.time_paused = self.time_paused.wrapping_sub(now().0),
            (true, false) => self.time_paused = self.time_paused.wrapping_add(now().0),
            _ => {}
        }
        self.flow = flow;
    }

    pub(super) fn is_listening(&self) -> bool {
        !self.flow.is_paused()
    }

    #[inline]
    pub(super) fn time_paused(&self, now: Time) -> Duration {
        let running = if self.flow.is_paused() { now.0 } else { 0 };
        Duration::from_nanos(self.time_paused.wrapping_add(running))
    }
}

impl Flow {
    fn is_reading(self) -> bool {
        matches!(self, Self::Listening | Self::ReadingAhead | Self::Draining)
    }

    fn is_paused(self) -> bool {
        matches!(self, Self::ReadingAhead | Self::Stopped)
    }
}
