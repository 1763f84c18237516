//! The write timeout: tells a peer that takes bytes slowly from one that takes none.
//!
//! The end of a send is a poor sign of life. A system with a large buffer takes more only when a
//! third of that has drained, which a slow peer may need minutes for. So while bytes wait, the
//! count of those that the peer has acknowledged is looked at now and then.

use std::time::Duration;

use crate::time::clock::Time;

/// A silent peer is found out at most one part in this many late.
const CHECKS_PER_TIMEOUT: u32 = 8;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// Exists while bytes wait for the peer.
#[derive(Debug)]
pub(super) struct Stall {
    last_progress: Time,
    /// The time and the result of the last look, if the system can tell.
    last_check: Option<(Time, i64)>,
}

impl Stall {
    pub(super) fn new(now: Time, acknowledged: Option<i64>) -> Self {
        Self {
            last_progress: now,
            last_check: acknowledged.map(|count| (now, count)),
        }
    }

    pub(super) fn on_progress(&mut self, now: Time) {
        self.last_progress = now;
    }

    pub(super) fn deadline(&self, timeout: Duration) -> Time {
        let end = self.last_progress.after(timeout);
        let interval = SHORTEST_INTERVAL.max(timeout / CHECKS_PER_TIMEOUT);
        let next_check = |(last, _): (Time, _)| end.min(last.after(interval));
        self.last_check.map_or(end, next_check)
    }

    /// Looks for progress, and returns whether there has been none for `timeout`.
    pub(super) fn check(
        &mut self,
        now: Time,
        acknowledged: Option<i64>,
        timeout: Duration,
    ) -> bool {
        if self
            .last_check
            .zip(acknowledged)
            .is_some_and(|((_, before), count)| count > before)
        {
            self.on_progress(now);
        }
        self.last_check = acknowledged.map(|count| (now, count));
        now >= self.last_progress.after(timeout)
    }
}
