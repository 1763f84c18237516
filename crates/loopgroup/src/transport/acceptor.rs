//! What the listeners of one server share: where connections go, how many may be open, and
//! whether to stop.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use loopgroup_core::Token;
use socket2::SockRef;

use super::contained::Contained;
use crate::address::Address;
use crate::channel::ChannelOptions;
use crate::driver::{GiveBack, Opening, Permit, Wire};
use crate::event_loop::{Arrival, Direction, LoopShared, Reactor};
use crate::group::GroupHandle;
use crate::promise::Latch;
use crate::sync::gate::Posted;
use crate::sync::primitives::lock;
use crate::telemetry::activity::Activity;

/// Opens an accepted connection, on its worker.
pub(crate) type OpenChild = dyn Fn(&Rc<Reactor>, Opening) + Send + Sync;

/// A connection that a listener has taken.
pub(super) struct Accepted {
    pub(super) wire: Wire,
    pub(super) peer: Option<SocketAddr>,
}

/// How a child gets its socket options.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ChildSetup {
    /// From the listener, which spares each connection the system calls.
    Inherited,
    Applied,
}

pub(super) struct Acceptor {
    pub(super) address: Address,
    /// `None` if each listener keeps its connections.
    pub(super) workers: Option<Contained<GroupHandle>>,
    pub(super) open_child: Contained<Arc<OpenChild>>,
    pub(super) options: Arc<ChannelOptions>,
    pub(super) setup: ChildSetup,
    pub(super) max_connections: Option<usize>,
    pub(super) state: State,
}

pub(super) struct State {
    connections: AtomicUsize,
    give_back: OnceLock<GiveBack>,
    is_closing: AtomicBool,
    /// The listeners that have started.
    started: Mutex<Vec<(Arc<LoopShared>, Token)>>,
    /// The listeners that have not ended, started or not.
    live_listeners: AtomicUsize,
    pub(super) closed: Latch<()>,
}

impl State {
    pub(super) fn new(listeners: usize, boss: &LoopShared) -> Self {
        Self {
            connections: AtomicUsize::new(0),
            give_back: OnceLock::new(),
            is_closing: AtomicBool::new(false),
            started: Mutex::default(),
            live_listeners: AtomicUsize::new(listeners),
            closed: Latch::reporting_to(&boss.inbox),
        }
    }
}

impl Acceptor {
    pub(super) fn add_listener(&self, reactor: &Reactor, listener: Token) {
        lock(&self.state.started).push((reactor.shared.clone(), listener));
    }

    pub(super) fn listener_has_ended(&self) {
        if self.state.live_listeners.fetch_sub(1, SeqCst) == 1 {
            self.state.closed.set(());
        }
    }

    pub(super) fn close(&self) {
        self.state.is_closing.store(true, SeqCst);
        self.notify_listeners();
    }

    pub(super) fn is_closing(&self) -> bool {
        self.state.is_closing.load(SeqCst)
    }

    fn notify_listeners(&self) {
        for &(ref shared, token) in lock(&self.state.started).iter() {
            shared.visit(Posted::CONTROL, move |reactor| {
                reactor.call_at_turn_end(token);
            });
        }
    }

    pub(super) fn has_room(&self) -> bool {
        let open = &self.state.connections;
        self.max_connections
            .is_none_or(|max| open.load(SeqCst) < max)
    }

    /// Sends a connection to its worker, or hands it back if the server is full.
    pub(super) fn place(
        self: &Arc<Self>,
        here: &Reactor,
        accepted: Accepted,
    ) -> Result<(), Accepted> {
        let mut permit = None;
        if let Some(max) = self.max_connections {
            let take = |open| (open < max).then_some(open + 1);
            if self
                .state
                .connections
                .fetch_update(SeqCst, SeqCst, take)
                .is_err()
            {
                return Err(accepted);
            }
            permit = Some(self.permit());
        }
        let worker = match &self.workers {
            Some(group) => {
                let choose = || group.choose(None, accepted.peer);
                let chosen = here.contain(|| Activity::other("the chooser"), choose);
                &chosen.unwrap_or(&group.loops()[0]).0
            }
            None => &here.shared,
        };
        let (acceptor, arrival) = (self.clone(), Arrival::at(worker));
        worker.visit(Posted::CONTROL, move |reactor| {
            acceptor.open(reactor, accepted, permit);
            drop(arrival);
        });
        Ok(())
    }

    /// For a connection that has been counted.
    fn permit(self: &Arc<Self>) -> Permit {
        let give_back = self.state.give_back.get_or_init(|| {
            let acceptor = Arc::downgrade(self);
            Arc::new(Box::new(move || {
                acceptor.upgrade().iter().for_each(|it| it.make_room());
            }))
        });
        Permit(give_back.clone())
    }

    fn make_room(&self) {
        if Some(self.state.connections.fetch_sub(1, SeqCst)) == self.max_connections {
            self.notify_listeners();
        }
    }

    fn open(&self, reactor: &Rc<Reactor>, accepted: Accepted, permit: Option<Permit>) {
        let Accepted { wire, peer } = accepted;
        if let (ChildSetup::Applied, Wire::Socket(source)) = (self.setup, &wire) {
            // The listener took these options, so they fail only if the peer is gone.
            let _ = self.options.apply(&SockRef::from(source), peer.is_some());
        }
        let opening = Opening {
            wire,
            peer,
            direction: Direction::Inbound,
            options: self.options.clone(),
            permit,
        };
        (self.open_child)(reactor, opening);
    }
}
