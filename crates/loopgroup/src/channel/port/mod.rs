//! The state of a connection on its loop, below the pipeline.
//!
//! A port runs no user code. Its methods only note what is wanted, so they may be called from
//! inside a handler. [`Port::settle`] then tells the selector.

mod closing;
mod extras;
mod input;
mod mail;
mod moving;
mod output;
mod timers;

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use loopgroup_core::{Batch, BytesMut, Op, Refused, Source, Token};

use super::options::ChannelOptions;
use super::reason::CloseReason;
use super::wire::Wire;
use crate::address::Address;
use crate::event_loop::Reactor;
use crate::sync::mailbox::Pressure;
use crate::time::wheel::TimerKey;
use closing::Life;
use extras::Extras;
pub(crate) use extras::Signal;
pub(crate) use input::Pull;
use input::{Delivery, Input, Throttle};
pub(crate) use moving::{Move, cannot_move};
pub(crate) use output::Output;
use output::Sending;
pub use timers::ChannelTimer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Accepted,
    Client,
}

/// A connection that has no port yet.
pub(crate) struct Opening {
    pub(crate) wire: Wire,
    pub(crate) peer: Option<SocketAddr>,
    pub(crate) side: Side,
    pub(crate) options: Arc<ChannelOptions>,
    /// Dropped when the connection ends.
    pub(crate) permit: Option<Box<dyn Send>>,
}

/// Whether, and why, the port is to be settled at the end of the turn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Listing {
    No,
    /// Only to see whether a send is still in flight.
    Watching,
    Stirred,
}

/// An idle connection costs little more than this struct, so what few need is in [`Extras`].
/// It is public only because the hidden methods of `Stages` take it.
pub struct Port {
    pub(crate) reactor: Rc<Reactor>,
    pub(crate) token: Token,
    pub(crate) peer: Option<SocketAddr>,
    socket: Cell<Option<Source>>,
    options: Arc<ChannelOptions>,
    life: Cell<Life>,
    reason: Cell<Option<CloseReason>>,
    listing: Cell<Listing>,
    /// The write timeout while the output lasts, and the end of lingering after it.
    deadline: Cell<Option<TimerKey>>,
    extras: OnceCell<Box<Extras>>,

    /// Received, and not yet taken by the pipeline.
    inbox: Cell<Option<BytesMut>>,
    input: Cell<Input>,
    delivery: Cell<Delivery>,
    pauses: Cell<u32>,
    throttle: Cell<Throttle>,
    /// What the selector was last told.
    is_reading: Cell<bool>,

    /// Written, and not yet given to the selector.
    outbox: Cell<Option<Batch>>,
    /// The bytes of the outbox and of the send in flight.
    queued: Cell<usize>,
    output: Cell<Output>,
    sending: Cell<Sending>,
    pressure: Cell<Pressure>,
    /// What the handler was last told.
    told: Cell<Pressure>,
}

impl Port {
    pub(crate) fn new(reactor: &Rc<Reactor>, token: Token, opening: Opening) -> Self {
        let auto_pause = opening.options.auto_pause;
        let throttles = auto_pause.unwrap_or(opening.side == Side::Accepted);
        let port = Self {
            reactor: reactor.clone(),
            token,
            peer: opening.peer,
            socket: Cell::new(None),
            options: opening.options,
            life: Cell::new(Life::Open),
            reason: Cell::new(None),
            listing: Cell::new(Listing::No),
            deadline: Cell::new(None),
            extras: OnceCell::new(),
            inbox: Cell::new(None),
            input: Cell::new(Input::Open),
            delivery: Cell::new(Delivery::Drained),
            pauses: Cell::new(0),
            throttle: Cell::new(if throttles {
                Throttle::Released
            } else {
                Throttle::Never
            }),
            is_reading: Cell::new(false),
            outbox: Cell::new(None),
            queued: Cell::new(0),
            output: Cell::new(Output::Open),
            sending: Cell::new(Sending::Idle),
            pressure: Cell::new(Pressure::Low),
            told: Cell::new(Pressure::Low),
        };
        port.put_wire(opening.wire);
        if opening.permit.is_some() {
            port.extras().permit.set(opening.permit);
        }
        port.attach();
        port
    }

    fn attach(&self) {
        self.reactor.stats().connections.add(1);
        if let Some(Err(refused)) = self.with_wire(|wire| wire.attach(&self.reactor, self.token)) {
            self.cut(refused.into_parts().1.into());
            self.life.set(Life::Detached);
        }
    }

    /// Acts on all that was asked of the port since the last call.
    #[inline]
    pub(crate) fn settle(&self) {
        if !self.is_attached() {
            return;
        }
        self.send();
        if self.output.get() != Output::Open || self.input.get() == Input::Failed {
            self.advance_close();
        }
        if self.extras.get().is_some() {
            self.refresh_pressure();
            self.answer_waiters();
            if self.has_signal() {
                self.stir();
            }
        }
        self.update_reading();
    }

    /// Has the pipeline run, and the port settled, at the end of the turn.
    #[inline]
    pub(crate) fn stir(&self) {
        self.list(Listing::Stirred);
    }

    #[inline]
    fn list(&self, why: Listing) {
        if self.listing.replace(self.listing.get().max(why)) == Listing::No {
            self.reactor.call_at_turn_end(self.token);
        }
    }

    /// A send that has ended needs no watching.
    #[inline]
    fn unwatch(&self) {
        if self.listing.get() == Listing::Watching && self.reactor.cancel_turn_end_call(self.token)
        {
            self.listing.set(Listing::No);
        }
    }

    #[inline]
    pub(crate) fn is_stirred(&self) -> bool {
        self.listing.get() == Listing::Stirred
    }

    /// The end of a turn in which the port was listed. Returns whether the pipeline should run.
    #[inline]
    pub(crate) fn on_turn_end(&self) -> bool {
        let is_stirred = self.listing.replace(Listing::No) == Listing::Stirred;
        self.age_send();
        is_stirred || self.has_mail()
    }

    /// The pipeline is about to run, which is all that an earlier `stir` asked for.
    #[inline]
    pub(crate) fn on_run(&self) {
        self.listing.set(self.listing.get().min(Listing::Watching));
        if self.pressure.get() == Pressure::High || self.extras.get().is_some() {
            self.refresh_pressure();
        }
    }

    pub(crate) fn local_addr(&self) -> Option<Address> {
        self.with_wire(Wire::local_addr)?
    }

    pub(crate) fn peer_addr(&self) -> Option<Address> {
        self.peer
            .map(Address::Ip)
            .or_else(|| self.with_wire(Wire::peer_addr)?)
    }

    fn with_wire<R>(&self, action: impl FnOnce(&Wire) -> R) -> Option<R> {
        let wire = self.take_wire()?;
        let result = action(&wire);
        self.put_wire(wire);
        Some(result)
    }

    /// A whole `Wire` in the port would cost every socket another word.
    fn put_wire(&self, wire: Wire) {
        match wire {
            Wire::Socket(source) => self.socket.set(Some(source)),
            Wire::Memory(end) => self.extras().memory.set(Some(end)),
        }
    }

    fn take_wire(&self) -> Option<Wire> {
        let memory = || self.extras.get()?.memory.take().map(Wire::Memory);
        self.socket.take().map(Wire::Socket).or_else(memory)
    }

    /// A refusal fails the connection, since no sound selector refuses what a port asks.
    #[inline(always)]
    fn submit(&self, op: Op) {
        if let Err(refused) = self.reactor.submit(self.token, op) {
            self.on_refused(refused);
        }
    }

    #[cold]
    fn on_refused(&self, refused: Refused) {
        self.abort(refused.into_parts().1.into());
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port")
            .field("peer", &self.peer)
            .field("queued", &self.queued.get())
            .finish_non_exhaustive()
    }
}
