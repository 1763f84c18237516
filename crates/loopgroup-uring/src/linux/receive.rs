//! A stream's input: small reads share packed buffers, larger ones get whole buffers, and a busy
//! stream is read in bulk.

use std::io::{self, ErrorKind};
use std::mem;

use loopgroup_core::{BytesMut, Event, Received, Token};

use super::request::{Completion, Group, Key, Kind, Shots, is_interruption};
use super::selector::UringSelector;
use super::source::{Progress, Reading};

/// The buffers that a stream gets when its wait for one ends, if the kernel can limit a receive.
const RATION: usize = 2;

impl UringSelector {
    pub(super) fn group_for_small_reads(&self) -> Group {
        match self.packed {
            Some(_) => Group::Packed,
            None => Group::Whole,
        }
    }

    /// A receive has brought bytes.
    #[inline(always)]
    pub(super) fn on_bytes(&mut self, token: Token, completion: Completion) -> Option<Received> {
        let key = completion.key();
        let has_met_an_end = completion.is_in(Group::Packed) && !completion.keeps_buffer();
        let mut bytes = self.claim(token, completion)?;
        if has_met_an_end {
            self.join_rest(token, key, &mut bytes);
        }
        Some(Received::new(bytes, self.bytes_next_for(key).is_some()))
    }

    /// The count of bytes that the next completion brings, if it is of the receive with `key`.
    #[inline(always)]
    fn bytes_next_for(&self, key: Key) -> Option<usize> {
        let next = self.completions.front().filter(|next| next.key() == key)?;
        next.result().ok().filter(|count| *count > 0)
    }

    /// Mends a small message that the end of a packed buffer has cut in two.
    #[inline(never)]
    fn join_rest(&mut self, token: Token, key: Key, bytes: &mut BytesMut) {
        if let Some(total) = self.bytes_next_for(key).map(|rest| bytes.len() + rest)
            && total <= self.pool.buffer_size()
            && let Some(next) = self.completions.pop_front()
            && let Some(rest) = self.claim(token, next)
        {
            let start = mem::replace(bytes, self.pool.take_for(total));
            for part in [start, rest] {
                bytes.extend_from_slice(&part);
                self.pool.give(part);
            }
        }
    }

    #[inline(always)]
    fn claim(&mut self, token: Token, completion: Completion) -> Option<BytesMut> {
        let (count, is_packed) = (
            completion.result().unwrap_or(0),
            completion.is_in(Group::Packed),
        );
        // Older kernels never say that a Unix socket has input left. Its receives are single ones.
        let may_have_more = completion.has_left_input() || completion.is_last();
        let is_busy = may_have_more && count == self.pool.buffer_size();
        // Most receives change nothing, and need not fetch the stream's state into the cache.
        if is_busy || completion.is_last() || is_packed && self.pool.hands_over(count) {
            self.suit_next_receive(token, count, is_busy, completion.is_last());
        }
        match &mut self.packed {
            Some(packed) if is_packed => packed.claim(completion),
            _ => self.buffers.claim(completion),
        }
    }

    /// Ends a stream's receive, if it has not ended, and fits the next to a read of `count` bytes.
    #[inline(never)]
    fn suit_next_receive(&mut self, token: Token, count: usize, is_busy: bool, has_ended: bool) {
        let small = self.group_for_small_reads();
        let Some(state) = self.sources.get_mut(token) else {
            return;
        };
        let is_large = self.pool.hands_over(count);
        state.change_group(if is_large { Group::Whole } else { small });
        if is_busy {
            state.bulk.start();
        }
        if has_ended {
            state.input = Progress::Idle;
        }
        state.input.outdate();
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
                // The line of those who wait is for whole buffers.
                if state.change_group(Group::Whole) == Group::Packed
                    && let Some(packed) = &mut self.packed
                {
                    packed.raise_quota();
                }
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
            Ok(bytes) if bytes.is_empty() => {
                // A send that came after the poll may have taken a reset, and left this read a false
                // end. Its failure must be reported first. The next poll finds the end again.
                let send = Key::new(token, Kind::Send);
                let mut sends = self.completions.iter().filter(|it| it.key() == send);
                if sends.any(|it| it.result().is_err_and(|errno| !is_interruption(errno))) {
                    return None;
                }
                Event::Eof
            }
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
        let used = self.completions.iter().filter(|it| it.is_in(Group::Whole));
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
