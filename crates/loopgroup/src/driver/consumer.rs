//! Runs a connection's consumer, and then acts on what it asked for.

use std::rc::Rc;

use loopgroup_core::Piped;

use super::endpoint::{Endpoint, Schedule, Shutdown};
use super::opening::Opening;
use crate::connection::{CloseReason, Phase, Reader};
use crate::event_loop::{Direction, Pass, Reactor};
use crate::time::clock::Time;

/// A consumer on its way to another loop, where calling this makes it again.
pub(crate) type Packed<C> = Box<dyn FnOnce() -> C + Send>;

/// Who takes a connection's input and writes its output: a pipeline or a stream. It contains the
/// panics of the user code that it runs.
pub(crate) trait Consumer: Sized + 'static {
    const READER: Reader;

    /// Takes the mail, the notices and the input that wait. Unless the pass is open, its stages
    /// then pass down what they hold. Returns whether it has work left for another run.
    fn run(&self, endpoint: &Endpoint, pass: Pass) -> bool;

    /// The connection has sent, or acted on a run.
    fn on_progress(&self, _: &Endpoint) {}

    /// Sends input that came in a pipe on to another connection, or hands it back to be read.
    fn pass_on(&self, piped: Piped) -> Result<(), Piped> {
        Err(piped)
    }

    /// When it wants a [`Notice::Timer`](super::Notice::Timer).
    fn deadline(&self) -> Time;

    /// Takes the last mail, whose messages can no longer be sent.
    fn discard_mail(&self, endpoint: &Endpoint);

    /// The socket has been closed. It is the last call.
    fn finish(&self, endpoint: &Endpoint, reason: CloseReason);

    /// Why it cannot move to another loop now, if it cannot.
    fn obstacle_to_moving(&self) -> Option<&'static str>;

    /// It is called only if there was no obstacle, with no run since.
    fn pack(self) -> Option<Packed<Self>> {
        None
    }
}

pub(crate) struct ConnectionDriver<C> {
    pub(crate) endpoint: Endpoint,
    pub(crate) consumer: C,
}

impl<C: Consumer> ConnectionDriver<C> {
    /// Nothing happens to it before [`start`](Self::start).
    pub(crate) fn new(reactor: &Rc<Reactor>, opening: Opening, consumer: C) -> Rc<Self> {
        reactor.register(|token| Self {
            endpoint: Endpoint::new(reactor, token, opening, C::READER),
            consumer,
        })
    }

    pub(crate) fn start(&self) {
        self.endpoint.attach();
        self.resume();
    }

    /// The first run on this loop.
    pub(super) fn resume(&self) {
        // The loop tells an outbound connection when its time has come.
        let is_inbound = self.endpoint.direction == Direction::Inbound;
        if is_inbound && self.endpoint.reactor.has_told_of_shutdown() {
            self.note_shutdown();
        }
        // Even on a connection that has failed already: a handler's end never comes alone.
        self.run_even_if_detached(Pass::Complete);
    }

    /// Only once, though a connection that moves may be told by two loops.
    pub(super) fn note_shutdown(&self) {
        if self.endpoint.shutdown.get() == Shutdown::NotBegun {
            self.endpoint.shutdown.set(Shutdown::Untold);
        }
    }

    /// Returns `Open` if it has held its output back, for more input to add to it.
    #[inline]
    pub(super) fn run(&self, pass: Pass) -> Pass {
        if self.endpoint.connection().is_attached() {
            return self.run_even_if_detached(pass);
        }
        self.endpoint.schedule.set(Schedule::OnEvent);
        self.endpoint.act();
        self.finish_if_detached();
        Pass::Complete
    }

    fn run_even_if_detached(&self, pass: Pass) -> Pass {
        let endpoint = &self.endpoint;
        if endpoint.schedule.replace(Schedule::Running) == Schedule::AtTurnEnd {
            endpoint.reactor.cancel_turn_end_call(endpoint.token);
        }
        let has_work_left = self.consumer.run(endpoint, pass);
        endpoint.schedule.set(Schedule::OnEvent);
        if pass == Pass::Open && endpoint.can_hold_output() {
            endpoint.request_run();
            return Pass::Open;
        }
        endpoint.act();
        // The stages of an open pass may still hold bytes.
        if has_work_left || pass == Pass::Open || endpoint.has_notice() {
            endpoint.request_run();
        }
        if endpoint.has_new_deadline.get() || endpoint.connection().is_stalled() {
            self.update_deadline();
        }
        if endpoint.peek_agenda(|it| !it.moves.is_empty()) == Some(true) {
            endpoint.begin_move(self.consumer.obstacle_to_moving());
        }
        self.consumer.on_progress(endpoint);
        self.finish_if_detached();
        Pass::Complete
    }

    #[inline(never)]
    fn update_deadline(&self) {
        let endpoint = &self.endpoint;
        let connection = endpoint.connection();
        let backlog = connection
            .is_stalled()
            .then(|| endpoint.in_memory(&connection));
        let deadline = connection.deadline();
        drop(connection);
        if endpoint.has_new_deadline.take() {
            endpoint.set_timer(deadline.min(self.consumer.deadline()));
        }
        endpoint.report_backlog(backlog.unwrap_or(0));
    }

    #[inline]
    fn finish_if_detached(&self) {
        if self.endpoint.connection().phase() == Phase::Detached {
            self.finish();
        }
    }

    #[cold]
    fn finish(&self) {
        let endpoint = &self.endpoint;
        let reason = endpoint.close_socket();
        self.consumer.discard_mail(endpoint);
        endpoint.begin_move(None);
        let next_entry = || endpoint.peek_agenda(|it| it.entries.pop_front()).flatten();
        while let Some(entry) = next_entry() {
            endpoint.reactor.dispose(entry);
        }
        endpoint.publish();
        endpoint.answer_waiters();
        self.consumer.finish(endpoint, reason.clone());
        if let Some(remote) = endpoint.remote.get() {
            remote.announce_end(reason);
        }
    }
}
