//! Carries out what the state machine asks for.

use std::io;
use std::net::Shutdown;
use std::rc::Rc;
use std::sync::Arc;

use loopgroup_core::{Batch, Op, Refused, Sent};

use super::endpoint::Endpoint;
use super::wire::{ResetSign, Wire};
use crate::connection::{Action, CloseReason, Phase};
use crate::event_loop::{Alarm, Reactor};
use crate::sync::gate::Posted;
use crate::telemetry::activity::Activity;
use crate::time::clock::Time;

/// The tag of the alarm of a connection's own timer.
pub(super) const TIMER: u32 = 0;
/// The tag of the alarm by which a group sheds a connection.
pub(super) const SHED: u32 = 1;

impl Endpoint {
    pub(super) fn attach(&self) {
        self.reactor.stats().connections.add(1);
        if let Some(Err(refused)) = self.wire().map(|it| it.attach(&self.reactor, self.token)) {
            let mut connection = self.connection();
            connection.abort(io::Error::from(refused).into());
            connection.on_detached();
            self.reactor.unregister(self.token);
        }
    }

    /// Acts on all that has been asked of the connection.
    #[inline(always)]
    pub(super) fn act(&self) {
        loop {
            let action = self.connection().next_action(|| self.reactor.now());
            match action {
                None => break,
                Some(Action::Send(batch)) => self.send(batch),
                Some(other) => self.act_seldom(other),
            }
        }
        self.publish();
        if self.peek_agenda(|_| ()).is_some() {
            self.answer_waiters();
        }
    }

    #[inline(always)]
    fn send(&self, batch: Batch) {
        // Nearly every send ends at once, and so needs no timer.
        if !self.connection().is_stalled() {
            self.send_ticket
                .set(Some(self.reactor.sends.begin(self.token)));
        }
        if let Err(refused) = self.reactor.submit(self.token, Op::Send(batch)) {
            self.on_refused(refused);
        }
    }

    #[inline(never)]
    fn act_seldom(&self, action: Action) {
        match action {
            Action::Send(batch) => self.send(batch),
            Action::Read(should_read) => {
                let submitted = self.reactor.submit(self.token, Op::Read(should_read));
                submitted.unwrap_or_else(|refused| self.on_refused(refused));
            }
            // If it fails, the peer has reset the connection, which the next read will tell.
            Action::ShutdownWrite => _ = self.wire().map(|it| it.shutdown(Shutdown::Write)),
            Action::Discard(mut batch) => {
                self.reactor.stats().bytes_queued.subtract(batch.len());
                self.advance(&mut batch, usize::MAX);
            }
            Action::SetTimer => self.note_new_deadline(),
            Action::Detach => {
                if let Err(refused) = self.reactor.submit(self.token, Op::Detach) {
                    // The token stays taken, so that no other connection meets this one's events.
                    self.wire().map(|wire| wire.shutdown(Shutdown::Both));
                    self.connection().on_selector_failed(refused.into());
                }
            }
        }
    }

    /// A refusal fails the connection, since no sound selector refuses what is asked here.
    #[cold]
    fn on_refused(&self, refused: Refused) {
        let (op, error) = refused.into_parts();
        self.connection().abort(error.into());
        if let Op::Send(batch) = op {
            self.on_sent(Sent::new(batch, Ok(0)));
        }
    }

    #[inline(always)]
    pub(super) fn on_sent(&self, sent: Sent) {
        let (reactor, (mut batch, result)) = (&self.reactor, sent.into_parts());
        if let Some(ticket) = self.send_ticket.take() {
            reactor.sends.end(ticket);
        } else {
            // The send was overdue. Its end may stop the write timeout, and the timer with it.
            self.note_new_deadline();
        }
        let count = match result {
            Ok(count) => count.min(batch.len()),
            Err(error) => {
                self.connection().on_send_failed(error);
                0
            }
        };
        reactor.stats().bytes_queued.subtract(count);
        reactor.stats().bytes_sent.add(count);
        self.advance(&mut batch, count);
        let spare = self.connection().on_sent(count, batch, || reactor.now());
        spare.into_iter().for_each(|it| reactor.pool.give_batch(it));
    }

    /// Drops the first `count` bytes of `batch`. A chunk's owner may panic as it is dropped.
    #[inline(always)]
    fn advance(&self, batch: &mut Batch, count: usize) {
        let advance = || batch.advance(count, &self.reactor.pool);
        let _ = self
            .reactor
            .contain(|| Activity::other("a chunk's destructor"), advance);
    }

    /// Ends the promises that can be ended, and drops an agenda that is empty then.
    #[inline(never)]
    pub(super) fn answer_waiters(&self) {
        self.place_flushes();
        let next = || self.peek_agenda(|agenda| agenda.next_answer(&self.connection()));
        while let Some((completer, result)) = next().flatten() {
            completer.finish(result.map_err(Into::into));
        }
        self.agenda
            .set(self.agenda.take().filter(|it| !it.is_empty()));
    }

    /// A timer that is set for an earlier time stays, and is set again when it fires. So a
    /// deadline that keeps moving away moves no timer.
    pub(super) fn set_timer(&self, deadline: Time) {
        let set_for = self
            .timer
            .get()
            .and_then(|key| self.reactor.timer_deadline(key));
        if deadline != Time::NEVER && set_for.is_some_and(|set_for| set_for <= deadline) {
            return;
        }
        if let Some(key) = self.timer.take() {
            self.reactor.cancel_timer(key);
        }
        if deadline != Time::NEVER {
            let alarm = Alarm::Source(self.token, TIMER);
            self.timer
                .set(Some(self.reactor.set_timer(deadline, alarm)));
        }
    }

    /// A send, or a stage that holds bytes back, has to wait for the peer.
    pub(crate) fn begin_write_timeout(&self) {
        let (now, unacknowledged) = (self.reactor.now(), self.unacknowledged());
        self.connection().on_send_overdue(now, unacknowledged);
        self.note_new_deadline();
    }

    pub(super) fn on_timer(&self, now: Time) {
        self.timer.set(None);
        self.note_new_deadline();
        if self.connection().deadline() <= now {
            // Only TCP loses what the peer has yet to take when the socket is closed.
            let matters = self.peer_ip().is_some() || self.connection().phase() != Phase::Lingering;
            let unacknowledged = matters.then(|| self.unacknowledged()).flatten();
            self.connection().on_timer(now, unacknowledged);
        }
    }

    pub(super) fn on_receive_failed(&self, error: io::Error) {
        let is_open = self.connection().is_open();
        let unacknowledged = (!is_open).then(|| self.unacknowledged()).flatten();
        self.connection().on_receive_failed(error, unacknowledged);
    }

    pub(crate) fn reset_sign(&self) -> ResetSign {
        match self.wire() {
            Some(Wire::Memory(_)) => ResetSign::Event,
            // A Unix socket has no reset, and Windows names a dead socket's peer as before.
            Some(_) if self.peer_ip().is_some() && cfg!(unix) => ResetSign::Query,
            _ => ResetSign::None,
        }
    }

    /// Has the last input received if the peer has reset the connection, which then ends.
    pub(crate) fn drain_if_reset(&self) {
        if self.wire().is_some_and(|wire| wire.is_disconnected()) {
            self.connection().on_peer_gone(self.reactor.now());
            self.request_run();
        }
    }

    /// Tells the group's limit, if there is one, that `bytes` wait for a slow peer. The connections
    /// with the most are shed if that is too much.
    pub(super) fn report_backlog(&self, bytes: usize) {
        let shared = &self.reactor.shared;
        let Some(backlogs) = &shared.settings.backlogs else {
            return;
        };
        for (home, token) in backlogs.set(Arc::downgrade(shared), shared.index, self.token, bytes) {
            let alarm =
                move |it: &Rc<Reactor>| _ = it.set_timer(Time(0), Alarm::Source(token, SHED));
            home.upgrade()
                .iter()
                .for_each(|it| it.post(Posted::CONTROL, alarm));
        }
    }

    /// Follows the selector's letting go: closes the socket, and returns why.
    pub(super) fn close_socket(&self) -> CloseReason {
        let (reason, is_reset) = self.connection().finish();
        let wire = self.with_wire(|packed| packed.take_wire());
        wire.filter(|_| is_reset)
            .iter()
            .for_each(|it| it.reset_on_close());
        self.resume_splice();
        self.discard_files();
        self.act();
        self.leave_loop();
        self.reactor.dispose(self.permit.take());
        reason
    }

    /// Takes the connection out of its loop's timers and counters.
    pub(super) fn leave_loop(&self) {
        self.set_timer(Time::NEVER);
        self.report_backlog(0);
        if let Some(ticket) = self.send_ticket.take() {
            self.reactor.sends.end(ticket);
        }
        let stats = self.reactor.stats();
        stats.connections.subtract(1);
        stats.bytes_queued.subtract(self.connection().queued());
    }
}
