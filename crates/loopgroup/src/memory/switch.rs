//! Serves the connections and listeners in memory of one loop, as a backend serves sockets.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use fastrand::Rng;
use loopgroup_core::{
    Batch, Capability, Event, Op, Ready, Received, Refused, Selector, Sent, Token, TokenMap,
};

use super::backlog::Backlog;
use super::duplex::{Bell, End, Tail};
use crate::event_loop::{LoopLocal, Reactor};
use crate::sync::primitives::lock;

/// The most bytes of one read or write.
const MAX_PIECE: usize = 32 * 1024;

static SWITCH: LoopLocal<Rc<RefCell<Switch>>> = LoopLocal::new(|| {
    let switch = Rc::<RefCell<Switch>>::default();
    Reactor::with("a connection in memory", |reactor| {
        reactor.wrap_selector(|backend| {
            Box::new(Overlay {
                backend,
                switch: switch.clone(),
                backend_goes_first: false,
            })
        });
    });
    switch
});

#[derive(Default)]
pub(crate) struct Switch {
    slots: TokenMap<Slot>,
    /// The tokens that may have something to do.
    due: Arc<Mutex<Vec<Token>>>,
    events: VecDeque<(Token, Event)>,
    /// In a simulation, it decides the order of the tokens and the size of each piece.
    dice: Option<Rng>,
}

struct Slot {
    member: Member,
    intake: Intake,
    send: Option<Batch>,
}

enum Member {
    Stream(Arc<End>),
    /// It reports `Ready` while connections wait. Its driver takes them.
    Listener(Arc<Backlog>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Intake {
    Paused,
    Reading,
    Over,
}

impl Member {
    fn set_bell(&self, bell: Option<Bell>) {
        match self {
            Self::Stream(end) => end.set_bell(bell),
            Self::Listener(backlog) => backlog.set_bell(bell),
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.set_bell(None);
    }
}

/// These act on the current loop, which `reactor` must be.
impl Switch {
    pub(crate) fn seed(seed: u64) {
        SWITCH.with(|switch| switch.borrow_mut().dice = Some(Rng::with_seed(seed)));
    }

    pub(crate) fn attach_stream(reactor: &Reactor, token: Token, end: Arc<End>) {
        Self::attach(reactor, token, Member::Stream(end));
    }

    pub(crate) fn attach_listener(reactor: &Reactor, token: Token, backlog: Arc<Backlog>) {
        Self::attach(reactor, token, Member::Listener(backlog));
    }

    fn attach(reactor: &Reactor, token: Token, member: Member) {
        SWITCH.with(|switch| {
            let mut switch = switch.borrow_mut();
            let (home, due) = (reactor.shared.clone(), switch.due.clone());
            member.set_bell(Some(Bell { home, due, token }));
            let slot = Slot {
                member,
                intake: Intake::Paused,
                send: None,
            };
            switch.slots.insert(token, slot);
        });
    }
}

impl Switch {
    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        match (op, self.slots.get_mut(token)) {
            (Op::Read(_), Some(slot)) if slot.intake == Intake::Over => {}
            (Op::Read(true), Some(slot)) => slot.intake = Intake::Reading,
            (Op::Read(false), Some(slot)) => slot.intake = Intake::Paused,
            (Op::Send(batch), Some(slot)) if slot.send.is_none() => slot.send = Some(batch),
            (Op::Detach, _) => {
                let cancelled = self.slots.remove(token).and_then(|slot| slot.send);
                let sent = cancelled.map(|batch| Event::Sent(Sent::new(batch, Ok(0))));
                let events = sent.into_iter().chain([Event::Detached]);
                self.events.extend(events.map(|event| (token, event)));
            }
            (op, _) => return Err(Refused::unsupported(op)),
        }
        lock(&self.due).push(token);
        Ok(())
    }

    /// If it makes no event, nothing is left to do.
    fn collect(&mut self) {
        let mut due = std::mem::take(&mut *lock(&self.due));
        due.sort_unstable_by_key(|token| token.to_bits());
        due.dedup();
        self.dice.iter_mut().for_each(|dice| dice.shuffle(&mut due));
        for token in due {
            let is_put_off = !self.events.is_empty() && self.dice.as_mut().is_some_and(Rng::bool);
            if is_put_off || self.serve(token) {
                lock(&self.due).push(token);
            }
        }
    }

    /// Returns whether there may be more input.
    fn serve(&mut self, token: Token) -> bool {
        let Some(slot) = self.slots.get_mut(token) else {
            return false;
        };
        if let Some(sent) = slot.send(piece(&mut self.dice)) {
            self.events.push_back((token, Event::Sent(sent)));
        }
        let Some(event) = slot.receive(piece(&mut self.dice)) else {
            return false;
        };
        self.events.push_back((token, event));
        true
    }
}

/// Each order of magnitude is as likely as any other, so short messages are cut too.
fn piece(dice: &mut Option<Rng>) -> usize {
    dice.as_mut().map_or(MAX_PIECE, |dice| {
        let bound = 1 << dice.u32(0..=MAX_PIECE.ilog2());
        dice.u32(1..=bound) as usize
    })
}

impl Slot {
    fn send(&mut self, most: usize) -> Option<Sent> {
        let Member::Stream(end) = &self.member else {
            return None;
        };
        match end.send(self.send.as_ref()?, most) {
            Ok(0) => None,
            result => Some(Sent::new(self.send.take()?, result)),
        }
    }

    fn receive(&mut self, most: usize) -> Option<Event> {
        let received = match &self.member {
            _ if self.intake != Intake::Reading => return None,
            Member::Listener(backlog) if backlog.is_empty() => return None,
            Member::Listener(_) => return Some(Event::Ready(Ready::READABLE)),
            Member::Stream(end) => end.receive(most),
        };
        let last = match received {
            Ok(bytes) => return Some(Event::Received(Received::new(bytes, false))),
            Err(Tail::Open) => return None,
            Err(Tail::Eof) => Event::Eof,
            Err(Tail::Reset) => Event::Failed(io::ErrorKind::ConnectionReset.into()),
        };
        self.intake = Intake::Over;
        Some(last)
    }
}

/// A loop's selector, with its switch in front.
struct Overlay {
    backend: Box<dyn Selector>,
    switch: Rc<RefCell<Switch>>,
    /// They take turns, so that a flood in one starves no other.
    backend_goes_first: bool,
}

impl Selector for Overlay {
    fn waker(&self) -> Waker {
        self.backend.waker()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        let mut switch = self.switch.borrow_mut();
        match switch.slots.get(token) {
            Some(_) => switch.submit(token, op),
            None => self.backend.submit(token, op),
        }
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let mut switch = self.switch.borrow_mut();
        // Not before, so that a channel can pause before it is sent more.
        if switch.events.is_empty() {
            switch.collect();
        }
        let has_events = !switch.events.is_empty();
        self.backend
            .select(has_events.then_some(Duration::ZERO).or(timeout))
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        let own = || self.switch.borrow_mut().events.pop_front();
        self.backend_goes_first ^= true;
        if self.backend_goes_first {
            self.backend.next_event().or_else(own)
        } else {
            own().or_else(|| self.backend.next_event())
        }
    }

    /// It speaks for sockets. A memory connection takes no optional op.
    fn supports(&self, capability: Capability) -> bool {
        self.backend.supports(capability)
    }
}
