//! Turns completions into events.

use loopgroup_core::{Event, Interest, Ready, Role, Sent, Token};

use super::request::{Completion, Kind, Request, ends_a_wait_to_write, has, is_interruption};
use super::selector::UringSelector;
use super::source::Progress;

impl UringSelector {
    #[inline(always)]
    pub(super) fn take_event(&mut self) -> Option<(Token, Event)> {
        loop {
            let completion = self.completions.pop_front()?;
            let (token, kind) = (completion.key().token(), completion.key().kind());
            // Nearly all completions are of these two sorts. Each returns on its own, so that its
            // event is built in the caller's memory and not copied there.
            match completion.result() {
                Ok(count @ 1..) if kind == Kind::Send => {
                    if let Some(batch) = self.end_send(token) {
                        return Some((token, Event::Sent(Sent::new(batch, Ok(count)))));
                    }
                }
                Ok(1..) if kind == Kind::Receive => {
                    if let Some(received) = self.on_bytes(token, completion) {
                        return Some((token, Event::Received(received)));
                    }
                }
                _ => {
                    if let Some(event) = self.interpret(token, completion) {
                        return Some((token, event));
                    }
                }
            }
        }
    }

    #[inline(never)]
    fn interpret(&mut self, token: Token, completion: Completion) -> Option<Event> {
        let is_last = completion.is_last();
        let event = match completion.key().kind() {
            Kind::Send => return self.on_nothing_sent(token, &completion),
            Kind::Receive => self.on_nothing_received(token, completion),
            Kind::Readable => match self.sources.get(token)?.role {
                Role::Listener => self.accept(token, completion.result().map(|_| 0)),
                _ => self.read_in_bulk(token, &completion),
            },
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

    #[inline(never)]
    fn on_ready(&mut self, token: Token, completion: &Completion) -> Option<Event> {
        let state = self.sources.get_mut(token)?;
        let was_current = state.ready == Progress::Active;
        if completion.is_last() {
            state.ready = Progress::Idle;
        }
        let is_answer = |interest: &mut Interest| match completion.result() {
            Ok(events) => interest.has_read() || ends_a_wait_to_write(events),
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

fn ready(events: usize) -> Ready {
    Ready::READABLE.when(has(events, libc::POLLIN))
        | Ready::WRITABLE.when(has(events, libc::POLLOUT))
        | Ready::ERROR.when(has(events, libc::POLLERR | libc::POLLNVAL))
        | Ready::HANG_UP.when(has(events, libc::POLLHUP | libc::POLLRDHUP))
}
