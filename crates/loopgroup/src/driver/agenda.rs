//! What waits on a connection: notices for its consumer, promises, a pipe, and files.

use std::collections::VecDeque;
use std::io;

use loopgroup_core::Piped;

use super::file_queue::{FileQueue, Item};
use crate::channel::{ChannelEvent, Ending, Move, WriteError};
use crate::connection::{Cause, CloseReason, Connection, OutputPhase};
use crate::promise::Completer;

/// Something for the consumer, other than input.
pub(crate) enum Notice {
    Writability(bool),
    Event(ChannelEvent),
    Error(io::Error),
    /// The consumer's deadline has passed.
    Timer,
    Shutdown,
}

pub(super) enum Entry {
    Notice(Notice, Cause),
    /// It waits its turn, so that the consumer hears the notices that came before it.
    End(Ending),
}

/// Most connections have none, and one is dropped as soon as it is empty.
#[derive(Default)]
pub(super) struct Agenda {
    pub(super) entries: VecDeque<Entry>,
    /// Each with the count of sent bytes that ends it, once no stage holds bytes back.
    flushes: VecDeque<(Option<u64>, Completer<()>)>,
    pub(super) when_writable: VecDeque<Completer<()>>,
    pub(super) moves: VecDeque<Move>,
    /// Why bytes that were accepted never reached the queue. It fails every later flush.
    pub(super) loss: Option<CloseReason>,
    /// The rest of a splice, which waits for room in the socket.
    pub(super) piped: Option<Piped>,
    pub(super) files: Option<Box<FileQueue>>,
}

/// A promise, and how it is to end.
pub(super) type Answer = (Completer<()>, io::Result<()>);

impl Agenda {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
            && !self.has_waiters()
            && self.moves.is_empty()
            && self.loss.is_none()
            && self.piped.is_none()
            && self.files.is_none()
    }

    pub(super) fn has_waiters(&self) -> bool {
        !self.flushes.is_empty() || !self.when_writable.is_empty()
    }

    pub(super) fn add_flush(&mut self, completer: Completer<()>) {
        match &mut self.files {
            Some(files) => files.push(Item::Flush(completer)),
            None => self.add_due_flush(completer),
        }
    }

    /// For a flush that no file stands before.
    pub(super) fn add_due_flush(&mut self, completer: Completer<()>) {
        self.flushes.push_back((None, completer));
    }

    pub(super) fn has_unplaced_flush(&self) -> bool {
        self.flushes.back().is_some_and(|flush| flush.0.is_none())
    }

    /// Gives each new flush its end, if all that came before it is in the queue.
    pub(super) fn place_flushes(&mut self, connection: &Connection) {
        let is_whole = self.loss.is_none() && connection.output_phase() != OutputPhase::Failed;
        let behind = self.files.as_ref().map_or(0, |files| files.told.weight);
        if is_whole && connection.staged() == behind {
            let end = connection.sent() + (connection.unsent() - behind) as u64;
            let unplaced = self
                .flushes
                .iter_mut()
                .rev()
                .take_while(|it| it.0.is_none());
            unplaced.for_each(|flush| flush.0 = Some(end));
        }
    }

    /// The next promise that can be ended.
    pub(super) fn next_answer(&mut self, connection: &Connection) -> Option<Answer> {
        if let Some(result) = self.result_of_first_flush(connection) {
            return Some((self.flushes.pop_front()?.1, result));
        }
        let is_open = connection.output_phase() == OutputPhase::Open;
        if self.when_writable.is_empty() || is_open && !connection.is_writable() {
            return None;
        }
        let result = is_open
            .then_some(())
            .ok_or_else(|| output_error(connection));
        Some((self.when_writable.pop_front()?, result))
    }

    fn result_of_first_flush(&self, connection: &Connection) -> Option<io::Result<()>> {
        match (self.flushes.front()?.0, &self.loss) {
            (Some(end), _) if end <= connection.sent() => Some(Ok(())),
            (None, Some(loss)) => Some(Err(loss.to_error())),
            _ if connection.output_phase() == OutputPhase::Failed => {
                Some(Err(output_error(connection)))
            }
            _ => None,
        }
    }
}

/// What a write to an output that has ended fails with.
#[cold]
pub(super) fn output_error(connection: &Connection) -> io::Error {
    let failure = connection.reason().filter(|reason| !reason.is_clean());
    failure.map_or_else(|| WriteError::Closed(()).into(), CloseReason::to_error)
}
