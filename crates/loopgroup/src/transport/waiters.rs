//! The futures that wait for one direction of a descriptor, first come, first served.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use loopgroup_core::Ready;

/// A place in the queue. A waiter whose ticket has left the queue has been woken.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

/// The two addresses that [`Waker::will_wake`] compares.
type WakerId = (usize, usize);

/// No waker is cloned, called or dropped while a cell here is borrowed: it may be user code.
#[derive(Default)]
pub(super) struct Waiters {
    queue: RefCell<BTreeMap<Ticket, Waker>>,
    next_ticket: Cell<Ticket>,
    /// The wakers of waits that were dropped. They are still woken, since a `poll_` function that
    /// is built on an `async fn` makes a new future for each poll, and drops it at once.
    cancelled: RefCell<BTreeMap<WakerId, Waker>>,
    /// What the last wake-up was for.
    latest: Cell<Option<Ready>>,
    /// The same until a wait has ended with it. A wait that begins meanwhile ends at once.
    unclaimed: Cell<Option<Ready>>,
}

impl Waiters {
    pub(super) fn any(&self) -> bool {
        !self.queue.borrow().is_empty() || !self.cancelled.borrow().is_empty()
    }

    /// Polls the wait that keeps its place in `ticket`, which is `None` before and after.
    pub(super) fn poll(&self, ticket: &mut Option<Ticket>, waker: &Waker) -> Poll<Ready> {
        let answer = match ticket {
            None => self.unclaimed.get(),
            Some(ticket) => match self.queue.borrow().get(ticket) {
                None => self.latest.get(),
                Some(kept) if kept.will_wake(waker) => return Poll::Pending,
                Some(_) => None,
            },
        };
        if let Some(ready) = answer {
            self.unclaimed.set(None);
            *ticket = None;
            return Poll::Ready(ready);
        }
        let take_next = || (self.next_ticket).replace(Ticket(self.next_ticket.get().0 + 1));
        let (ticket, waker) = (*ticket.get_or_insert_with(take_next), waker.clone());
        let _replaced = self.queue.borrow_mut().insert(ticket, waker);
        Poll::Pending
    }

    /// Gives up a place. If its wait had been woken, returns for what: another should have it.
    pub(super) fn cancel(&self, ticket: Ticket) -> Option<Ready> {
        let Some(waker) = self.queue.borrow_mut().remove(&ticket) else {
            return self.latest.get();
        };
        let vtable = std::ptr::from_ref(waker.vtable());
        let id = (waker.data().addr(), vtable.addr());
        let _replaced = self.cancelled.borrow_mut().insert(id, waker);
        None
    }

    /// Ends the first `count` waits with `ready`. Their wakers, and those of all cancelled waits,
    /// go to `wake`.
    pub(super) fn wake(&self, ready: Ready, count: usize, mut wake: impl FnMut(Waker)) {
        if count == 0 || !self.any() {
            return;
        }
        self.latest.set(Some(ready));
        self.unclaimed.set(Some(ready));
        let first = || self.queue.borrow_mut().pop_first().map(|(_, waker)| waker);
        std::iter::from_fn(first).take(count).for_each(&mut wake);
        self.cancelled.take().into_values().for_each(wake);
    }
}
