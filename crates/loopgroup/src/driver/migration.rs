//! Carries a connection from one loop to another.
//!
//! It detaches as if to close, but keeps what the selector reports meanwhile: the last bytes
//! received, and what a cancelled send had left. It then travels whole, deadlines included.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use loopgroup_core::{Op, Task, Token};

use super::consumer::{ConnectionDriver, Consumer};
use super::endpoint::{Endpoint, Schedule};
use super::wire::Wire;
use crate::connection::{OutputPhase, Phase};
use crate::event_loop::{Arrival, LoopShared, Reactor};
use crate::sync::gate::Posted;

impl Endpoint {
    /// Begins the first move that is needed and possible, and answers those before it.
    #[cold]
    pub(super) fn begin_move(&self, consumers_obstacle: Option<&'static str>) {
        let next = || self.peek_agenda(|it| it.moves.pop_front()).flatten();
        while self.connection().phase() != Phase::Moving
            && let Some(wish) = next()
        {
            if let Some(why) = consumers_obstacle.or_else(|| self.obstacle(&wish.to)) {
                wish.done.fail(cannot_move(why));
            } else if Arc::ptr_eq(&wish.to, &self.reactor.shared) {
                wish.done.complete(());
            } else if wish.done.begin() {
                match self.reactor.submit(self.token, Op::Detach) {
                    Ok(()) => {
                        self.connection().begin_move();
                        self.with_agenda(|agenda| agenda.moves.push_front(wish));
                    }
                    Err(refused) => _ = wish.done.fail(refused.into()),
                }
            }
        }
    }

    fn obstacle(&self, to: &LoopShared) -> Option<&'static str> {
        let is_ending =
            |it: &LoopShared| it.settings.lifecycle.has_begun() || it.inbox.gate().is_closed();
        let connection = self.connection();
        if !connection.is_open() || connection.output_phase() == OutputPhase::Failed {
            Some("it is closing")
        } else if self.has_files() {
            Some("it is sending a file")
        } else if !matches!(self.wire(), Some(Wire::Socket(_))) {
            Some("it has no socket")
        } else if is_ending(to) || is_ending(&self.reactor.shared) {
            Some("one of the two loops is shutting down")
        } else if !to.settings.clock.is_same_as(&self.reactor.clock) {
            Some("the two loops have different clocks")
        } else {
            None
        }
    }

    /// Leaves the loop. The result makes the endpoint again on another.
    fn pack(self) -> impl FnOnce(Rc<Reactor>, Token) -> Self + Send {
        self.leave_loop();
        move |reactor, token| {
            let endpoint = Self {
                reactor,
                token,
                ..self
            };
            endpoint.unpack();
            endpoint
        }
    }

    fn unpack(&self) {
        self.schedule.set(Schedule::OnEvent);
        self.note_new_deadline();
        self.connection().end_move(self.reactor.now());
        let queued = self.connection().queued();
        self.reactor.stats().bytes_queued.add(queued);
        if let Some(remote) = self.remote.get() {
            // Mail whose sender woke the old loop is found in the first run.
            remote.mailbox.set_address(self.home());
        }
    }
}

impl<C: Consumer> ConnectionDriver<C> {
    /// Follows the `Detached` of a move.
    pub(super) fn depart(self: Rc<Self>) {
        let Some(Self { endpoint, consumer }) = Rc::into_inner(self) else {
            unreachable!("only the loop holds a connection that can move");
        };
        let wish = endpoint.with_agenda(|agenda| agenda.moves.pop_front());
        let (Some(unpack_consumer), Some(wish)) = (consumer.pack(), wish) else {
            unreachable!("a move begins only if it is asked for and possible");
        };
        let (to, arrival) = (wish.to.clone(), Arrival::at(&wish.to));
        let unpack_endpoint = endpoint.pack();
        let arrive = move |reactor: &Rc<Reactor>| {
            let driver = reactor.register(|token| Self {
                endpoint: unpack_endpoint(reactor.clone(), token),
                consumer: unpack_consumer(),
            });
            driver.endpoint.attach();
            drop(arrival);
            if Arc::ptr_eq(&reactor.shared, &wish.to) {
                wish.done.complete(());
            } else {
                wish.done.fail(cannot_move("the other loop has ended"));
            }
            driver.resume();
        };
        let task = Task::new(|| Reactor::with("a move", arrive));
        // A loop that has ended hands the task back, and the connection stays where it was.
        to.inbox
            .post(Posted::CONTROL, task)
            .unwrap_or_else(Task::run);
    }
}

fn cannot_move(why: &str) -> io::Error {
    io::Error::other(format!("the channel cannot move: {why}"))
}
