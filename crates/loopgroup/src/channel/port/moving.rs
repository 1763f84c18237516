//! A port's move to another loop.
//!
//! The port detaches as if to close, but keeps what the selector reports meanwhile: the last
//! bytes received, and what a cancelled send had left. It then travels whole, without its timers,
//! which are set again when it arrives.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use loopgroup_core::{Op, Token};

use super::closing::Life;
use super::output::Sending;
use super::{Listing, Output, Port};
use crate::channel::link::Home;
use crate::channel::wire::Wire;
use crate::event_loop::{LoopShared, Reactor};
use crate::promise::Completer;
use crate::time::clock::Time;

/// A move that was asked for.
pub(crate) struct Move {
    pub(crate) to: Arc<LoopShared>,
    pub(crate) done: Completer<()>,
}

impl Port {
    /// Moves are made in the order asked for.
    pub(crate) fn ask_to_move(&self, wish: Move) {
        self.extras().moves.borrow_mut().push_back(wish);
    }

    #[inline]
    pub(crate) fn is_asked_to_move(&self) -> bool {
        let extras = self.extras.get();
        extras.is_some_and(|extras| !extras.moves.borrow().is_empty())
    }

    #[inline]
    pub(crate) fn is_moving(&self) -> bool {
        self.life.get() == Life::Moving
    }

    /// Begins the first move that is needed and possible, and answers those before it.
    #[cold]
    pub(crate) fn begin_move(&self, is_movable: bool) {
        let mut moves = self.extras().moves.borrow_mut();
        while !self.is_moving()
            && let Some(wish) = moves.pop_front()
        {
            if let Some(why) = self.obstacle(&wish.to, is_movable) {
                wish.done.fail(cannot_move(why));
            } else if Arc::ptr_eq(&wish.to, &self.reactor.shared) {
                wish.done.complete(());
            } else if wish.done.begin() {
                match self.reactor.submit(self.token, Op::Detach) {
                    Ok(()) => {
                        self.life.set(Life::Moving);
                        moves.push_front(wish);
                    }
                    Err(refused) => _ = wish.done.fail(refused.into()),
                }
            }
        }
    }

    pub(super) fn refuse_moves(&self) {
        for wish in self.extras().moves.take() {
            wish.done.fail(cannot_move("it is closing"));
        }
    }

    fn obstacle(&self, to: &LoopShared, is_movable: bool) -> Option<&'static str> {
        let is_ending =
            |it: &LoopShared| it.settings.lifecycle.has_begun() || it.inbox.gate().is_closed();
        if !is_movable {
            Some("its pipeline was not built with `movable`")
        } else if !self.is_open() || self.output() == Output::Failed {
            Some("it is closing")
        } else if self.with_wire(|wire| matches!(wire, Wire::Socket(_))) != Some(true) {
            Some("it has no socket")
        } else if is_ending(to) || is_ending(&self.reactor.shared) {
            Some("one of the two loops is shutting down")
        } else if !to.settings.clock.is_same_as(&self.reactor.clock) {
            Some("the two loops have different clocks")
        } else {
            None
        }
    }

    /// The move that has begun.
    pub(crate) fn take_move(&self) -> Option<Move> {
        self.extras().moves.borrow_mut().pop_front()
    }

    /// Leaves the loop, once the selector has let go. The result makes the port again on another.
    pub(crate) fn pack(self) -> impl FnOnce(Rc<Reactor>, Token) -> Self + Send {
        self.clear_deadline();
        self.set_stage_deadline(Time::NEVER);
        self.disarm_callbacks();
        let stats = self.reactor.stats();
        stats.connections.subtract(1);
        stats.bytes_queued.subtract(self.queued.get());
        move |reactor, token| {
            Self {
                reactor,
                token,
                ..self
            }
            .unpack()
        }
    }

    fn unpack(self) -> Self {
        self.life.set(Life::Open);
        self.listing.set(Listing::No);
        self.sending.set(Sending::Idle);
        self.is_reading.set(false);
        self.reactor.stats().bytes_queued.add(self.queued.get());
        self.attach();
        self.rearm_callbacks();
        if self.output() == Output::Failed {
            self.bound_last_reads();
        }
        if let Some(link) = self.existing_link() {
            // A notice that went to the old address is still set, and is seen in the first run.
            let (shared, token) = (self.reactor.shared.clone(), self.token);
            link.mailbox.readdress(Home { shared, token });
        }
        self
    }
}

pub(crate) fn cannot_move(why: &str) -> io::Error {
    io::Error::other(format!("the channel cannot move: {why}"))
}
