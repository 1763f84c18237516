//! Carries a connection from one loop to another.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use loopgroup_core::Task;

use super::Connection;
use crate::channel::{Move, cannot_move};
use crate::event_loop::{Arrival, Reactor};
use crate::pipeline::AnyPipe;
use crate::promise;
use crate::sync::gate::Posted;

impl Connection {
    pub(super) fn is_movable(&self) -> bool {
        matches!(*self.pipe.borrow(), Some(AnyPipe::Movable(_)))
    }

    /// Tells the balancer that the pipeline has run since `began`, and does as it says.
    #[inline(never)]
    pub(super) fn charge(&self, began: Instant) {
        let (here, token) = (&self.port.reactor.shared, self.port.token);
        let balancer = here
            .settings
            .balancer
            .as_ref()
            .filter(|_| self.is_movable());
        if let Some(to) = balancer.and_then(|it| it.charge(here, token, began)) {
            let (done, _) = promise::pair(None);
            self.port.ask_to_move(Move { to, done });
        }
    }

    /// Follows the `Detached` of a move.
    pub(super) fn depart(self: Rc<Self>) {
        // Only streams share their connection, and their pipelines are not movable.
        let Some(Self {
            port,
            pipe,
            direction,
        }) = Rc::into_inner(self)
        else {
            unreachable!("a moving connection has one owner");
        };
        let (Some(AnyPipe::Movable(pipe)), Some(wish)) = (pipe.into_inner(), port.take_move())
        else {
            unreachable!("a move begins only if it is asked for and possible");
        };
        let (to, arrival) = (wish.to.clone(), Arrival::at(&wish.to));
        let unpack = port.pack();
        let arrive = move |reactor: &Rc<Reactor>| {
            let connection = reactor.register(|token| Self {
                direction,
                port: unpack(reactor.clone(), token),
                pipe: RefCell::new(Some(AnyPipe::Movable(pipe))),
            });
            drop(arrival);
            if Arc::ptr_eq(&reactor.shared, &wish.to) {
                wish.done.complete(());
            } else {
                wish.done.fail(cannot_move("the other loop has ended"));
            }
            connection.start();
        };
        let chore = Task::new(|| Reactor::with("a move", arrive));
        // A loop that has ended hands the chore back, and the connection stays where it was.
        to.inbox
            .post(Posted::CONTROL, chore)
            .unwrap_or_else(Task::run);
    }
}
