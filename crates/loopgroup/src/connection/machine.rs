//! Joins the input, the output and the close of one connection, and takes its consumer's commands.

use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::{Batch, BytesMut, Chunk};

use super::close::{Close, OnFailure, Phase};
use super::input::{Delivery, Input, Pull, Reader, Supply};
use super::limits::Limits;
use super::output::{Cause, Output, OutputPhase};
use super::reason::CloseReason;
use super::stall::Stall;
use crate::sync::pressure::Pressure;
use crate::time::clock::Time;

pub(crate) struct Connection {
    pub(super) limits: Arc<Limits>,
    pub(super) input: Input,
    pub(super) output: Output,
    pub(super) close: Close,
    pub(super) stall: Option<Box<Stall>>,
}

/// What can be asked.
impl Connection {
    pub(crate) fn new(limits: Arc<Limits>, reader: Reader, auto_pause: bool) -> Self {
        Self {
            limits,
            input: Input::new(reader),
            output: Output::new(auto_pause),
            close: Close::new(),
            stall: None,
        }
    }

    pub(crate) fn limits(&self) -> &Arc<Limits> {
        &self.limits
    }

    #[inline]
    pub(crate) fn phase(&self) -> Phase {
        self.close.phase
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.close.phase == Phase::Open
    }

    /// Whether it still sends and receives on this loop.
    #[inline]
    pub(crate) fn is_attached(&self) -> bool {
        self.close.phase < Phase::Leaving
    }

    /// Why it is ending, as far as that is known.
    pub(crate) fn reason(&self) -> Option<&CloseReason> {
        self.close.reason()
    }

    /// Why it has ended, once it is gone.
    pub(crate) fn final_reason(&self) -> Option<CloseReason> {
        let reason = || self.reason().cloned().unwrap_or(CloseReason::Aborted);
        (self.close.phase == Phase::Gone).then(reason)
    }

    #[inline]
    pub(crate) fn output_phase(&self) -> OutputPhase {
        self.output.phase
    }

    /// The bytes that were written and that the system has not taken.
    #[inline]
    pub(crate) fn unsent(&self) -> usize {
        self.output.unsent()
    }

    /// Those of the unsent bytes that stages hold back.
    #[inline]
    pub(crate) fn staged(&self) -> usize {
        self.output.staged()
    }

    /// The bytes in its queue and with the selector, even if they are to be discarded.
    pub(crate) fn queued(&self) -> usize {
        self.output.queued()
    }

    /// The bytes that the system has taken, in all.
    #[inline]
    pub(crate) fn sent(&self) -> u64 {
        self.output.sent()
    }

    #[inline]
    pub(crate) fn pressure(&self) -> Pressure {
        self.output.pressure()
    }

    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        self.output.phase == OutputPhase::Open && self.pressure() == Pressure::Low
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.unsent() >= self.limits.marks.cap
    }

    #[inline]
    pub(crate) fn has_writability_change(&self) -> bool {
        self.output.writability_change(&self.limits.marks).is_some()
    }

    /// Whether bytes have been waiting for the peer, so that the write timeout runs.
    #[inline]
    pub(crate) fn is_stalled(&self) -> bool {
        self.stall.is_some()
    }

    /// Whether the output is open, empty and writable, so that it has nothing to do or to tell.
    #[inline]
    pub(crate) fn is_output_at_rest(&self) -> bool {
        self.is_writable() && self.unsent() == 0
    }

    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.input.is_paused() || self.output.pauses_input()
    }

    /// Whether the peer's bytes would be taken at once.
    pub(crate) fn is_listening(&self) -> bool {
        self.input.is_listening()
    }

    /// Whether the selector has been told to leave input in the socket, a reset included.
    #[inline]
    pub(crate) fn has_stopped_receiving(&self) -> bool {
        self.input.is_stopped() && self.is_open()
    }

    /// For how long, in all, it has not been listening to its peer.
    #[inline]
    pub(crate) fn time_paused(&self, now: Time) -> Duration {
        self.input.time_paused(now)
    }

    #[inline]
    pub(crate) fn has_unread(&self) -> bool {
        self.input.has_unread()
    }

    /// Whether the peer has ended its output, even if input is still unread.
    pub(crate) fn has_eof(&self) -> bool {
        self.input.supply == Supply::Eof
    }

    /// Whether no more input can reach the stages.
    pub(crate) fn is_input_over(&self) -> bool {
        self.input.is_over()
    }

    /// Whether the reader has taken enough that reading can resume.
    #[inline]
    pub(crate) fn should_resume(&self) -> bool {
        self.input.should_resume()
    }

    /// Whether the consumer should [`pull`](Self::pull) now.
    #[inline]
    pub(crate) fn should_deliver(&self) -> bool {
        self.input.delivery == Delivery::Due
            && match self.is_open() {
                true => !self.is_paused(),
                false => self.input.reader == Reader::Stream || self.takes_input(),
            }
    }

    /// A closing connection still feeds a stage that needs input to send its last bytes, as a TLS
    /// handshake does.
    #[inline]
    pub(super) fn takes_input(&self) -> bool {
        self.input.delivery != Delivery::Ended
            && (matches!(self.close.phase, Phase::Open | Phase::Moving)
                || self.output.phase == OutputPhase::Sealing && self.staged() > 0)
    }

    /// When to call [`on_timer`](Self::on_timer). It moves later without an action to say so.
    pub(crate) fn deadline(&self) -> Time {
        if !self.is_attached() {
            return Time::NEVER;
        }
        let timeout = self.limits.write_timeout;
        let stall = self.stall.as_ref().map(|stall| stall.deadline(timeout));
        self.close.deadline().min(stall.unwrap_or(Time::NEVER))
    }
}

/// The consumer's commands.
impl Connection {
    #[inline]
    pub(crate) fn pull(&mut self) -> Pull<BytesMut> {
        self.input.pull()
    }

    /// Neither the connection nor a stage has anything for the reader.
    #[inline]
    pub(crate) fn mark_drained(&mut self) {
        self.input.delivery = Delivery::Drained;
    }

    /// A stage may have something new for the reader.
    pub(crate) fn mark_due(&mut self) {
        self.input.mark_due();
    }

    /// The reader has been told of the end, or wants no more.
    pub(crate) fn mark_ended(&mut self) {
        self.input.delivery = Delivery::Ended;
        self.input.discard();
    }

    /// Like `mark_ended`, and no later reader takes this for the peer's end.
    pub(crate) fn fail_input(&mut self) {
        self.input.end(Supply::Failed);
        self.mark_ended();
    }

    /// Other stages or another handler take over, which have yet to hear of everything.
    pub(crate) fn restart_delivery(&mut self) {
        self.input.delivery = Delivery::Due;
        self.output.retell_pressure();
    }

    pub(crate) fn add_pause(&mut self) {
        self.input.add_pause();
    }

    pub(crate) fn remove_pause(&mut self) {
        self.input.remove_pause();
    }

    /// Queues `chunk`, or hands it back if there is nothing in it or the output is past taking it.
    #[inline]
    pub(crate) fn push(
        &mut self,
        chunk: Chunk,
        cause: Cause,
        new_batch: impl FnOnce() -> Batch,
    ) -> Result<(), Chunk> {
        if chunk.is_empty() || self.output.phase > OutputPhase::Sealing {
            return Err(chunk);
        }
        self.output.push(chunk, cause, new_batch);
        Ok(())
    }

    /// Follows pushes, with the bytes that the stages now hold back.
    #[inline]
    pub(crate) fn end_write(&mut self, staged: usize, cause: Cause) {
        self.output.end_write(staged, cause, &self.limits.marks);
    }

    /// Messages on their way from other threads have passed the high mark.
    pub(crate) fn raise_pressure(&mut self) {
        self.output.raise_pressure();
    }

    /// The change in writability that the consumer is to hear of next.
    #[inline]
    pub(crate) fn take_writability_change(&mut self) -> Option<bool> {
        self.output.take_writability_change(&self.limits.marks)
    }

    pub(crate) fn shutdown_output(&mut self) {
        self.output.phase = self.output.phase.max(OutputPhase::Sealing);
    }

    /// The stages have written their last bytes.
    pub(crate) fn seal_output(&mut self) {
        self.output.phase = self.output.phase.max(OutputPhase::Draining);
        self.end_write(0, Cause::Other);
    }

    /// A clean `reason` gives way to `PeerClosed` if the reader has seen the peer's end.
    pub(crate) fn close(&mut self, reason: CloseReason) {
        if self.close.on_failure == OnFailure::Reset && !reason.is_clean() {
            return self.abort(reason);
        }
        let follows_peer = reason.is_clean() && self.input.delivery == Delivery::Ended;
        self.close.note_reason(match follows_peer {
            true => CloseReason::PeerClosed,
            false => reason,
        });
        self.close.phase = self.close.phase.max(Phase::Closing);
        self.shutdown_output();
    }

    /// From now on a close for an error is an abort.
    pub(crate) fn reset_on_failure(&mut self) {
        self.close.on_failure = OnFailure::Reset;
    }

    #[cold]
    pub(crate) fn abort(&mut self, reason: CloseReason) {
        if self.is_attached() {
            self.reset(reason);
            self.close.phase = Phase::Leaving;
        }
    }

    pub(super) fn reset(&mut self, reason: CloseReason) {
        self.close.note_reset(reason);
        self.fail_output();
    }

    pub(super) fn fail_output(&mut self) {
        self.output.fail(&self.limits.marks);
        self.stall = None;
    }

    /// The selector has been told to let go, so that another loop's can take over.
    pub(crate) fn begin_move(&mut self) {
        self.close.phase = Phase::Moving;
    }

    pub(crate) fn end_move(&mut self, now: Time) {
        self.close.phase = Phase::Open;
        self.input.restart(now);
    }
}
