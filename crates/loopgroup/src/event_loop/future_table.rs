//! The futures that a loop owns, and which of them are ready.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};

use slab::Slab;

use super::shared::LoopShared;
use crate::promise::PromiseError;

/// A waker that is kept and used on one loop.
///
/// Nearly always the future to wake is the one that this loop was polling. Its index is then all
/// that is kept, which spares the atomic operations and the cache miss of a `Waker`.
pub(crate) enum LoopWaker {
    Own(usize),
    Foreign(Waker),
}

#[derive(Default)]
pub(super) struct FutureTable {
    pub(super) entries: RefCell<Slab<Entry>>,
    pub(super) ready: RefCell<VecDeque<usize>>,
    /// The future that is being polled: the address that its waker holds, and its index.
    pub(super) polling: Cell<Option<(usize, usize)>>,
}

pub(super) struct Entry {
    pub(super) woken: Woken,
    /// `None` while it is being polled.
    pub(super) running: Option<Running>,
}

/// Whether, and why, a future is among the ready ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Woken {
    No,
    Directly,
    ByWaker,
}

pub(super) struct Running {
    pub(super) job: Pin<Box<dyn Job>>,
    pub(super) wakeup: Arc<Wakeup>,
    /// Made of `wakeup` once, to spare each poll a change of its count.
    pub(super) waker: Waker,
    pub(super) origin: &'static Location<'static>,
}

pub(super) struct Wakeup {
    pub(super) home: Arc<LoopShared>,
    pub(super) index: usize,
    /// Set from a wake until the poll that it causes, and for good once the future is gone.
    pub(super) is_queued: AtomicBool,
    pub(super) is_cancelled: AtomicBool,
}

pub(super) trait Job {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()>;
    fn fail(self: Pin<&mut Self>, error: PromiseError);
}

impl FutureTable {
    #[inline]
    pub(super) fn ready(&self) -> usize {
        self.ready.borrow().len()
    }

    /// The index of the future that is being polled, if `waker` is its own.
    #[inline]
    pub(super) fn owner_of(&self, waker: &Waker) -> Option<usize> {
        let (address, index) = self.polling.get()?;
        (waker.data().addr() == address).then_some(index)
    }

    #[inline]
    pub(super) fn wake_directly(&self, index: usize) {
        self.enqueue(index, Woken::Directly);
    }

    /// A late wake may name an entry that is gone, or has a new future, which it does not harm.
    #[inline]
    pub(super) fn enqueue(&self, index: usize, how: Woken) {
        if let Some(entry) = self.entries.borrow_mut().get_mut(index) {
            if entry.woken == Woken::No {
                self.ready.borrow_mut().push_back(index);
            }
            entry.woken = entry.woken.max(how);
        }
    }

    /// Takes the future at `index` out for a poll.
    #[inline]
    pub(super) fn take(&self, index: usize) -> Option<Running> {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.get_mut(index)?;
        let running = entry.running.take()?;
        if std::mem::replace(&mut entry.woken, Woken::No) == Woken::ByWaker {
            running.wakeup.is_queued.swap(false, Ordering::Acquire);
        }
        Some(running)
    }
}
