//! The counters of one loop. Any thread may read them, even while the loop is stuck.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::telemetry::stopwatch::Stopwatch;

/// A number that one thread writes, which spares it an atomic read-modify-write.
#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub(crate) fn add(&self, amount: usize) {
        self.set(self.get().wrapping_add(amount as u64));
    }

    #[inline]
    pub(crate) fn subtract(&self, amount: usize) {
        self.set(self.get().wrapping_sub(amount as u64));
    }
}

/// Written by the loop alone, but for `panics`.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Stats {
    pub(crate) connections: Counter,
    pub(crate) bytes_received: Counter,
    pub(crate) bytes_sent: Counter,
    pub(crate) bytes_queued: Counter,
    /// Tasks that the loop gave itself, and that took the shortcut around its queue.
    pub(crate) local_tasks: Counter,
    pub(crate) tasks_run: Counter,
    pub(crate) tasks_dropped: Counter,
    /// Tasks that a user's queue took and never gave to the loop. It wraps around at 32 bits.
    pub(crate) tasks_evicted: Counter,
    pub(crate) timers: Counter,
    pub(crate) turns: Counter,
    pub(crate) wake_ups: Counter,
    pub(crate) accept_errors: Counter,
    pub(crate) busy: Stopwatch,
}
