//! The sources that are attached to a loop's selector, and their drivers.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use loopgroup_core::{Capability, Event, Op, Refused, Selector, Token};
use slab::Slab;

use super::send_watch::SendTicket;

/// What a source is for: a connection, a listener, a watched descriptor.
///
/// The loop makes these calls one at a time, never from inside another. A driver contains the
/// panics of the user code that it runs.
pub(crate) trait Driver {
    /// After `Detached`, the loop forgets the driver.
    fn on_event(self: Rc<Self>, event: Event) -> Pass;

    /// Does what was put off. It is called once for each [`Sources::call_at_turn_end`].
    fn on_turn_end(self: Rc<Self>) {}

    /// Sends what it has now, since waiting for the end of the turn would gain nothing.
    fn flush(self: Rc<Self>) {}

    /// If it still holds this ticket, its send has outlived a turn.
    fn on_send_overdue(self: Rc<Self>, _: SendTicket) {}

    /// An [`Alarm::Source`](super::Alarm::Source) is due.
    fn on_alarm(self: Rc<Self>, _tag: u32) {}

    /// It must never change.
    fn direction(&self) -> Direction {
        Direction::Neither
    }

    /// A graceful shutdown has begun, and it is the turn of this driver's [`Direction`].
    fn on_shutdown(self: Rc<Self>) {}

    /// The loop has ended and its selector is gone. It is the last call.
    fn on_loop_end(self: Rc<Self>);
}

/// Which side opened a source. It decides when the source hears of a shutdown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// A listener, or a connection that one accepted. It hears at once.
    Inbound,
    /// A connection that this side made. It hears when no loop of the group has an inbound source.
    Outbound,
    /// It hears at once, and holds up no other.
    Neither,
}

/// Whether a driver expects its next event to continue this one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    Complete,
    /// If another source's event comes instead, the driver is flushed first.
    Open,
}

pub(super) struct Sources {
    /// `None` once the loop has ended.
    selector: RefCell<Option<Box<dyn Selector>>>,
    drivers: RefCell<Slab<(u32, Rc<dyn Driver>)>>,
    generation: Cell<u32>,
    turn_end_calls: RefCell<Vec<Token>>,
    /// Swapped with the list above, so that no turn allocates.
    spare_list: Cell<Vec<Token>>,
}

impl Sources {
    pub(super) fn new(selector: Box<dyn Selector>) -> Self {
        Self {
            selector: RefCell::new(Some(selector)),
            drivers: RefCell::default(),
            generation: Cell::new(0),
            turn_end_calls: RefCell::default(),
            spare_list: Cell::default(),
        }
    }

    #[inline]
    pub(super) fn driver(&self, token: Token) -> Option<Rc<dyn Driver>> {
        let drivers = self.drivers.borrow();
        let (generation, driver) = drivers.get(token.index() as usize)?;
        (*generation == token.generation()).then(|| driver.clone())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.drivers.borrow().is_empty()
    }

    #[inline]
    pub(super) fn has_turn_end_calls(&self) -> bool {
        !self.turn_end_calls.borrow().is_empty()
    }

    /// Every source's token has an index below this.
    pub(super) fn index_limit(&self) -> usize {
        self.drivers.borrow().capacity()
    }

    pub(super) fn select(&self, timeout: Option<Duration>) -> io::Result<()> {
        let mut selector = self.selector.borrow_mut();
        selector.as_mut().map_or(Ok(()), |it| it.select(timeout))
    }

    #[inline]
    pub(super) fn next_event(&self) -> Option<(Token, Event)> {
        self.selector.borrow_mut().as_mut()?.next_event()
    }

    pub(super) fn all(&self) -> Vec<(Token, Rc<dyn Driver>)> {
        let drivers = self.drivers.borrow();
        let entries = drivers.iter().map(|(index, (generation, driver))| {
            (Token::new(index as u32, *generation), driver.clone())
        });
        entries.collect()
    }

    pub(super) fn take_selector(&self) -> Option<Box<dyn Selector>> {
        self.selector.take()
    }

    pub(super) fn take_all(&self) -> Vec<Rc<dyn Driver>> {
        let drivers = self.drivers.take().into_iter();
        drivers.map(|(_, (_, driver))| driver).collect()
    }

    /// Gives the driver that `make` returns a token. The driver then submits its own `Attach`.
    pub(super) fn register<D: Driver + 'static>(
        &self,
        make: impl FnOnce(Token) -> D,
    ) -> (Token, Rc<D>) {
        let (drivers, generation) = (&self.drivers, &self.generation);
        generation.set(generation.get().wrapping_add(1));
        let index = drivers.borrow().vacant_key();
        let token = Token::new(index as u32, generation.get());
        let driver = Rc::new(make(token));
        drivers
            .borrow_mut()
            .insert((generation.get(), driver.clone()));
        (token, driver)
    }

    /// Whether the loop's selector takes the ops of `capability`, for a source that is a socket.
    pub(super) fn supports(&self, capability: Capability) -> bool {
        let selector = self.selector.borrow();
        selector.as_ref().is_some_and(|it| it.supports(capability))
    }

    /// Puts another selector in front of the loop's, unless the loop has ended.
    pub(super) fn wrap_selector(&self, wrap: impl FnOnce(Box<dyn Selector>) -> Box<dyn Selector>) {
        let selector = &self.selector;
        selector.replace(selector.take().map(wrap));
    }

    /// Forgets a driver, and returns it if it was known.
    pub(super) fn unregister(&self, token: Token) -> Option<Rc<dyn Driver>> {
        let driver = self.driver(token)?;
        self.drivers.borrow_mut().remove(token.index() as usize);
        Some(driver)
    }

    #[inline(always)]
    pub(super) fn submit(&self, token: Token, op: Op) -> Result<(), Refused> {
        match &mut *self.selector.borrow_mut() {
            Some(selector) => selector.submit(token, op),
            None => Err(refuse_after_the_end(op)),
        }
    }

    /// Has `on_turn_end` called at the end of this turn, or of the next if this one is ending.
    #[inline]
    pub(super) fn call_at_turn_end(&self, token: Token) {
        self.turn_end_calls.borrow_mut().push(token);
    }

    /// Takes a [`call_at_turn_end`](Self::call_at_turn_end) back if that is cheap. Returns whether it was.
    #[inline]
    pub(super) fn cancel_turn_end_call(&self, token: Token) -> bool {
        let mut turn_end_calls = self.turn_end_calls.borrow_mut();
        turn_end_calls.pop_if(|last| *last == token).is_some()
    }

    /// How many calls wait for the end of the turn.
    #[inline]
    pub(super) fn turn_end_calls(&self) -> usize {
        self.turn_end_calls.borrow().len()
    }

    /// Makes now the calls that were asked for since `earlier` waited, but not that of `except`.
    /// More than two are a broadcast, which gains from waiting.
    #[inline(never)]
    pub(super) fn make_calls_after(&self, earlier: usize, except: Token) {
        let mut due = [None; 2];
        {
            let mut calls = self.turn_end_calls.borrow_mut();
            if !(1..=due.len()).contains(&calls.len().saturating_sub(earlier)) {
                return;
            }
            let others = calls.extract_if(earlier.., |token| *token != except);
            due.iter_mut()
                .zip(others)
                .for_each(|(it, token)| *it = Some(token));
        }
        let drivers = due.into_iter().flatten().filter_map(|it| self.driver(it));
        drivers.for_each(|driver| driver.on_turn_end());
    }

    /// Returns the count of calls.
    pub(super) fn make_turn_end_calls(&self) -> usize {
        let mut tokens = self.turn_end_calls.replace(self.spare_list.take());
        let count = tokens.len();
        let drivers = tokens.drain(..).filter_map(|it| self.driver(it));
        drivers.for_each(|driver| driver.on_turn_end());
        self.spare_list.set(tokens);
        count
    }
}

#[cold]
fn refuse_after_the_end(op: Op) -> Refused {
    Refused::new(op, io::Error::other("the loop has ended"))
}
