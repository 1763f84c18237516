//! What a loop records of itself as it runs: its counts, its busy time, and the user code that it
//! is in. `metrics` reads the first two, and the watchdog the last.

pub(crate) mod activity;
#[cfg(feature = "metrics")]
pub(crate) mod exported;
pub(crate) mod stats;
mod stopwatch;
pub(crate) mod throttle;
pub(crate) mod watchdog;
