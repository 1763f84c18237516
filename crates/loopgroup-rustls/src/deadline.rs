//! The time that a peer has for its part of the handshake.

use std::time::{Duration, Instant};

use loopgroup::{Chunk, StageContext};

/// The timer runs in this many steps. A loop that is held up costs the peer one of them at most.
const STEPS: u32 = 4;

/// It leaves out time in which the channel is paused or the loop is held up, since the peer cannot
/// have our answer then.
#[derive(Debug)]
pub(crate) struct Deadline {
    pub(crate) timeout: Duration,
    left: Duration,
    /// When the current step began, and for how long the channel had been paused until then.
    step_began: Option<(Instant, Duration)>,
}

impl Deadline {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            left: timeout,
            step_began: None,
        }
    }

    /// Sets the stage's timer.
    pub(crate) fn begin_step(&mut self, ctx: &mut StageContext<'_, Chunk>) {
        self.step_began = Some((ctx.now(), ctx.time_paused()));
        ctx.set_timer(self.step());
    }

    /// Returns whether the time is up.
    pub(crate) fn end_step(&mut self, ctx: &StageContext<'_, Chunk>) -> bool {
        if let Some((began, paused_before)) = self.step_began.take() {
            let paused = ctx.time_paused().saturating_sub(paused_before);
            let held_up = began.checked_add(self.step()).map(loopgroup::lateness);
            let waited = (ctx.now() - began).saturating_sub(paused + held_up.unwrap_or_default());
            self.left = self.left.saturating_sub(waited);
        }
        self.left.is_zero()
    }

    /// Rounded up, so that the steps cover the whole timeout.
    fn step(&self) -> Duration {
        self.timeout / STEPS + Duration::from_nanos(1)
    }
}
