//! What happens to a connection: in its socket, its selector and its timer.
//!
//! `unacknowledged` is always the count of bytes that the system has taken and the peer has not, if
//! the system can tell.

use std::io;
use std::time::Duration;

use loopgroup_core::{Batch, BytesMut};

use super::close::Phase;
use super::input::Supply;
use super::limits::Limits;
use super::machine::Connection;
use super::output::OutputPhase;
use super::reason::CloseReason;
use super::stall::Stall;
use crate::time::clock::Time;

/// TCP counts the end of the output as one more byte to acknowledge.
const FIN: usize = 1;
/// A peer may have one segment, of at most this size, and not have acknowledged it yet.
const MAX_DELAYED_ACK: usize = 64 * 1024;
/// How soon, at the earliest, a lingering connection looks again whether its bytes have arrived.
const LINGER_RECHECK: Duration = Duration::from_millis(10);

impl Connection {
    /// Hands `bytes` back if nobody will read them.
    #[inline]
    pub(crate) fn on_received(
        &mut self,
        bytes: BytesMut,
        now: impl Fn() -> Time,
    ) -> Result<(), BytesMut> {
        if self.takes_input() {
            self.input.push(bytes);
            return Ok(());
        }
        if self.close.phase == Phase::Lingering {
            self.close.prolong_lingering(now(), &self.limits);
        }
        Err(bytes)
    }

    pub(crate) fn on_eof(&mut self) {
        // A send that meets a reset takes the error, and leaves the next read a false end.
        let is_reset = |error: &io::Error| error.kind() != io::ErrorKind::BrokenPipe;
        let error = self.reason().and_then(CloseReason::error);
        let is_false = self.output.phase == OutputPhase::Failed && error.is_some_and(is_reset);
        self.input.end(if is_false {
            Supply::Failed
        } else if self.is_open() || self.takes_input() {
            Supply::Eof
        } else {
            Supply::EofAfterClose
        });
    }

    /// The socket is dead, and holds the last input. Receiving all that leads to the error.
    pub(crate) fn on_peer_gone(&mut self, now: Time) {
        self.input.drain(now);
    }

    pub(crate) fn on_receive_failed(&mut self, error: io::Error, unacknowledged: Option<usize>) {
        // A closing connection cares only for its output. While it still sends, a failed send
        // reports a loss. After that, only unacknowledged bytes do.
        let is_closing = !matches!(self.close.phase, Phase::Open | Phase::Moving);
        let lacks_bytes = unacknowledged.is_some_and(|count| count > MAX_DELAYED_ACK);
        if !is_closing || self.output.phase == OutputPhase::Sealing || lacks_bytes {
            self.close.note_reason(error.into());
        }
        self.input.end(Supply::Failed);
    }

    /// The system took `count` bytes and left `rest`. Returns a batch that is empty now, if any.
    #[inline]
    pub(crate) fn on_sent(
        &mut self,
        count: usize,
        rest: Batch,
        now: impl Fn() -> Time,
    ) -> Option<Batch> {
        let spare = self.output.end_send(count, rest, &self.limits.marks);
        if let Some(stall) = &mut self.stall {
            if self.output.queued() == 0 {
                self.stall = None;
            } else if count > 0 {
                stall.on_progress(now());
            }
        }
        spare
    }

    /// It comes before the [`on_sent`](Self::on_sent) that gives the batch back.
    pub(crate) fn on_send_failed(&mut self, error: io::Error) {
        if self.output.phase != OutputPhase::Failed {
            self.close.note_reason(error.into());
            self.fail_output();
        }
    }

    /// A send did not end at once, so the write timeout begins.
    pub(crate) fn on_send_overdue(&mut self, now: Time, unacknowledged: Option<usize>) {
        if self.output.phase != OutputPhase::Failed {
            self.begin_stall(now, unacknowledged);
        }
    }

    fn begin_stall(&mut self, now: Time, unacknowledged: Option<usize>) {
        let stall = Stall::new(now, self.acknowledged(unacknowledged));
        self.stall.get_or_insert_with(|| Box::new(stall));
    }

    /// It can be negative, since a Unix socket counts its own overhead as unacknowledged.
    fn acknowledged(&self, unacknowledged: Option<usize>) -> Option<i64> {
        unacknowledged.map(|count| self.sent() as i64 - count as i64)
    }

    /// The [`deadline`](Self::deadline) has passed.
    pub(crate) fn on_timer(&mut self, now: Time, unacknowledged: Option<usize>) {
        let Limits {
            write_timeout,
            linger_silence,
            linger_limit,
            ..
        } = *self.limits;
        let lingers = self.close.phase == Phase::Lingering;
        let lacks_bytes = unacknowledged.is_some_and(|count| count > FIN);
        if lingers && !lacks_bytes {
            // A peer that has the whole reply can make no more progress, and owes none.
            self.stall = None;
        }
        if self.is_attached() && self.close.deadline() <= now {
            // Once the socket is closed, a byte from the peer would destroy what it has yet to get.
            let may_linger = !linger_silence.min(linger_limit).is_zero();
            if lingers && may_linger && lacks_bytes {
                self.close.postpone(now, linger_silence.max(LINGER_RECHECK));
                self.begin_stall(now, unacknowledged);
            } else {
                self.close.phase = Phase::Leaving;
                self.stall = None;
            }
        }
        let acknowledged = self.acknowledged(unacknowledged);
        if let Some(stall) = &mut self.stall
            && stall.check(now, acknowledged, write_timeout)
        {
            let message = format!("the peer has taken no bytes for {write_timeout:?}");
            self.abort(io::Error::new(io::ErrorKind::TimedOut, message).into());
        }
    }

    pub(crate) fn on_detached(&mut self) {
        self.close.phase = self.close.phase.max(Phase::Detached);
    }

    /// The selector would not take the socket, or let go of it.
    pub(crate) fn on_selector_failed(&mut self, error: io::Error) {
        self.close.note_reason(error.into());
        self.on_detached();
    }

    /// The selector is gone. A connection that only lingers has lost nothing, and sends no reset.
    pub(crate) fn on_loop_end(&mut self) {
        if matches!(self.phase(), Phase::Open | Phase::Closing | Phase::Moving) {
            self.reset(CloseReason::Aborted);
        }
        self.on_detached();
    }

    /// Follows `Detached`. Returns the reason, and whether closing the socket should reset it.
    pub(crate) fn finish(&mut self) -> (CloseReason, bool) {
        self.close.phase = Phase::Gone;
        if self.output.phase < OutputPhase::Shut {
            self.reset(CloseReason::Aborted);
        }
        self.discard_handlers_input();
        let reason = self.final_reason().expect("it is gone");
        (reason, self.close.is_reset())
    }
}

/// A splice is a send that the driver makes by itself, from a pipe. It ends as any other does, by
/// [`on_sent`](Self::on_sent), or else is abandoned.
impl Connection {
    /// Whether bytes from a pipe would overtake none.
    pub(crate) fn can_splice(&self) -> bool {
        self.is_open() && self.output.phase == OutputPhase::Open && self.unsent() == 0
    }

    pub(crate) fn begin_splice(&mut self, len: usize) {
        debug_assert!(self.can_splice());
        self.output.begin_splice(len);
    }

    /// The system took `count` bytes, and the splice goes on.
    pub(crate) fn on_spliced(&mut self, count: usize, now: impl Fn() -> Time) {
        self.output.count_sent(count, &self.limits.marks);
        if let Some(stall) = &mut self.stall {
            stall.on_progress(now());
        }
    }

    /// Follows a failure of the output, with the count of bytes that were still in the pipe.
    pub(crate) fn abandon_splice(&mut self, count: usize) {
        debug_assert_eq!(self.output.phase, OutputPhase::Failed);
        self.output.abandon_splice(count);
    }
}

/// The driver keeps files itself. They count as staged bytes until they are sent or queued.
impl Connection {
    /// The system took `count` bytes straight from a file. Nothing may be queued.
    pub(crate) fn on_file_sent(&mut self, count: usize, now: impl Fn() -> Time) {
        self.output.count_sent_past_queue(count, &self.limits.marks);
        if let Some(stall) = &mut self.stall {
            stall.on_progress(now());
        }
    }

    /// Ends the write timeout unless queued bytes wait for the peer. Returns whether it did.
    pub(crate) fn end_stall_if_idle(&mut self) -> bool {
        self.output.queued() == 0 && self.stall.take().is_some()
    }
}
