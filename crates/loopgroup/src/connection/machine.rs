//! Joins the input, the output and the close of one connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::{Batch, BytesMut, Chunk};

use super::close::{Close, Phase};
use super::input::{Delivery, Input, Pull, Reader, Supply};
use super::limits::Limits;
use super::output::{Cause, Output, OutputPhase};
use super::reason::CloseReason;
use super::stall::Stall;
use crate::sync::pressure::Pressure;
use crate::time::clock::Time;

/// TCP counts the end of the output as one more byte to acknowledge.
const FIN: usize = 1;
/// How soon, at the earliest, a lingering connection looks again whether its bytes have arrived.
const LINGER_RECHECK: Duration = Duration::from_millis(10);

/// What the connection needs done.
#[derive(Debug)]
pub(crate) enum Action {
    Send(Batch),
    /// Resume or pause receiving.
    Read(bool),
    /// Tell the peer that no more bytes come.
    ShutdownWrite,
    /// These bytes will never be sent.
    Discard(Batch),
    /// The [`deadline`](Connection::deadline) has come nearer.
    SetTimer,
    Detach,
}

pub(crate) struct Connection {
    limits: Arc<Limits>,
    input: Input,
    output: Output,
    close: Close,
    stall: Option<Box<Stall>>,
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
    fn takes_input(&self) -> bool {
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
        let follows_peer = reason.is_clean() && self.input.delivery == Delivery::Ended;
        self.close.note_reason(match follows_peer {
            true => CloseReason::PeerClosed,
            false => reason,
        });
        self.close.phase = self.close.phase.max(Phase::Closing);
        self.shutdown_output();
    }

    #[cold]
    pub(crate) fn abort(&mut self, reason: CloseReason) {
        if self.is_attached() {
            self.reset(reason);
            self.close.phase = Phase::Leaving;
        }
    }

    fn reset(&mut self, reason: CloseReason) {
        self.close.note_reset(reason);
        self.fail_output();
    }

    fn fail_output(&mut self) {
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

/// Events. `unacknowledged` is always the count of bytes that the system has taken and the peer
/// has not, if the system can tell.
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

    pub(crate) fn on_receive_failed(&mut self, error: io::Error) {
        // A closing connection cares only for its output, whose sends tell how it fares.
        let is_closing = !matches!(self.close.phase, Phase::Open | Phase::Moving);
        if !is_closing || self.output.phase == OutputPhase::Sealing {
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
        let reason = self.reason().cloned().unwrap_or(CloseReason::Aborted);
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

/// Actions.
impl Connection {
    #[inline(always)]
    pub(crate) fn next_action(&mut self, now: impl Fn() -> Time) -> Option<Action> {
        if self.output.phase != OutputPhase::Open
            || self.input.supply == Supply::Failed
            || !self.is_open()
        {
            return self.next_closing_action(&now);
        }
        match self.output.begin_send() {
            Some(batch) => Some(Action::Send(batch)),
            None => self.input.adjust_flow(true, now).map(Action::Read),
        }
    }

    #[inline(never)]
    fn next_closing_action(&mut self, now: &dyn Fn() -> Time) -> Option<Action> {
        // A handler first gets what came before the failure. A stream can read that later.
        let has_had_all = self.input.reader == Reader::Stream || self.input.is_over();
        if self.input.supply == Supply::Failed && self.is_open() && has_had_all {
            self.abort(CloseReason::Aborted);
        }
        if let Some(batch) = self.output.take_discarded() {
            return Some(Action::Discard(batch));
        }
        if self.is_attached() {
            if let Some(batch) = self.output.begin_send() {
                return Some(Action::Send(batch));
            } else if let Some(action) = self.advance_close(now) {
                return Some(action);
            }
        }
        if self.close.phase == Phase::Leaving {
            self.close.phase = Phase::Detaching;
            return Some(Action::Detach);
        }
        // A closing connection reads on, to see the peer's end, unless the input would pile up.
        let may_stop = self.is_open() || self.takes_input() && self.input.is_past_read_ahead();
        let flow = self
            .is_attached()
            .then(|| self.input.adjust_flow(may_stop, now));
        flow.flatten().map(Action::Read)
    }

    fn advance_close(&mut self, now: &dyn Fn() -> Time) -> Option<Action> {
        if self.output.phase == OutputPhase::Draining && self.output.queued() == 0 {
            self.output.phase = OutputPhase::Shut;
            // Otherwise the socket is closed at once, which ends the output too.
            if self.is_open() || self.input.supply == Supply::Open {
                return Some(Action::ShutdownWrite);
            }
        }
        if self.output.phase < OutputPhase::Shut {
            return None;
        }
        if self.is_open() && self.input.delivery == Delivery::Ended && !self.input.is_paused() {
            self.close(CloseReason::PeerClosed);
        }
        let has_failed = self.output.phase == OutputPhase::Failed;
        if self.is_open() {
            // What the peer sent before a failure may still be in the socket, so reading goes on.
            let is_limited = has_failed && self.close.limit_reading(now, &self.limits);
            return is_limited.then_some(Action::SetTimer);
        }
        self.discard_handlers_input();
        if has_failed || self.input.supply != Supply::Open {
            self.close.phase = Phase::Leaving;
        } else if self.close.phase == Phase::Closing {
            self.close.begin_lingering(now(), &self.limits);
            return Some(Action::SetTimer);
        }
        None
    }

    fn discard_handlers_input(&mut self) {
        if self.input.reader == Reader::Handler {
            self.input.discard();
        }
    }
}
