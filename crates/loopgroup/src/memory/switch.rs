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
use super::duplex::{End, Notifier, Tail};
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
    sources: TokenMap<SourceState>,
    /// The tokens that may have something to do.
    due: Arc<Mutex<Vec<Token>>>,
    events: VecDeque<(Token, Event)>,
    /// In a simulation, it decides the order of the tokens and the size of each piece.
    rng: Option<Rng>,
}

struct SourceState {
    source: MemorySource,
    reading: Reading,
    send: Option<Batch>,
}

enum MemorySource {
    Stream(Arc<End>),
    /// It reports `Ready` while connections wait. Its driver takes them.
    Listener(Arc<Backlog>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    Paused,
    /// Paused, and its driver has been woken for a reset that waits behind the input.
    PausedAtReset,
    On,
    Ended,
}

impl MemorySource {
    fn set_notifier(&self, notifier: Option<Notifier>) {
        match self {
            Self::Stream(end) => end.set_notifier(notifier),
            Self::Listener(backlog) => backlog.set_notifier(notifier),
        }
    }
}

impl Drop for MemorySource {
    fn drop(&mut self) {
        self.set_notifier(None);
    }
}

/// These act on the current loop, which `reactor` must be.
impl Switch {
    pub(crate) fn seed(seed: u64) {
        SWITCH.with(|switch| switch.borrow_mut().rng = Some(Rng::with_seed(seed)));
    }

    pub(crate) fn attach_stream(reactor: &Reactor, token: Token, end: Arc<End>) {
        Self::attach(reactor, token, MemorySource::Stream(end));
    }

    pub(crate) fn attach_listener(reactor: &Reactor, token: Token, backlog: Arc<Backlog>) {
        Self::attach(reactor, token, MemorySource::Listener(backlog));
    }

    fn attach(reactor: &Reactor, token: Token, source: MemorySource) {
        SWITCH.with(|switch| {
            let mut switch = switch.borrow_mut();
            let (event_loop, due) = (reactor.shared.clone(), switch.due.clone());
            source.set_notifier(Some(Notifier {
                event_loop,
                due,
                token,
            }));
            let state = SourceState {
                source,
                reading: Reading::Paused,
                send: None,
            };
            switch.sources.insert(token, state);
        });
    }
}

impl Switch {
    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        match (op, self.sources.get_mut(token)) {
            (Op::Read(_), Some(state)) if state.reading == Reading::Ended => {}
            (Op::Read(true), Some(state)) => state.reading = Reading::On,
            (Op::Read(false), Some(state)) => state.reading = Reading::Paused,
            (Op::Send(batch), Some(state)) if state.send.is_none() => state.send = Some(batch),
            (Op::Detach, _) => {
                let cancelled = self.sources.remove(token).and_then(|state| state.send);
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
        self.rng.iter_mut().for_each(|rng| rng.shuffle(&mut due));
        for token in due {
            let is_put_off = !self.events.is_empty() && self.rng.as_mut().is_some_and(Rng::bool);
            if is_put_off || self.serve(token) {
                lock(&self.due).push(token);
            }
        }
    }

    /// Returns whether there may be more input.
    fn serve(&mut self, token: Token) -> bool {
        let Some(state) = self.sources.get_mut(token) else {
            return false;
        };
        if let Some(sent) = state.send(piece_size(&mut self.rng)) {
            self.events.push_back((token, Event::Sent(sent)));
        }
        let Some(event) = state.receive(piece_size(&mut self.rng)) else {
            return false;
        };
        self.events.push_back((token, event));
        true
    }
}

/// Each order of magnitude is as likely as any other, so short messages are cut too.
fn piece_size(rng: &mut Option<Rng>) -> usize {
    rng.as_mut().map_or(MAX_PIECE, |rng| {
        let bound = 1 << rng.u32(0..=MAX_PIECE.ilog2());
        rng.u32(1..=bound) as usize
    })
}

impl SourceState {
    fn send(&mut self, most: usize) -> Option<Sent> {
        let MemorySource::Stream(end) = &self.source else {
            return None;
        };
        match end.send(self.send.as_ref()?, most) {
            Ok(0) => None,
            result => Some(Sent::new(self.send.take()?, result)),
        }
    }

    fn receive(&mut self, most: usize) -> Option<Event> {
        let received = match &self.source {
            MemorySource::Stream(end)
                if self.reading == Reading::Paused && end.tail() == Tail::Reset =>
            {
                self.reading = Reading::PausedAtReset;
                return Some(Event::Ready(Ready::HANG_UP));
            }
            _ if self.reading != Reading::On => return None,
            MemorySource::Listener(backlog) if backlog.is_empty() => return None,
            MemorySource::Listener(_) => return Some(Event::Ready(Ready::READABLE)),
            MemorySource::Stream(end) => end.receive(most),
        };
        let last = match received {
            Ok(bytes) => return Some(Event::Received(Received::new(bytes, false))),
            Err(Tail::Open) => return None,
            Err(Tail::Eof) => Event::Eof,
            Err(Tail::Reset) => Event::Failed(io::ErrorKind::ConnectionReset.into()),
        };
        self.reading = Reading::Ended;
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
        match switch.sources.get(token) {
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
