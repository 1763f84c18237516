//! What has been done and checked so far.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) struct Count(AtomicUsize);

impl Count {
    pub(crate) const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

pub(crate) struct Ledger {
    pub(crate) bytes: Count,
    pub(crate) connections: Count,
    pub(crate) datagrams: Count,
    pub(crate) resets: Count,
    pub(crate) handlers_begun: Count,
    pub(crate) handlers_ended: Count,
    pub(crate) panics_raised: Count,
    pub(crate) panics_reported: Count,
    pub(crate) tasks: Count,
    pub(crate) timers: Count,
    pub(crate) groups: Count,
}

pub(crate) static LEDGER: Ledger = Ledger {
    bytes: Count::new(),
    connections: Count::new(),
    datagrams: Count::new(),
    resets: Count::new(),
    handlers_begun: Count::new(),
    handlers_ended: Count::new(),
    panics_raised: Count::new(),
    panics_reported: Count::new(),
    tasks: Count::new(),
    timers: Count::new(),
    groups: Count::new(),
};

/// Unwinds without the panic hook, which ends the process.
pub(crate) fn panic_on_purpose() -> ! {
    LEDGER.panics_raised.add(1);
    std::panic::resume_unwind(Box::new("on purpose"))
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MiB checked", self.bytes.get() >> 20)?;
        let counts = [
            (&self.connections, "connections"),
            (&self.datagrams, "datagrams"),
            (&self.resets, "resets"),
            (&self.panics_raised, "panics"),
            (&self.tasks, "tasks"),
            (&self.timers, "timers"),
            (&self.groups, "groups"),
        ];
        let show = |(count, what): &(&Count, &str)| write!(f, ", {} {what}", count.get());
        counts.iter().try_for_each(show)
    }
}
