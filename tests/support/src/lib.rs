//! What the integration tests share.

#![forbid(unsafe_code)]

mod backend;
mod example;
mod file;
mod journal;
mod log;
mod peers;
mod process;

use std::time::{Duration, Instant};

pub use backend::TestBackend;
pub use example::{Example, Exit};
pub use file::file_of;
pub use journal::Journal;
pub use log::capture_log;
use loopgroup::{Promise, PromiseError};
pub use peers::{Echo, connect, connect_to, pattern, uninterrupted};
#[cfg(target_os = "linux")]
pub use process::assert_no_leak;
pub use process::{alone, alone_for_each};

/// How long a test waits for something that must happen.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// How `promise` ends. It panics if that takes longer than [`PATIENCE`].
#[track_caller]
pub fn outcome<T: Send + 'static>(promise: Promise<T>) -> Result<T, PromiseError> {
    let outcome = promise.wait_timeout(PATIENCE);
    assert!(
        !matches!(outcome, Err(PromiseError::TimedOut)),
        "the promise never ended"
    );
    outcome
}

/// The value of `promise`. It panics if there is none within [`PATIENCE`].
#[track_caller]
pub fn value<T: Send + 'static>(promise: Promise<T>) -> T {
    outcome(promise).expect("the promise failed")
}

/// Waits for a state that no event announces. It panics if that takes longer than [`PATIENCE`].
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}
