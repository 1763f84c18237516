//! The futures that a loop owns, and which of them are ready.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem;
use std::panic::Location;
use std::sync::atomic::Ordering;
use std::task::Waker;

use loopgroup_core::future_cell::{self, Recycling};

use crate::paged_slab::PagedSlab;
use crate::panics;
use crate::promise::{Header, PromiseError};
use crate::time::wheel::MAX_COMPACT;

pub(super) type Owner = future_cell::Owner<Header>;
/// Where a future was spawned.
pub(super) type Origin = &'static Location<'static>;

/// No entry has this index.
pub(super) const CALLER: u32 = MAX_COMPACT;

/// A waker that is kept and used on one loop.
///
/// Nearly always the future to wake is the one that this loop was polling. Its index is then all
/// that is kept, which spares the atomic operations and the cache miss of a `Waker`.
pub(crate) enum LoopWaker {
    Own(u32),
    Foreign(ForeignWaker),
}

/// Any other waker. Even dropping it runs user code.
pub(crate) struct ForeignWaker(pub(super) Waker);

impl Drop for ForeignWaker {
    fn drop(&mut self) {
        let waker = mem::replace(&mut self.0, Waker::noop().clone());
        panics::contain("a waker", || drop(waker));
    }
}

#[derive(Default)]
pub(super) struct FutureTable {
    entries: RefCell<PagedSlab<Entry>>,
    pub(super) ready: RefCell<VecDeque<Ready>>,
    /// How the future in its first poll has been woken, since it has no entry to say so.
    newcomer_woken: Cell<Woken>,
    /// The future that is being polled: the address that its waker holds, and its index.
    pub(super) polling: Cell<Option<(usize, u32)>>,
    /// Of the future that a manual loop's caller polls, whose index is [`CALLER`].
    pub(super) callers_waker: RefCell<Option<Waker>>,
    _recycling: Recycling,
}

pub(super) enum Ready {
    /// It gets an entry only if its first poll does not finish it.
    New(Owner, Origin),
    Woken(u32),
}

struct Entry {
    /// `None` while it is being polled.
    owner: Option<Owner>,
    origin: Origin,
    woken: Woken,
}

/// Whether, and why, a future is among the ready ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Woken {
    #[default]
    No,
    Directly,
    /// Its header's `is_queued` is set, and must be cleared before the poll.
    ByWaker,
}

impl FutureTable {
    /// Adds a future, as the last of the ready ones.
    #[inline(always)]
    pub(super) fn add(&self, owner: Owner, origin: Origin) {
        self.ready.borrow_mut().push_back(Ready::New(owner, origin));
    }

    /// The index that a new future will have if it is [kept](Self::keep) after this poll. Polls
    /// never nest, so no other can take it meanwhile.
    #[inline]
    pub(super) fn reserve(&self, owner: &Owner) -> u32 {
        let index = self.entries.borrow().vacant_key();
        owner.header().index.store(index, Ordering::Relaxed);
        expect_wakes(owner);
        self.newcomer_woken.set(Woken::No);
        index
    }

    pub(super) fn keep(&self, owner: Owner, origin: Origin) {
        let (owner, woken) = (Some(owner), self.newcomer_woken.get());
        let index = self.entries.borrow_mut().insert(Entry {
            owner,
            origin,
            woken,
        });
        if woken != Woken::No {
            self.ready.borrow_mut().push_back(Ready::Woken(index));
        }
    }

    #[inline]
    pub(super) fn ready(&self) -> usize {
        self.ready.borrow().len()
    }

    /// The index of the future that is being polled, if `waker` is its own.
    #[inline]
    pub(super) fn index_of(&self, waker: &Waker) -> Option<u32> {
        let (address, index) = self.polling.get()?;
        (waker.data().addr() == address).then_some(index)
    }

    /// A late wake may name an entry that is gone, or has a new future, which it does not harm.
    #[inline]
    pub(super) fn wake(&self, index: u32, how: Woken) {
        if let Some(entry) = self.entries.borrow_mut().get_mut(index) {
            if entry.woken == Woken::No {
                self.ready.borrow_mut().push_back(Ready::Woken(index));
            }
            entry.woken = entry.woken.max(how);
        } else if self
            .polling
            .get()
            .is_some_and(|(_, polled)| polled == index)
        {
            self.newcomer_woken.update(|woken| woken.max(how));
        }
    }

    /// Takes a future out for a poll, after which it is put back or removed.
    #[inline]
    pub(super) fn take(&self, index: u32) -> Option<(Owner, Origin)> {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.get_mut(index)?;
        let owner = entry.owner.take()?;
        if mem::replace(&mut entry.woken, Woken::No) == Woken::ByWaker {
            expect_wakes(&owner);
        }
        Some((owner, entry.origin))
    }

    #[inline]
    pub(super) fn put_back(&self, index: u32, owner: Owner) {
        self.entries.borrow_mut()[index].owner = Some(owner);
    }

    #[inline]
    pub(super) fn remove(&self, index: u32) {
        self.entries.borrow_mut().remove(index);
    }

    pub(super) fn take_all(&self) -> impl Iterator<Item = (Owner, Origin)> + use<> {
        let entries = self.entries.take().into_values();
        let new = self
            .ready
            .take()
            .into_iter()
            .filter_map(|ready| match ready {
                Ready::New(owner, origin) => Some((owner, origin)),
                Ready::Woken(_) => None,
            });
        (entries.filter_map(|entry| Some((entry.owner?, entry.origin)))).chain(new)
    }
}

impl Drop for FutureTable {
    /// A manual loop's caller can spawn after the loop has ended. Those promises must end too.
    fn drop(&mut self) {
        for (mut owner, _) in self.take_all() {
            owner.fail(PromiseError::Cancelled);
        }
    }
}

/// Pairs with the swap in the header's `wake`: the coming poll sees what the last waker did, and
/// the next waker sees the index.
#[inline]
fn expect_wakes(owner: &Owner) {
    owner.header().is_queued.swap(false, Ordering::AcqRel);
}
