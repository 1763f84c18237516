//! After the loop was held up, keeps its timers waiting until it has seen what the kernel has.
//!
//! Bytes may have arrived in time while a task, a handler or the system held the loop. A timeout
//! that fired ahead of them would blame the peer for our own delay.

use std::time::Duration;

use loopgroup_core::Token;

use crate::time::clock::Time;

/// With this long between two selects, the loop counts as held up. A busy turn takes under 2 ms.
const HELD_UP: Duration = Duration::from_millis(5);
/// Busy peers never let the selector run dry. So catching up also ends after this many turns in a
/// row that have only served sources again.
const MAX_REPEAT_TURNS: u32 = 3;

/// How a turn began.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Selected {
    Skipped,
    Polled,
    Slept,
}

pub(super) struct CatchUp {
    /// The last reading of the clock in a turn that selected.
    last_select: Time,
    /// Timers that were due by this time have waited for the events, and need not wait again.
    cleared: Time,
    state: State,
}

enum State {
    UpToDate,
    /// The loop may have been held up. That costs nothing until a timer is due.
    Behind,
    UnderWay(Progress),
}

struct Progress {
    began: Time,
    was_held_again: bool,
    /// By the index of each source that there was at the beginning.
    is_served: Vec<bool>,
    repeat_turns: u32,
}

impl CatchUp {
    pub(super) fn new(now: Time) -> Self {
        Self {
            last_select: now,
            cleared: now,
            state: State::UpToDate,
        }
    }

    #[inline]
    pub(super) fn is_under_way(&self) -> bool {
        matches!(self.state, State::UnderWay(_))
    }

    /// Up to when timers may fire, unless the loop catches up first.
    #[inline]
    pub(super) fn horizon(&self, now: Time) -> Time {
        match self.state {
            State::UpToDate => now,
            State::Behind | State::UnderWay(_) => self.cleared,
        }
    }

    #[inline]
    pub(super) fn note_event(&mut self, token: Token) {
        if let State::UnderWay(progress) = &mut self.state
            && let Some(is_served @ false) = progress.is_served.get_mut(token.index() as usize)
        {
            *is_served = true;
            progress.repeat_turns = 0;
        }
    }

    /// Follows the events of each turn in which the loop has a timer.
    #[inline]
    pub(super) fn note_turn(
        &mut self,
        selected: Selected,
        events: usize,
        deadline: Time,
        now: Time,
    ) {
        // A sleep that ended without an event has shown that nothing came until then.
        let seen_until = match (selected, events) {
            (Selected::Slept, 0) => deadline,
            _ => self.last_select,
        };
        let was_held = now.since(seen_until) > HELD_UP;
        match &mut self.state {
            State::UnderWay(progress) => progress.was_held_again |= was_held,
            state if was_held => *state = State::Behind,
            state if selected != Selected::Skipped && events == 0 => *state = State::UpToDate,
            _ => {}
        }
        if selected != Selected::Skipped {
            self.last_select = now;
        }
    }

    /// Every source has an index below `sources`.
    #[cold]
    pub(super) fn begin(&mut self, sources: usize, now: Time) {
        self.last_select = now;
        self.state = State::UnderWay(Progress {
            began: now,
            was_held_again: false,
            is_served: vec![false; sources],
            repeat_turns: 0,
        });
    }

    /// Follows each turn's extra selects.
    pub(super) fn end_turn(&mut self, has_run_dry: bool, now: Time) {
        let State::UnderWay(progress) = &mut self.state else {
            return;
        };
        progress.repeat_turns += 1;
        if has_run_dry || progress.repeat_turns > MAX_REPEAT_TURNS {
            // The timers that it began for fire either way, or endless delays would starve them.
            (self.cleared, self.state) = match progress.was_held_again {
                true => (progress.began, State::Behind),
                false => (now, State::UpToDate),
            };
        }
    }
}
