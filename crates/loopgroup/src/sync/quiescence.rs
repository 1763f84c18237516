//! Finds the moment when no loop of a group has work, or can be given any by another.
//!
//! A loop counts as busy from before it clears a gate's bit for work that holds the shutdown,
//! until it has run out of such work. So a task on its way between loops always shows: in its
//! sender's count, in the receiver's gate, or in the receiver's count.

use super::gate::{Gate, Posted};
use super::primitives::{Mutex, lock};

pub(crate) struct Quiescence<T>(Mutex<Tally<T>>);

struct Tally<T> {
    busy: usize,
    idle_since: T,
}

impl<T: Copy + Ord> Quiescence<T> {
    /// All `loops` start busy, and are first marked idle when they have seen the shutdown.
    pub(crate) fn new(loops: usize, now: T) -> Self {
        Self(Mutex::new(Tally {
            busy: loops,
            idle_since: now,
        }))
    }

    /// An idle loop has work again, or a guard was taken.
    pub(crate) fn mark_busy(&self) {
        lock(&self.0).busy += 1;
    }

    /// A busy loop has run out of work, or a guard was dropped.
    pub(crate) fn mark_idle(&self, now: T) {
        let mut tally = lock(&self.0);
        tally.busy -= 1;
        tally.idle_since = tally.idle_since.max(now);
    }

    /// Since when the whole group has been without work, if it is.
    pub(crate) fn quiet_since<'a>(&self, mut gates: impl Iterator<Item = &'a Gate>) -> Option<T> {
        let tally = lock(&self.0);
        let has_work =
            |gate: &Gate| !gate.is_closed() && gate.posted().is_some_and(Posted::holds_shutdown);
        (tally.busy == 0 && !gates.any(has_work)).then_some(tally.idle_since)
    }
}
