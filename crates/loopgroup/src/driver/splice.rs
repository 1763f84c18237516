//! Sends bytes that another connection has received into a pipe.

use std::io::{self, ErrorKind};
use std::time::Duration;

use loopgroup_core::{Capability, Interest, Op, Piped, Sent};

use super::endpoint::Endpoint;
use super::wire::{Wire, check_short_send};
use crate::connection::OutputPhase;
use crate::event_loop::{Alarm, Reactor, TimerJob};

/// Spare pipes are closed after this long, so a loop whose relays are idle holds none.
const SPARE_PIPE_LIFE: Duration = Duration::from_millis(50);

struct CloseSparePipes;

impl TimerJob for CloseSparePipes {
    fn fire(self: Box<Self>, reactor: &Reactor) {
        reactor.pool.keep_spare_pipes(false);
    }
}

impl Endpoint {
    pub(crate) fn supports_splice(&self) -> bool {
        matches!(self.wire(), Some(Wire::Socket(_))) && self.reactor.supports(Capability::Splice)
    }

    /// Lets the selector put this connection's input into pipes. Returns whether it will.
    pub(crate) fn splice_input(&self) -> bool {
        self.supports_splice() && self.reactor.submit(self.token, Op::Splice(true)).is_ok()
    }

    /// Writes `piped`, which the connection must be able to [take](crate::connection::Connection::can_splice).
    pub(crate) fn splice(&self, piped: Piped) {
        let reactor = &self.reactor;
        if !reactor.pool.keep_spare_pipes(true) {
            let alarm = Alarm::Job(Box::new(CloseSparePipes));
            reactor.set_timer(reactor.now().after(SPARE_PIPE_LIFE), alarm);
        }
        reactor.stats().bytes_queued.add(piped.len());
        self.connection().begin_splice(piped.len());
        self.drain(piped);
        self.request_run();
    }

    /// The socket may have room again, or the output may have failed.
    pub(super) fn resume_splice(&self) {
        if let Some(piped) = self.peek_agenda(|it| it.piped.take()).flatten() {
            self.drain(piped);
        }
    }

    fn drain(&self, mut piped: Piped) {
        let has_failed = self.connection().output_phase() == OutputPhase::Failed;
        let Some(Wire::Socket(socket)) = self.wire().filter(|_| !has_failed) else {
            return self.abandon_splice(piped.len());
        };
        let reactor = &self.reactor;
        while !piped.is_empty() {
            match piped.send_to(&socket) {
                Ok(0) => return self.fail_splice(piped.len(), ErrorKind::WriteZero.into()),
                Ok(count) => {
                    reactor.stats().bytes_queued.subtract(count);
                    reactor.stats().bytes_sent.add(count);
                    self.connection().on_spliced(count, || reactor.now());
                    if !piped.is_empty()
                        && let Err(error) = check_short_send(&socket)
                    {
                        return self.fail_splice(piped.len(), error);
                    }
                }
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted => {}
                    ErrorKind::WouldBlock if !piped.has_last_pipe() => {
                        return self.await_room(piped);
                    }
                    ErrorKind::WouldBlock | ErrorKind::Unsupported => break,
                    _ => return self.fail_splice(piped.len(), error),
                },
            }
        }
        // What is left goes to the front of the queue, as after a short send.
        let (len, mut rest) = (piped.len(), reactor.pool.batch());
        match piped.into_bytes() {
            Ok(bytes) => rest.push(bytes),
            Err(error) => return self.fail_splice(len, error),
        }
        self.on_sent(Sent::new(rest, Ok(0)));
    }

    fn await_room(&self, piped: Piped) {
        if let Err(refused) = self.reactor.submit(self.token, Op::Arm(Interest::Write)) {
            self.connection().abort(io::Error::from(refused).into());
            return self.abandon_splice(piped.len());
        }
        self.with_agenda(|agenda| agenda.piped = Some(piped));
        if !self.connection().is_stalled() {
            self.begin_write_timeout();
        }
    }

    fn fail_splice(&self, left: usize, error: io::Error) {
        self.connection().on_send_failed(error);
        self.abandon_splice(left);
    }

    fn abandon_splice(&self, left: usize) {
        self.reactor.stats().bytes_queued.subtract(left);
        self.connection().abandon_splice(left);
        self.note_new_deadline();
    }
}
