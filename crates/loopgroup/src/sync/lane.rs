//! A list that any thread adds to, and that a loop takes whole.
//!
//! The gate is read and written under the list's lock, so a submitter need not be counted in it:
//! one that finds the gate open is ahead of the last drain, and one that finds its news there is
//! ahead of the drain that follows the news. That halves the atomic operations of a submission.

use std::collections::VecDeque;

use super::gate::{Gate, Posted};
use super::primitives::{Mutex, MutexGuard, lock};

pub(crate) struct Lane<T>(Mutex<Contents<T>>);

struct Contents<T> {
    items: VecDeque<T>,
    taken: usize,
}

/// The locked list of an open gate.
pub(crate) struct Entry<'a, T> {
    contents: MutexGuard<'a, Contents<T>>,
    gate: &'a Gate,
}

impl<T> Lane<T> {
    pub(crate) fn new() -> Self {
        let items = VecDeque::new();
        Self(Mutex::new(Contents { items, taken: 0 }))
    }

    /// `None` if `gate` is closed.
    #[inline]
    pub(crate) fn enter<'a>(&'a self, gate: &'a Gate) -> Option<Entry<'a, T>> {
        let contents = lock(&self.0);
        (!gate.is_closed()).then_some(Entry { contents, gate })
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

impl<T> Entry<'_, T> {
    #[inline]
    pub(crate) fn items(&mut self) -> &mut VecDeque<T> {
        &mut self.contents.items
    }

    /// Announces what was added. Calls `wake` if the loop sleeps and nobody has woken it yet.
    #[inline]
    pub(crate) fn leave(self, news: Posted, wake: impl FnOnce()) {
        let must_wake = self.gate.announce(news);
        drop(self.contents);
        if must_wake {
            wake();
        }
    }
}
