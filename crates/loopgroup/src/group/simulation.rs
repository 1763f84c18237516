//! Drives a loop whose time jumps whenever it is idle.

use std::time::Duration;

use crate::event_loop::{Progress, Runner};
use crate::time::clock::{Time, VirtualClock};

/// How often a simulation looks whether its blocking work has ended.
const BLOCKING_POLL: Duration = Duration::from_millis(1);

pub(super) struct Simulation(pub(super) VirtualClock);

impl Simulation {
    /// Takes a turn. If that finds nothing to do, time moves to the next timer, or to `limit` if
    /// that is sooner. Returns `None` if there is nothing to do and nowhere to move.
    pub(super) fn step(&self, runner: &mut Runner, limit: Time) -> Option<Progress> {
        // Asked first: a job that ends later may have posted work that the turn did not see.
        if !runner.reactor().shared.settings.blocking.jobs.is_idle() {
            return Some(runner.step(Some(BLOCKING_POLL)));
        }
        let progress = runner.step(Some(Duration::ZERO));
        if matches!(progress, Progress::Handled(_)) && runner.was_idle() {
            let (now, deadline) = (runner.reactor().now(), runner.next_deadline());
            let next = deadline.min(limit);
            if next == Time::NEVER || deadline > now && limit <= now {
                return None;
            }
            self.0.advance(next.since(now));
        }
        Some(progress)
    }
}
