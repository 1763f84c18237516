//! The one rule behind every timeout of the server: only a client's own silence counts.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use super::peer::{Delivery, Peer};

/// How often the client is checked on within one limit.
const CHECKS: u32 = 4;
/// A timer that is later than this shows that the loop was held up.
const JITTER: Duration = Duration::from_millis(10);

/// Ends once a client has kept us waiting for `limit`. Two kinds of time are not counted:
///
/// - while the client is still taking our output, since what it must answer may be at the end of it;
/// - while our loop is held up, or does not poll this, since we could not have heard it.
pub(super) struct Silence {
    peer: Peer,
    limit: Duration,
    deadline: Instant,
    next_check: Instant,
    sleep: loopgroup::Sleep,
    excuse: Excuse,
    output: Output,
    phase: Phase,
}

/// Which of our output a client may still be taking, without being called silent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Excuse {
    /// What was written before the first check. Or a busy connection would hide a stalled body.
    EarlierOutput,
    /// All, until a check finds none left. hyper writes a ping only when there is room for it.
    AnyOutput,
}

/// What the last check found of our output.
#[derive(Clone, Copy)]
enum Output {
    Unchecked,
    /// The client has acknowledged so many of the first `end` bytes.
    OnItsWay {
        acknowledged: u64,
        end: u64,
    },
    Delivered,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Counting,
    /// The deadline passed while the loop was held up, so input may be waiting unread.
    Grace,
    Over,
}

impl Silence {
    pub(super) fn new(peer: Peer, limit: Duration) -> Self {
        let now = loopgroup::now();
        let next_check = now + limit / CHECKS;
        Self {
            peer,
            limit,
            deadline: now + limit,
            next_check,
            sleep: loopgroup::sleep_until(next_check),
            excuse: Excuse::EarlierOutput,
            output: Output::Unchecked,
            phase: Phase::Counting,
        }
    }

    /// For the timers that hyper sets.
    pub(super) fn until(peer: Peer, deadline: Instant) -> Self {
        Self {
            excuse: Excuse::AnyOutput,
            ..Self::new(peer, deadline.saturating_duration_since(loopgroup::now()))
        }
    }

    /// Begins to count anew. It happens after every request, so it leaves the loop's timer alone
    /// where it can.
    #[inline]
    pub(super) fn restart_until(&mut self, deadline: Instant) {
        if self.phase == Phase::Counting && deadline >= self.next_check {
            (self.deadline, self.output) = (deadline, Output::Unchecked);
        } else {
            *self = Self::until(self.peer, deadline);
        }
    }

    /// Puts the deadline off to a whole limit from now, unless it is later already.
    pub(super) fn put_off(&mut self) {
        self.deadline = self.deadline.max(loopgroup::now() + self.limit);
        self.phase = Phase::Counting;
    }

    fn check(&mut self) {
        let (now, step) = (loopgroup::now(), self.limit / CHECKS);
        let lateness = loopgroup::lateness(self.next_check);
        if self.is_taking_output() {
            self.put_off();
        } else if self.next_check < self.deadline {
            let excused = (self.deadline + lateness).min(now + self.limit);
            self.deadline = self.deadline.max(excused);
        } else if lateness > JITTER && self.phase == Phase::Counting {
            (self.phase, self.deadline) = (Phase::Grace, now + step);
        } else {
            self.phase = Phase::Over;
            return;
        }
        self.next_check = self.deadline.min(now + step);
        self.sleep = loopgroup::sleep_until(self.next_check);
    }

    fn is_taking_output(&mut self) -> bool {
        if let Output::Delivered = self.output {
            return false;
        }
        let Delivery {
            acknowledged,
            written,
        } = self.peer.delivery();
        let (has_progressed, end) = match self.output {
            Output::OnItsWay {
                acknowledged: before,
                end,
            } => {
                let end = if self.excuse == Excuse::AnyOutput {
                    written
                } else {
                    end
                };
                (acknowledged > before, end)
            }
            _ => (acknowledged < written, written),
        };
        self.output = match acknowledged < end {
            true => Output::OnItsWay { acknowledged, end },
            false => Output::Delivered,
        };
        has_progressed
    }
}

impl Future for Silence {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        while self.phase != Phase::Over {
            ready!(Pin::new(&mut self.sleep).poll(cx));
            self.check();
        }
        Poll::Ready(())
    }
}
