//! Turns completions into events.

use std::io;

use loopgroup_core::{Event, Interest, Ready, Received, Sent, Token};

use super::request::{Completion, Kind, Request, Shots};
use super::selector::UringSelector;
use super::source::{Life, Progress, Reading, Receiving};

/// The kernel also reports the peer's half-close, which changes nothing for a writer.
const ENDS_A_WAIT_TO_WRITE: libc::c_short =
    libc::POLLOUT | libc::POLLERR | libc::POLLHUP | libc::POLLNVAL;

impl UringSelector {
    #[inline]
    pub(super) fn interpret(&mut self, token: Token, completion: Completion) -> Option<Event> {
        let is_last = completion.is_last();
        let event = match completion.key().kind() {
            Kind::Send => return self.on_send(token, &completion),
            Kind::Receive => self.on_receive(token, completion),
            Kind::Client => self.accept(token, completion.result().map(|_| 0)),
            Kind::NextClient => self.accept(token, completion.result()),
            Kind::Ready => self.on_ready(token, &completion),
            Kind::Writable => self.on_writable(token, &completion),
            Kind::Cancel => {
                // It misses a request that has ended, but also one that is about to be retried.
                self.sources.get_mut(token)?.cancel_again();
                None
            }
            Kind::Wake => {
                if is_last {
                    self.ring.push(Request::wake(&self.waker));
                }
                return None;
            }
            Kind::Detached => return self.sources.remove(token).map(|_| Event::Detached),
        };
        if is_last {
            self.settle(token);
        }
        event
    }

    #[inline]
    fn on_receive(&mut self, token: Token, completion: Completion) -> Option<Event> {
        let (key, result, is_last) = (completion.key(), completion.result(), completion.is_last());
        let bytes = self.buffers.claim(completion);
        let state = self.sources.get_mut(token)?;
        if is_last {
            state.input = Progress::Idle;
        }
        let end = match result {
            Ok(0) => Event::Eof,
            Ok(count) => {
                if self.shots == Shots::Many && state.receiving != Receiving::NotTcp {
                    state.receiving = Receiving::Normal;
                    if count == self.buffers.buffer_size() {
                        state.receiving = Receiving::Flooded;
                        state.input.outdate();
                        self.settle(token);
                    }
                }
                let next = self.completions.front();
                let more = next.is_some_and(|next| next.key() == key && next.buffer_id().is_some());
                return Some(Event::Received(Received::new(bytes?, more)));
            }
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

    #[inline]
    fn on_send(&mut self, token: Token, completion: &Completion) -> Option<Event> {
        let state = self.sources.get_mut(token)?;
        let is_attached = state.life == Life::Attached;
        let result = match completion.result() {
            Err(errno) if is_interruption(errno) && is_attached => {
                state.block();
                // A poll left over from an earlier wait may have spent its edge.
                state.writable.outdate();
                self.settle(token);
                return None;
            }
            Err(errno) if is_interruption(errno) => Ok(0),
            _ => completion.io_result(),
        };
        let batch = state.end_send(&mut self.headers)?;
        if !is_attached {
            self.settle(token);
        }
        Some(Event::Sent(Sent::new(batch, result)))
    }

    #[inline(never)]
    fn on_writable(&mut self, token: Token, completion: &Completion) -> Option<Event> {
        let state = self.sources.get_mut(token)?;
        if completion.is_last() {
            state.writable = Progress::Idle;
        }
        if !state.is_blocked() {
            return None;
        }
        match completion.result() {
            Ok(events) if has(events, ENDS_A_WAIT_TO_WRITE) => {
                state.send(token, &mut self.ring);
                self.settle(token);
                None
            }
            Err(errno) if !is_interruption(errno) => {
                let batch = state.end_send(&mut self.headers)?;
                Some(Event::Sent(Sent::new(batch, completion.io_result())))
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn on_ready(&mut self, token: Token, completion: &Completion) -> Option<Event> {
        let state = self.sources.get_mut(token)?;
        let was_current = state.ready == Progress::Active;
        if completion.is_last() {
            state.ready = Progress::Idle;
        }
        let is_answer = |interest: &mut Interest| match completion.result() {
            Ok(events) => interest.has_read() || has(events, ENDS_A_WAIT_TO_WRITE),
            Err(errno) => !is_interruption(errno),
        };
        if !was_current || state.armed.take_if(is_answer).is_none() {
            return None;
        }
        state.ready.outdate();
        self.settle(token);
        Some(
            completion
                .io_result()
                .map_or_else(Event::Failed, |events| Event::Ready(ready(events))),
        )
    }
}

/// Whether a request that ended with `errno` did nothing, and can be made again.
#[inline]
pub(super) fn is_interruption(errno: i32) -> bool {
    matches!(errno, libc::ECANCELED | libc::EAGAIN | libc::EINTR)
}

fn has(events: usize, any_of: libc::c_short) -> bool {
    events & any_of as usize != 0
}

fn ready(events: usize) -> Ready {
    Ready::READABLE.when(has(events, libc::POLLIN))
        | Ready::WRITABLE.when(has(events, libc::POLLOUT))
        | Ready::ERROR.when(has(events, libc::POLLERR | libc::POLLNVAL))
        | Ready::HANG_UP.when(has(events, libc::POLLHUP | libc::POLLRDHUP))
}
