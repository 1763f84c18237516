//! Bounds the log lines that a peer can cause.

use std::sync::Mutex;
use std::time::Duration;

use crate::sync::primitives::lock;
use crate::time::clock::{Clock, Time};

const BETWEEN_LINES: Duration = Duration::from_secs(1);

/// Lets a burst of lines through, and then one a second.
pub(crate) struct Throttle {
    burst: u32,
    state: Mutex<State>,
}

struct State {
    /// When the last line so far would have been written, had they come one a second. A line is
    /// suppressed if it would put this more than a burst ahead of now.
    caught_up_at: Time,
    suppressed: u64,
}

impl Throttle {
    pub(crate) const fn new(burst: u32) -> Self {
        let state = Mutex::new(State {
            caught_up_at: Time(0),
            suppressed: 0,
        });
        Self { burst, state }
    }

    /// If a line may be written now, returns how many were suppressed since the last.
    pub(crate) fn admit(&self) -> Option<u64> {
        let (now, mut state) = (Clock::System.now(), lock(&self.state));
        let caught_up_at = state.caught_up_at.max(now).after(BETWEEN_LINES);
        if caught_up_at.since(now) > self.burst * BETWEEN_LINES {
            state.suppressed += 1;
            return None;
        }
        state.caught_up_at = caught_up_at;
        Some(std::mem::take(&mut state.suppressed))
    }
}
