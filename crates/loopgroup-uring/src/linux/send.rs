//! A stream's output: starting a send, ending it, and waiting while the socket is full.

use loopgroup_core::{Batch, Event, Sent, Token};
use rustix::net::SendFlags;

use super::outgoing::Outgoing;
use super::request::{Completion, ends_a_wait_to_write, is_interruption};
use super::selector::UringSelector;
use super::source::{Life, Progress};

impl UringSelector {
    /// The stream must be attached, and have no send in flight.
    #[inline(always)]
    pub(super) fn start_send(&mut self, token: Token, batch: Batch) {
        if batch.is_empty() || self.after_bulk_read {
            return self.start_unusual_send(token, batch);
        }
        if let Some(state) = self.sources.get_mut(token) {
            state.hold(Outgoing::new(batch, &mut self.headers));
            state.send(token, &mut self.ring);
        }
    }

    /// An empty batch needs no kernel. A large chunk that follows a bulk read is sent at once, and
    /// its `Sent` comes next: so it leaves while it is in the cache, and the next read gets the same
    /// buffer. Only one is, or a stream whose every `Sent` causes a send would keep the loop.
    #[inline(never)]
    fn start_unusual_send(&mut self, token: Token, batch: Batch) {
        let Some(state) = self.sources.get_mut(token) else {
            return;
        };
        self.after_bulk_read = false;
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        let result = match (batch.slices().next(), batch.slices().len()) {
            (None, _) => Some(Ok(0)),
            (Some(only), 1) if only.len() >= self.pool.buffer_size() => {
                Some(rustix::net::send(&state.source, only, flags))
            }
            _ => None,
        };
        state.hold(Outgoing::new(batch, &mut self.headers));
        match result {
            Some(result) => self.completions.push_front(Completion::sent(token, result)),
            None => state.send(token, &mut self.ring),
        }
    }

    /// Takes the batch back, once its send has completed for good.
    #[inline(always)]
    pub(super) fn end_send(&mut self, token: Token) -> Option<Batch> {
        let state = self.sources.get_mut(token)?;
        let batch = state.end_send(&mut self.headers);
        if state.life != Life::Attached {
            self.settle(token);
        }
        batch
    }

    /// A send has completed without taking a byte.
    pub(super) fn on_nothing_sent(
        &mut self,
        token: Token,
        completion: &Completion,
    ) -> Option<Event> {
        let state = self.sources.get_mut(token)?;
        let result = match completion.result() {
            Err(errno) if is_interruption(errno) && state.life == Life::Attached => {
                state.block();
                // A poll left over from an earlier wait may have spent its edge.
                state.writable.outdate();
                self.settle(token);
                return None;
            }
            Err(errno) if is_interruption(errno) => Ok(0),
            _ => completion.io_result(),
        };
        Some(Event::Sent(Sent::new(self.end_send(token)?, result)))
    }

    pub(super) fn on_writable(&mut self, token: Token, completion: &Completion) -> Option<Event> {
        let state = self.sources.get_mut(token)?;
        if completion.is_last() {
            state.writable = Progress::Idle;
        }
        if !state.is_blocked() {
            return None;
        }
        match completion.result() {
            Ok(events) if ends_a_wait_to_write(events) => {
                state.send(token, &mut self.ring);
                self.settle(token);
                None
            }
            Err(errno) if !is_interruption(errno) => {
                let batch = self.end_send(token)?;
                Some(Event::Sent(Sent::new(batch, completion.io_result())))
            }
            _ => None,
        }
    }
}
