//! A stream's input: by receives into the ring of buffers or, while it is busy, by bulk reads.

use std::io::{self, ErrorKind};

use loopgroup_core::{Event, Received, Token};

use super::request::{Completion, Shots, is_interruption};
use super::selector::UringSelector;
use super::source::{Progress, Reading};

/// The buffers that a stream gets when its wait for one ends, if the kernel can limit a receive.
const RATION: usize = 2;

impl UringSelector {
    /// A receive has brought bytes.
    #[inline(always)]
    pub(super) fn on_bytes(&mut self, token: Token, completion: Completion) -> Option<Received> {
        let key = completion.key();
        let is_busy =
            completion.has_left_input() && completion.result() == Ok(self.pool.buffer_size());
        // Most receives change nothing, and need not fetch the stream's state into the cache.
        if is_busy || completion.is_last() {
            self.update_input(token, is_busy, completion.is_last());
        }
        let next = self.completions.front();
        let more = next.is_some_and(|next| next.key() == key && next.buffer_id().is_some());
        Some(Received::new(self.buffers.claim(completion)?, more))
    }

    #[inline(never)]
    fn update_input(&mut self, token: Token, is_busy: bool, is_last: bool) {
        let Some(state) = self.sources.get_mut(token) else {
            return;
        };
        if is_busy {
            state.bulk.start();
            state.input.outdate();
        }
        if is_last {
            state.input = Progress::Idle;
        }
        self.settle(token);
    }

    /// A receive has ended without a byte.
    pub(super) fn on_nothing_received(
        &mut self,
        token: Token,
        completion: Completion,
    ) -> Option<Event> {
        let result = completion.result();
        // Older kernels use up a buffer even so.
        self.buffers.claim(completion);
        let state = self.sources.get_mut(token)?;
        state.input = Progress::Idle;
        let end = match result {
            Ok(_) => Event::Eof,
            Err(libc::ENOBUFS) => {
                state.input = Progress::Starved;
                self.starved.push_back(token);
                return None;
            }
            Err(errno) if is_interruption(errno) => return None,
            Err(errno) => Event::Failed(io::Error::from_raw_os_error(errno)),
        };
        state.reading = Reading::Ended;
        Some(end)
    }

    /// Reads once after `poll`. The next poll comes with the next `select`.
    pub(super) fn read_in_bulk(&mut self, token: Token, poll: &Completion) -> Option<Event> {
        let state = self.sources.get_mut(token)?;
        state.input = Progress::Idle;
        if !state.wants_input() || poll.result().is_err_and(is_interruption) {
            return None;
        }
        let (bulk, stream) = (&mut state.bulk, &state.source);
        let result = match poll.io_result().map(|_| bulk.splice(stream, &self.pool)) {
            Ok(Some(Ok(piped))) => return Some(Event::Spliced(piped)),
            Ok(Some(Err(error))) | Err(error) => Err(error),
            Ok(None) => bulk.read(stream, &self.pool),
        };
        let end = match result {
            Ok(bytes) if bytes.is_empty() => Event::Eof,
            Ok(bytes) => {
                self.after_bulk_read = true;
                return Some(Event::Received(Received::new(bytes, false)));
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                return None;
            }
            Err(error) => Event::Failed(error),
        };
        state.reading = Reading::Ended;
        Some(end)
    }

    /// Gives a ration of buffers each to the streams that have waited longest.
    #[inline(never)]
    pub(super) fn feed_starved(&mut self) -> io::Result<()> {
        let quota = self.buffers.raise_quota();
        // Their receives must go with the first system call after the refill. In any other, streams
        // that are receiving already would take the buffers, turn after turn.
        if self.ring.room() < self.starved.len().min(quota) {
            self.ring.flush(&mut self.completions)?;
        }
        self.buffers.refill();
        let (ration, shots) = match self.shots {
            Shots::UpTo(_) => (
                RATION,
                Shots::UpTo((RATION * self.pool.buffer_size()) as u32),
            ),
            Shots::One | Shots::Many => (1, Shots::One),
        };
        let used = self.completions.iter().filter_map(Completion::buffer_id);
        let rations = (self.buffers.lent() - used.count()).div_ceil(ration);
        let mut rations = rations.min(self.ring.room());
        while rations > 0
            && let Some(token) = self.starved.pop_front()
        {
            if let Some(state) = self.sources.get_mut(token) {
                rations -= usize::from(state.feed(token, &mut self.ring, shots));
            }
        }
        Ok(())
    }
}
