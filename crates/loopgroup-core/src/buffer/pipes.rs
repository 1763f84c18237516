//! One loop's pipes: how many it may have, and the empty ones that wait for another use.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::pipe::Pipe;

/// Each takes two descriptors, and counts against the user's allowance of pipe memory.
const MAX_OPEN: usize = 16;
const MAX_SPARE: usize = 4;
/// After a failure, this many reads copy before a pipe is tried again.
const SKIPS_AFTER_FAILURE: u32 = 64;

/// It has a lock only because events, and so the pipes in them, may be sent to another thread.
#[derive(Debug, Default)]
pub(super) struct Pipes(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    spares: Vec<Pipe>,
    in_use: usize,
    keeps_spares: bool,
    skips: u32,
}

impl Pipes {
    /// An empty pipe, which must be [given back](Self::give).
    pub(super) fn take(&self) -> Option<Pipe> {
        let mut state = self.state();
        if state.skips > 0 || state.in_use >= MAX_OPEN {
            state.skips = state.skips.saturating_sub(1);
            return None;
        }
        let pipe = state.spares.pop().or_else(|| Pipe::open().ok());
        match pipe {
            Some(_) => state.in_use += 1,
            None => state.skips = SKIPS_AFTER_FAILURE,
        }
        pipe
    }

    pub(super) fn give(&self, pipe: Pipe, is_empty: bool) {
        let mut state = self.state();
        state.in_use -= 1;
        if is_empty && state.keeps_spares && state.spares.len() < MAX_SPARE {
            state.spares.push(pipe);
        }
    }

    /// The system would not splice, and is unlikely to the next time.
    pub(super) fn note_refusal(&self) {
        self.state().skips = SKIPS_AFTER_FAILURE;
    }

    pub(super) fn are_all_in_use(&self) -> bool {
        self.state().in_use >= MAX_OPEN
    }

    /// Returns the earlier setting.
    pub(super) fn keep_spares(&self, keep: bool) -> bool {
        let mut state = self.state();
        if !keep {
            state.spares.clear();
        }
        std::mem::replace(&mut state.keeps_spares, keep)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
