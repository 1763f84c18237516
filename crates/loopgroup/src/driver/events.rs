//! Takes the loop's calls for a connection.

use std::io;
use std::rc::Rc;

use loopgroup_core::{Event, Piped, Received, Sent};

use super::actions::TIMER;
use super::agenda::Notice;
use super::consumer::{ConnectionDriver, Consumer};
use super::endpoint::Schedule;
use crate::connection::Phase;
use crate::event_loop::{Direction, Driver, Pass, SendTicket};

impl<C: Consumer> ConnectionDriver<C> {
    #[inline]
    fn on_received(&self, received: Received) -> Pass {
        let pass = match received.has_more() {
            true => Pass::Open,
            false => Pass::Complete,
        };
        let (reactor, bytes) = (&self.endpoint.reactor, received.into_bytes());
        reactor.stats().bytes_received.add(bytes.len());
        let taken = self
            .endpoint
            .connection()
            .on_received(bytes, || reactor.now());
        taken.unwrap_or_else(|unwanted| reactor.pool.give(unwanted));
        self.run(pass)
    }

    #[inline(never)]
    fn on_spliced(&self, piped: Piped) -> Pass {
        let (endpoint, len) = (&self.endpoint, piped.len());
        match self.consumer.pass_on(piped).map_err(Piped::into_bytes) {
            Ok(()) => endpoint.reactor.stats().bytes_received.add(len),
            Err(Ok(bytes)) => {
                return self.on_received(Received::new(bytes, false));
            }
            Err(Err(error)) => endpoint.connection().abort(error.into()),
        }
        self.run(Pass::Complete)
    }

    /// Whatever follows waits for the end of the turn, so that a fast peer cannot keep the loop.
    #[inline]
    fn on_sent(&self, sent: Sent) {
        let endpoint = &self.endpoint;
        endpoint.on_sent(sent);
        let is_at_rest = endpoint.connection().is_output_at_rest();
        let has_waiters = endpoint.peek_agenda(|it| it.has_waiters()) == Some(true);
        if is_at_rest && !has_waiters && !endpoint.has_new_deadline.get() {
            endpoint.publish();
            self.consumer.on_progress(endpoint);
        } else {
            endpoint.request_run();
        }
    }
}

impl<C: Consumer> Driver for ConnectionDriver<C> {
    fn on_event(self: Rc<Self>, event: Event) -> Pass {
        let endpoint = &self.endpoint;
        match event {
            Event::Received(received) => return self.on_received(received),
            Event::Sent(sent) => {
                self.on_sent(sent);
                return Pass::Complete;
            }
            Event::Detached if endpoint.connection().phase() == Phase::Moving => {
                self.depart();
                return Pass::Complete;
            }
            Event::Detached => {
                endpoint.connection().on_detached();
                self.run(Pass::Complete);
                // The close reason goes with the driver, and may hold a user's error.
                endpoint.reactor.clone().dispose(self);
                return Pass::Complete;
            }
            Event::Eof => endpoint.connection().on_eof(),
            Event::Failed(error) => endpoint.on_receive_failed(error),
            Event::Spliced(piped) => return self.on_spliced(piped),
            Event::Ready(_) => {
                endpoint.resume_splice();
                endpoint.resume_files();
            }
            _ => {}
        }
        self.run(Pass::Complete)
    }

    fn on_turn_end(self: Rc<Self>) {
        self.run(Pass::Complete);
    }

    fn flush(self: Rc<Self>) {
        if self.endpoint.schedule.get() == Schedule::AtTurnEnd {
            self.run(Pass::Complete);
        }
    }

    fn on_send_overdue(self: Rc<Self>, overdue: SendTicket) {
        let endpoint = &self.endpoint;
        if endpoint.send_ticket.get() == Some(overdue) {
            endpoint.send_ticket.set(None);
            endpoint.begin_write_timeout();
            endpoint.request_run();
        }
    }

    fn on_alarm(self: Rc<Self>, tag: u32) {
        let (endpoint, now) = (&self.endpoint, self.endpoint.reactor.now());
        if tag == TIMER {
            endpoint.on_timer(now);
            if self.consumer.deadline() <= now {
                endpoint.notify(Notice::Timer);
            }
        } else if endpoint.connection().is_stalled() {
            let why = "the group's write queues are at their limit, and this one was the longest";
            let error = io::Error::new(io::ErrorKind::QuotaExceeded, why);
            endpoint.connection().abort(error.into());
        }
        self.run(Pass::Complete);
    }

    fn direction(&self) -> Direction {
        self.endpoint.direction
    }

    fn on_shutdown(self: Rc<Self>) {
        self.note_shutdown();
        self.run(Pass::Complete);
    }

    fn on_loop_end(self: Rc<Self>) {
        self.endpoint.connection().on_loop_end();
        self.run(Pass::Complete);
    }
}
