//! A queue that any thread adds to, and that a loop takes whole.
//!
//! The gate is read and written under the queue's lock, so a submitter need not be counted in it:
//! one that finds the gate open is ahead of the last drain, and one that finds its bit set is
//! ahead of the drain that the bit causes. That halves the atomic operations of a submission.

use std::collections::VecDeque;

use super::gate::{Gate, Posted};
use super::primitives::{Mutex, MutexGuard, lock};

pub(crate) struct SwapQueue<T>(Mutex<Contents<T>>);

struct Contents<T> {
    items: VecDeque<T>,
    taken: usize,
}

/// The locked queue of an open gate.
pub(crate) struct Locked<'a, T> {
    contents: MutexGuard<'a, Contents<T>>,
    gate: &'a Gate,
}

impl<T> SwapQueue<T> {
    pub(crate) fn new() -> Self {
        let items = VecDeque::new();
        Self(Mutex::new(Contents { items, taken: 0 }))
    }

    /// `None` if `gate` is closed.
    #[inline]
    pub(crate) fn enter<'a>(&'a self, gate: &'a Gate) -> Option<Locked<'a, T>> {
        let contents = lock(&self.0);
        (!gate.is_closed()).then_some(Locked { contents, gate })
    }

    /// Moves all to the end of `batch`. The two trade buffers if they can, so neither allocates.
    pub(crate) fn take(&self, batch: &mut VecDeque<T>) {
        let mut contents = lock(&self.0);
        contents.taken = contents.taken.wrapping_add(contents.items.len());
        if batch.is_empty() {
            std::mem::swap(&mut contents.items, batch);
        } else {
            batch.append(&mut contents.items);
        }
    }

    /// How many items were ever added. It wraps around.
    pub(crate) fn added(&self) -> usize {
        let contents = lock(&self.0);
        contents.taken.wrapping_add(contents.items.len())
    }
}

impl<T> Locked<'_, T> {
    #[inline]
    pub(crate) fn items(&mut self) -> &mut VecDeque<T> {
        &mut self.contents.items
    }

    /// Announces what was added. Calls `wake` if the loop sleeps and nobody has woken it yet.
    #[inline]
    pub(crate) fn leave(self, posted: Posted, wake: impl FnOnce()) {
        let must_wake = self.gate.announce(posted);
        drop(self.contents);
        if must_wake {
            wake();
        }
    }
}
