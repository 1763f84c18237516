//! Drives a loop whose time jumps whenever it is idle.

use std::io;
use std::time::Duration;

use loopgroup_core::policy;

use super::builder::GroupBuilder;
use super::handle::GroupHandle;
use super::manual::ManualLoop;
use crate::event_loop::{Progress, Runner};
use crate::memory::{Socketless, Switch};
use crate::time::clock::{Time, VirtualClock};

/// How often a simulation looks whether its blocking work has ended.
const BLOCKING_POLL: Duration = Duration::from_millis(1);

impl GroupBuilder {
    /// Makes a [simulation](ManualLoop::simulation) with this builder's other settings. It has a
    /// clock, a backend and a select strategy of its own.
    ///
    /// # Errors
    ///
    /// If a factory panics.
    pub fn build_simulation(self, seed: u64) -> io::Result<ManualLoop> {
        let manual = self.build_socketless()?;
        manual.enter(|_| Switch::seed(seed));
        Ok(manual)
    }

    /// A simulation in which deliveries are neither cut nor shuffled.
    pub(crate) fn build_socketless(self) -> io::Result<ManualLoop> {
        let clock = VirtualClock::new();
        // Another strategy might skip a select, and a turn would look idle that is not.
        let strategy = policy::block_when_idle();
        let builder = self.provider(Socketless).select_strategy(strategy);
        let mut manual = builder.simulated(&clock).build_manual()?;
        manual.simulation = Some(Simulation(clock));
        Ok(manual)
    }
}

impl GroupHandle {
    pub(crate) fn is_simulated(&self) -> bool {
        self.loops()[0].0.settings.is_simulated
    }
}

pub(super) struct Simulation(VirtualClock);

impl Simulation {
    /// Takes a turn. If that finds nothing to do, time moves to the next timer, or to `limit` if
    /// that is sooner. Returns `None` if there is nothing to do and nowhere to move.
    pub(super) fn step(&self, runner: &mut Runner, limit: Time) -> Option<Progress> {
        // Asked first: a job that ends later may have posted work that the turn did not see.
        if !runner.reactor().shared.settings.blocking.is_idle() {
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
