//! Bytes on their way from the connection's consumer to the socket.

use loopgroup_core::{Batch, Chunk};

use super::own_bytes::OwnBytes;
use crate::sync::pressure::{Marks, Pressure};

/// The sending side, in the order of its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OutputPhase {
    Open,
    /// Users may write no more. The stages have yet to write their last bytes.
    Sealing,
    /// The peer gets what is queued, and then the end.
    Draining,
    Shut,
    /// Bytes were dropped.
    Failed,
}

/// Why bytes are written. Only those that a peer's own input causes can pause that input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Input,
    Other,
}

/// The consumer hears of every rise before the fall, since whoever saw the rise may be waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Writability {
    Writable,
    /// Unwritable, which the consumer has yet to hear.
    Risen,
    Unwritable,
}

/// Holds back the input of a peer that does not read the replies to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum AutoPause {
    Off,
    Released,
    Engaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sending {
    Idle,
    InFlight,
}

pub(super) struct Output {
    /// Written, and not with the selector.
    queue: Option<Batch>,
    /// The bytes of the queue and of the send in flight.
    queued: usize,
    /// The bytes that stages hold back, above the queue.
    staged: usize,
    sent: u64,
    own: OwnBytes,
    pub(super) phase: OutputPhase,
    sending: Sending,
    writability: Writability,
    auto_pause: AutoPause,
}

impl Output {
    pub(super) fn new(auto_pause: bool) -> Self {
        Self {
            queue: None,
            queued: 0,
            staged: 0,
            sent: 0,
            own: OwnBytes::default(),
            phase: OutputPhase::Open,
            sending: Sending::Idle,
            writability: Writability::Writable,
            auto_pause: match auto_pause {
                true => AutoPause::Released,
                false => AutoPause::Off,
            },
        }
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        self.queued
    }

    #[inline]
    pub(super) fn staged(&self) -> usize {
        self.staged
    }

    #[inline]
    pub(super) fn sent(&self) -> u64 {
        self.sent
    }

    /// The bytes that were written and are still to be sent.
    #[inline]
    pub(super) fn unsent(&self) -> usize {
        match self.phase {
            OutputPhase::Failed => 0,
            _ => self.queued + self.staged,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, chunk: Chunk, cause: Cause, new_batch: impl FnOnce() -> Batch) {
        self.queued += chunk.len();
        if cause == Cause::Input {
            self.own.add(chunk.len());
        }
        self.queue.get_or_insert_with(new_batch).push(chunk);
    }

    /// Follows writes, with the bytes that the stages now hold back.
    #[inline]
    pub(super) fn end_write(&mut self, staged: usize, cause: Cause, marks: &Marks) {
        if staged != self.staged {
            self.set_staged(staged, cause);
        }
        if self.unsent() > marks.high {
            self.raise_pressure();
            self.update_auto_pause(marks);
        } else if self.auto_pause == AutoPause::Engaged {
            self.update_auto_pause(marks);
        }
    }

    fn set_staged(&mut self, staged: usize, cause: Cause) {
        let staged = if self.phase > OutputPhase::Sealing {
            0
        } else {
            staged
        };
        // Bytes that a stage passes down were counted as it took them, and must not count again.
        if cause == Cause::Input {
            self.own.add(staged.saturating_sub(self.staged));
            self.own.subtract(self.staged.saturating_sub(staged));
        }
        self.staged = staged;
    }

    fn update_auto_pause(&mut self, marks: &Marks) {
        let unsent = self.unsent();
        let own = self.own.count(unsent);
        // At the cap even a small reply would be refused. Many staged bytes are a file's, which
        // count for no cap, or wait for input.
        let is_full = self.queued + self.staged.min(marks.high) >= marks.cap;
        self.auto_pause = match self.auto_pause {
            AutoPause::Released if own > marks.high || is_full && own > 0 => AutoPause::Engaged,
            AutoPause::Engaged if marks.is_drained(own) && !is_full => AutoPause::Released,
            unchanged => unchanged,
        };
    }

    #[inline]
    pub(super) fn pauses_input(&self) -> bool {
        self.auto_pause == AutoPause::Engaged
    }

    #[inline]
    pub(super) fn pressure(&self) -> Pressure {
        match self.writability {
            Writability::Writable => Pressure::Low,
            _ => Pressure::High,
        }
    }

    pub(super) fn raise_pressure(&mut self) {
        if self.writability == Writability::Writable {
            self.writability = Writability::Risen;
        }
    }

    /// A new consumer has not heard of a rise.
    pub(super) fn retell_pressure(&mut self) {
        if self.writability == Writability::Unwritable {
            self.writability = Writability::Risen;
        }
    }

    /// Whether the consumer is to be told that the connection is writable, or that it is not.
    #[inline]
    pub(super) fn writability_change(&self, marks: &Marks) -> Option<bool> {
        match self.writability {
            Writability::Writable => None,
            Writability::Risen => Some(false),
            Writability::Unwritable => marks.is_drained(self.unsent()).then_some(true),
        }
    }

    #[inline]
    pub(super) fn take_writability_change(&mut self, marks: &Marks) -> Option<bool> {
        let is_writable = self.writability_change(marks)?;
        self.writability = match is_writable {
            true => Writability::Writable,
            false => Writability::Unwritable,
        };
        Some(is_writable)
    }

    /// One send is in flight at a time, so that no later one can overtake a short one.
    #[inline]
    pub(super) fn begin_send(&mut self) -> Option<Batch> {
        if self.sending == Sending::InFlight {
            return None;
        }
        let batch = self.queue.take()?;
        self.sending = Sending::InFlight;
        Some(batch)
    }

    /// Counts `len` bytes that never enter the queue as the send in flight. Nothing may be queued.
    pub(super) fn begin_splice(&mut self, len: usize) {
        self.sending = Sending::InFlight;
        self.queued += len;
    }

    #[inline(always)]
    pub(super) fn count_sent(&mut self, count: usize, marks: &Marks) {
        self.queued -= count;
        self.sent += count as u64;
        self.own.on_sent(count, self.unsent());
        if self.pauses_input() {
            self.update_auto_pause(marks);
        }
    }

    pub(super) fn count_sent_past_queue(&mut self, count: usize, marks: &Marks) {
        self.queued += count;
        self.count_sent(count, marks);
    }

    /// Ends a splice whose last `count` bytes will never be sent.
    pub(super) fn abandon_splice(&mut self, count: usize) {
        self.sending = Sending::Idle;
        self.queued -= count;
    }

    /// The system took `count` bytes and left `rest`. Returns a batch that is empty now, if any.
    #[inline]
    pub(super) fn end_send(
        &mut self,
        count: usize,
        mut rest: Batch,
        marks: &Marks,
    ) -> Option<Batch> {
        self.sending = Sending::Idle;
        self.count_sent(count, marks);
        if rest.is_empty() {
            return Some(rest);
        }
        let mut later = self.queue.take();
        later.iter_mut().for_each(|later| rest.append(later));
        self.queue = Some(rest);
        later
    }

    pub(super) fn fail(&mut self, marks: &Marks) {
        self.phase = OutputPhase::Failed;
        self.staged = 0;
        self.update_auto_pause(marks);
    }

    /// Takes the queue of a failed output. Dropping its chunks runs user code.
    pub(super) fn take_discarded(&mut self) -> Option<Batch> {
        let batch = self.queue.take_if(|_| self.phase == OutputPhase::Failed)?;
        self.queued -= batch.len();
        Some(batch)
    }
}
