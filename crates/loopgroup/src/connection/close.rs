//! How far a connection is on its way from open to gone, and why.
//!
//! A close sends what is queued, ends the output, and lingers: it discards input until the peer
//! ends too. An abort skips all that. Both then detach, and the socket is closed once the selector
//! has let go of it.

use std::time::Duration;

use super::limits::Limits;
use super::reason::CloseReason;
use crate::time::clock::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Open,
    /// The consumer hears no more, until the end.
    Closing,
    Lingering,
    /// The selector is yet to be told to let go.
    Leaving,
    Detaching,
    /// Detaching, to go on at another loop.
    Moving,
    Detached,
    Gone,
}

/// What a close for an error does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnFailure {
    SendQueued,
    Reset,
}

pub(super) struct Close {
    pub(super) phase: Phase,
    pub(super) on_failure: OnFailure,
    /// Boxed, since an open connection seldom has one.
    ending: Option<Box<Ending>>,
}

struct Ending {
    reason: CloseReason,
    is_reset: bool,
    /// Reading ends at this time, whatever the peer does.
    limit: Time,
    /// Lingering ends at this time, unless the peer sends something.
    silence_end: Time,
    /// Overrides both while the peer has bytes of ours to take.
    not_before: Time,
}

impl Close {
    pub(super) fn new() -> Self {
        Self {
            phase: Phase::Open,
            on_failure: OnFailure::SendQueued,
            ending: None,
        }
    }

    pub(super) fn reason(&self) -> Option<&CloseReason> {
        Some(&self.ending.as_ref()?.reason)
    }

    /// The first failure stays, and replaces a clean reason.
    pub(super) fn note_reason(&mut self, reason: CloseReason) {
        match &mut self.ending {
            Some(ending) if ending.reason.is_clean() && !reason.is_clean() => {
                ending.reason = reason;
            }
            Some(_) => {}
            None => {
                self.ending = Some(Box::new(Ending {
                    reason,
                    is_reset: false,
                    limit: Time::NEVER,
                    silence_end: Time::NEVER,
                    not_before: Time(0),
                }));
            }
        }
    }

    pub(super) fn note_reset(&mut self, reason: CloseReason) {
        self.note_reason(reason);
        self.change(|ending| ending.is_reset = true);
    }

    pub(super) fn is_reset(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.is_reset)
    }

    /// Starts the time that is left for reading, the first time only. Returns whether it did.
    pub(super) fn limit_reading(&mut self, now: impl Fn() -> Time, limits: &Limits) -> bool {
        // A limit that never comes must still differ from one that has not been set.
        let limit = || {
            now()
                .after(limits.linger_limit)
                .min(Time(Time::NEVER.0 - 1))
        };
        let unlimited = self.ending.as_mut().filter(|it| it.limit == Time::NEVER);
        unlimited.map(|ending| ending.limit = limit()).is_some()
    }

    pub(super) fn begin_lingering(&mut self, now: Time, limits: &Limits) {
        self.phase = Phase::Lingering;
        self.limit_reading(|| now, limits);
        self.prolong_lingering(now, limits);
    }

    pub(super) fn prolong_lingering(&mut self, now: Time, limits: &Limits) {
        self.change(|ending| ending.silence_end = now.after(limits.linger_silence));
    }

    pub(super) fn postpone(&mut self, now: Time, by: Duration) {
        self.change(|ending| ending.not_before = now.after(by));
    }

    /// When to stop waiting for the peer's end.
    pub(super) fn deadline(&self) -> Time {
        let deadline = |it: &Ending| it.limit.min(it.silence_end).max(it.not_before);
        self.ending.as_deref().map_or(Time::NEVER, deadline)
    }

    fn change(&mut self, change: impl FnOnce(&mut Ending)) {
        self.ending.as_deref_mut().map(change);
    }
}
