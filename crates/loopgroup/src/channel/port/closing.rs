//! The ways in which a connection ends.
//!
//! A close sends what is queued, ends the output, and discards input until the peer ends too.
//! An abort skips all that. Both then detach, and the socket is closed when the selector has let go.

use std::io;
use std::net::Shutdown;

use loopgroup_core::Op;

use super::input::{Delivery, Input};
use super::{Output, Port};
use crate::channel::reason::CloseReason;
use crate::channel::wire::Wire;
use crate::sync::mailbox::Intake;
use crate::time::clock::Time;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Life {
    Open,
    /// The handler hears no more, until `on_inactive`.
    Closing,
    Detaching,
    /// Detaching, to go on at another loop.
    Moving,
    /// The selector holds nothing, and the token is free to go.
    Detached,
    /// The selector would not let go. The token stays taken, so that no other connection meets it.
    Stranded,
    Gone,
}

impl Port {
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.life.get() == Life::Open
    }

    #[inline]
    pub(crate) fn is_attached(&self) -> bool {
        self.life.get() < Life::Detaching
    }

    pub(crate) fn reason(&self) -> Option<CloseReason> {
        let reason = self.reason.take();
        self.reason.set(reason.clone());
        reason
    }

    /// The first failure stays, and replaces a clean reason.
    pub(crate) fn note_reason(&self, new: CloseReason) {
        let earlier = self.reason.take();
        let kept = earlier.filter(|earlier| !earlier.is_clean() || new.is_clean());
        self.reason.set(kept.or(Some(new)));
    }

    pub(crate) fn shutdown_output(&self) {
        self.output.set(self.output.get().max(Output::Sealing));
    }

    /// The stages have said their last.
    pub(crate) fn seal_output(&self) {
        self.output.set(self.output.get().max(Output::Draining));
    }

    pub(crate) fn close(&self) {
        self.close_for(if self.delivery.get() == Delivery::Ended {
            CloseReason::PeerClosed
        } else if self.reactor.shared.settings.lifecycle.has_begun() {
            CloseReason::Shutdown
        } else {
            CloseReason::Closed
        });
    }

    pub(crate) fn close_for(&self, reason: CloseReason) {
        self.note_reason(reason);
        self.life.set(self.life.get().max(Life::Closing));
        self.shutdown_output();
    }

    #[cold]
    pub(crate) fn abort(&self, reason: CloseReason) {
        if self.is_attached() {
            self.cut(reason);
            self.detach();
        }
    }

    pub(super) fn cut(&self, reason: CloseReason) {
        self.note_reason(reason);
        self.with_wire(Wire::reset_on_close);
        self.drop_output();
    }

    fn detach(&self) {
        self.life.set(Life::Detaching);
        self.clear_deadline();
        if let Err(refused) = self.reactor.submit(self.token, Op::Detach) {
            self.note_reason(refused.into_parts().1.into());
            self.with_wire(|wire| wire.shutdown(Shutdown::Both));
            self.life.set(Life::Stranded);
            self.stir();
        }
    }

    pub(crate) fn on_detached(&self) {
        if self.life.get() < Life::Detached {
            self.life.set(Life::Detached);
        }
    }

    /// The selector is gone. A port that only lingers has lost nothing, and sends no reset.
    pub(crate) fn on_loop_end(&self) {
        let is_lingering = !self.is_open() && self.output() == Output::Shut;
        if self.is_moving() || self.is_attached() && !is_lingering {
            self.cut(CloseReason::Aborted);
        }
        self.on_detached();
    }

    pub(super) fn advance_close(&self) {
        if self.input.get() == Input::Failed && self.is_open() && self.input_is_over() {
            return self.abort(CloseReason::Aborted);
        }
        if self.output.get() == Output::Draining && self.queued.get() == 0 {
            self.shut_output();
        }
        if self.output.get() < Output::Shut || !self.is_attached() {
            return;
        }
        if self.output.get() == Output::Failed {
            self.refuse_mail(Intake::Requests);
        }
        if self.is_open() && self.delivery.get() == Delivery::Ended && self.pauses.get() == 0 {
            self.close();
        }
        if self.is_open() {
            return;
        }
        self.inbox.set(None);
        if self.input.get() != Input::Open || self.output.get() == Output::Failed {
            self.detach();
        } else if self.extras().linger_end.get().is_none() {
            let end = self.reactor.now().after(self.options.linger_limit);
            self.extras().linger_end.set(Some(end));
            self.prolong_linger();
        }
    }

    fn shut_output(&self) {
        self.output.set(Output::Shut);
        // Otherwise the close that follows at once ends the output.
        if self.is_open() || self.input.get() == Input::Open {
            // If it fails, the peer has reset the connection, which the next read will tell.
            self.with_wire(|wire| wire.shutdown(Shutdown::Write));
        }
    }

    pub(super) fn prolong_linger(&self) {
        let end = self.extras.get().and_then(|extras| extras.linger_end.get());
        if let Some(end) = end.filter(|_| self.life.get() == Life::Closing) {
            self.set_deadline(end.min(self.reactor.now().after(self.options.linger_silence)));
        }
    }

    pub(super) fn on_deadline(&self) {
        self.deadline.set(None);
        if !self.is_attached() {
            return;
        }
        if self.output.get() >= Output::Shut {
            return self.detach();
        }
        let timeout = self.options.write_timeout;
        let message = format!("the peer has taken no bytes for {timeout:?}");
        self.abort(io::Error::new(io::ErrorKind::TimedOut, message).into());
    }

    /// Once the selector has let go: closes the socket and returns why, the first time only.
    #[inline]
    pub(crate) fn try_finish(&self) -> Option<CloseReason> {
        matches!(self.life.get(), Life::Detached | Life::Stranded).then(|| self.finish())
    }

    #[inline(never)]
    fn finish(&self) -> CloseReason {
        if self.life.replace(Life::Gone) == Life::Detached {
            self.reactor.unregister(self.token);
        }
        if self.output.get() < Output::Shut {
            self.drop_output();
        }
        drop(self.take_wire());
        self.inbox.set(None);
        self.clear_deadline();
        self.reactor.stats().connections.subtract(1);
        if let Some(extras) = self.extras.get() {
            extras.permit.set(None);
            self.set_stage_deadline(Time::NEVER);
            self.drop_callbacks();
            self.reactor.dispose(extras.signals.take());
            self.refuse_mail(Intake::Nothing);
            self.answer_waiters();
            self.refuse_moves();
        }
        self.reason().unwrap_or(CloseReason::Aborted)
    }
}
