//! Decides what a connection's driver must do next.

use loopgroup_core::Batch;

use super::close::Phase;
use super::input::{Delivery, Reader, Supply};
use super::machine::Connection;
use super::output::OutputPhase;
use super::reason::CloseReason;
use crate::time::clock::Time;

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

    pub(super) fn discard_handlers_input(&mut self) {
        if self.input.reader == Reader::Handler {
            self.input.discard();
        }
    }
}
