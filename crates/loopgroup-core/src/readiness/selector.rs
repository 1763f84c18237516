use std::collections::VecDeque;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use super::watched::{Input, Reading, Sending, Watched};
use super::{PollEvents, Poller, Trigger, socket};
use crate::{
    Accepted, Batch, BufferPool, BytesMut, Capability, Event, Interest, Op, Ready, Received,
    Refused, Role, Selector, SelectorConfig, Sent, Token, TokenMap,
};

/// Reads or connections after which a source waits for the next `select`.
const READS_PER_ROUND: usize = 16;
/// A bulk read counts as this many.
const BULK_READ_WEIGHT: usize = 4;
/// Calls of one kind are made in a row, which keeps the kernel's code and ours in the cache.
const READS_IN_A_ROW: usize = 32;
/// A row ends early at this many bytes, so that they are still in the cache when they are sent.
const BYTES_IN_A_ROW: usize = 64 * 1024;
/// Every kernel takes a wait this long.
const MAX_WAIT: Duration = Duration::from_secs(86_399);

/// The [`Selector`] of any [`Poller`].
///
/// It makes its system calls when it has run out of events: a short row of reads, and every send
/// that waits, in turns. So replies leave, and their buffers are free again, before more is read.
pub struct PollingSelector<P: Poller> {
    poller: P,
    polled: PollEvents,
    /// `None` from `Detach` until `Detached` is taken.
    sources: TokenMap<Option<Watched>>,
    events: VecDeque<(Token, Event)>,
    /// Streams whose send has not been tried.
    untried: VecDeque<Token>,
    /// Sources with input, to be read before the next `select`.
    round: VecDeque<Token>,
    /// Reads that the first of `round` has had.
    reads: usize,
    next_round: Vec<Token>,
    pool: BufferPool,
    /// The next read lands in it, unless it is a bulk read.
    buffer: BytesMut,
    last_row: Row,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Row {
    Reads,
    Sends,
}

impl<P: Poller> PollingSelector<P> {
    /// Lifts `poller`.
    pub fn new(poller: P, config: &SelectorConfig) -> Self {
        Self {
            poller,
            polled: PollEvents::default(),
            sources: TokenMap::new(),
            events: VecDeque::new(),
            untried: VecDeque::new(),
            round: VecDeque::new(),
            reads: 0,
            next_round: Vec::new(),
            pool: config.pool().clone(),
            buffer: config.pool().take(),
            last_row: Row::Reads,
        }
    }

    /// Follows every change to a source: lists it if it has input, and watches for the rest.
    #[inline(always)]
    fn settle(&mut self, token: Token) {
        let Some(Some(watched)) = self.sources.get_mut(token) else {
            return;
        };
        if !watched.is_only_reading() {
            self.rewatch(token);
        } else if watched.enlist() {
            self.next_round.push(token);
        }
    }

    #[inline(never)]
    fn rewatch(&mut self, token: Token) {
        let Some(Some(watched)) = self.sources.get_mut(token) else {
            return;
        };
        if let Err(error) = watched.watch(&mut self.poller, token) {
            if let Some(batch) = watched.take_batch() {
                let error = io::Error::new(error.kind(), error.to_string());
                let sent = Sent::new(batch, Err(error));
                self.events.push_back((token, Event::Sent(sent)));
            }
            watched.armed = None;
            self.events.push_back((token, fail(watched, error)));
        } else if watched.enlist() {
            self.next_round.push(token);
        }
    }

    #[inline]
    fn on_ready(&mut self, token: Token, ready: Ready) {
        let Some(Some(watched)) = self.sources.get_mut(token) else {
            return;
        };
        let trigger = self.poller.trigger();
        if trigger == Trigger::Edge && watched.has_spare_reports() {
            watched.mute(&mut self.poller, token);
        }
        watched.note(ready, trigger);
        if watched
            .armed
            .take_if(|armed| answers(ready, *armed))
            .is_some()
        {
            self.events.push_back((token, Event::Ready(ready)));
        }
        if answers(ready, Interest::Write)
            && let Some(batch) = watched.take_batch()
            && let Some(sent) = send(watched, batch)
        {
            self.events.push_back((token, Event::Sent(sent)));
        }
        self.settle(token);
    }

    #[inline(never)]
    fn control(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        if let Op::Attach(source, role) = op {
            if !self.sources.is_vacant(token) {
                let op = Op::Attach(source, role);
                return Err(Refused::invalid(op, "the token is in use or out of range"));
            }
            let watched = Watched::new(source, role, self.poller.trigger());
            self.sources.insert(token, Some(watched));
            return Ok(());
        }
        let Some(Some(watched)) = self.sources.get_mut(token) else {
            return Err(Refused::invalid(op, "the token is not attached"));
        };
        match (op, watched.role) {
            (op @ Op::Send(_), Role::Stream) => {
                return Err(Refused::invalid(op, "a send is in flight"));
            }
            (Op::Read(on), Role::Stream | Role::Listener) => {
                if watched.reading != Reading::Ended {
                    watched.reading = if on { Reading::On } else { Reading::Paused };
                }
            }
            (Op::Splice(on), Role::Stream) => watched.bulk.set_splice(on),
            (Op::Arm(interest), _) => {
                watched.armed = Some(interest);
                watched.forget_interest();
            }
            (Op::Detach, _) => self.detach(token),
            (op @ (Op::Read(_) | Op::Splice(_) | Op::Send(_)), _) => {
                return Err(Refused::invalid(op, "the op does not fit the role"));
            }
            (op, _) => return Err(Refused::unsupported(op)),
        }
        self.settle(token);
        Ok(())
    }

    fn detach(&mut self, token: Token) {
        let Some(mut watched) = self.sources.get_mut(token).and_then(Option::take) else {
            return;
        };
        watched.unwatch(&mut self.poller, token);
        if let Some(batch) = watched.take_batch() {
            let cancelled = Sent::new(batch, Ok(0));
            self.events.push_back((token, Event::Sent(cancelled)));
        }
        self.events.push_back((token, Event::Detached));
    }

    #[inline]
    fn take_queued(&mut self) -> Option<(Token, Event)> {
        let (token, event) = self.events.pop_front()?;
        match (&event, self.sources.get_mut(token)) {
            (Event::Sent(_), Some(Some(watched))) => watched.sending = Sending::Idle,
            (Event::Detached, _) => drop(self.sources.remove(token)),
            _ => {}
        }
        Some((token, event))
    }

    /// Each `Sent` may cause another send, so sends yield to reads that have waited out a row.
    #[inline(always)]
    fn sends_are_due(&self) -> bool {
        !self.untried.is_empty() && (self.last_row == Row::Reads || self.round.is_empty())
    }

    #[inline(always)]
    fn try_sends(&mut self) {
        self.last_row = Row::Sends;
        while let Some(token) = self.untried.pop_front() {
            if let Some(Some(watched)) = self.sources.get_mut(token)
                && let Some(batch) = watched.take_batch()
            {
                match send(watched, batch) {
                    Some(sent) => self.events.push_back((token, Event::Sent(sent))),
                    None => self.rewatch(token),
                }
            }
        }
    }

    /// Reads from the first sources of the round, until there is enough to report.
    #[inline(always)]
    fn read_some(&mut self) {
        self.last_row = Row::Reads;
        let mut bytes = 0;
        while bytes < BYTES_IN_A_ROW
            && self.events.len() < READS_IN_A_ROW
            && let Some(&token) = self.round.front()
        {
            self.reads += 1;
            if let Some(Some(watched)) = self.sources.get_mut(token) {
                if watched.can_read() {
                    self.reads += usize::from(watched.bulk.is_on()) * (BULK_READ_WEIGHT - 1);
                    let event = match watched.role {
                        Role::Listener => accept(watched),
                        _ => receive(watched, &mut self.buffer, &self.pool),
                    };
                    match &event {
                        Some(Event::Received(received)) => bytes += received.bytes().len(),
                        // A pipe is given back before the next is taken.
                        Some(Event::Spliced(_)) => bytes = BYTES_IN_A_ROW,
                        _ => {}
                    }
                    if let Some(event) = event {
                        self.events.push_back((token, event));
                    }
                }
                // It may be paused before it is read again.
                if watched.can_read() && self.reads < READS_PER_ROUND {
                    return;
                }
                watched.listed = false;
            }
            self.round.pop_front();
            self.reads = 0;
            self.settle(token);
        }
    }
}

impl<P: Poller> Selector for PollingSelector<P> {
    fn waker(&self) -> Waker {
        self.poller.waker()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        match (op, self.sources.get_mut(token)) {
            (Op::Send(batch), Some(Some(watched))) if watched.can_send() => {
                watched.sending = Sending::Untried(batch);
                self.untried.push_back(token);
                Ok(())
            }
            (op, _) => self.control(token, op),
        }
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        if self.sends_are_due() {
            self.try_sends();
        }
        let idle = self.events.is_empty() && self.round.is_empty() && self.next_round.is_empty();
        let timeout = if idle {
            timeout.map(|timeout| timeout.min(MAX_WAIT))
        } else {
            Some(Duration::ZERO)
        };
        let mut polled = std::mem::take(&mut self.polled);
        let result = self.poller.wait(timeout, &mut polled);
        for (token, ready) in polled.drain() {
            self.on_ready(token, ready);
        }
        self.polled = polled;
        self.round.extend(self.next_round.drain(..));
        match result {
            Err(error) if error.kind() == Interrupted => Ok(()),
            result => result,
        }
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        while self.events.is_empty() {
            if self.sends_are_due() {
                self.try_sends();
            } else if !self.round.is_empty() {
                self.read_some();
            } else {
                return None;
            }
        }
        self.take_queued()
    }

    fn supports(&self, capability: Capability) -> bool {
        cfg!(target_os = "linux") && matches!(capability, Capability::SendFile | Capability::Splice)
    }
}

#[inline]
fn answers(ready: Ready, interest: Interest) -> bool {
    ready.intersects(
        Ready::READABLE.when(interest.has_read())
            | Ready::WRITABLE.when(interest.has_write())
            | Ready::ERROR
            | Ready::HANG_UP,
    )
}

/// Returns `None` if the socket is full; the batch then waits in `watched`.
#[inline(always)]
fn send(watched: &mut Watched, batch: Batch) -> Option<Sent> {
    loop {
        match socket::send(&watched.source, &batch) {
            Err(error) if error.kind() == Interrupted => {}
            Err(error) if error.kind() == WouldBlock => {
                watched.sending = Sending::Blocked(batch);
                return None;
            }
            result => {
                watched.sending = Sending::Reported;
                return Some(Sent::new(batch, result));
            }
        }
    }
}

/// Reads once.
#[inline(always)]
fn receive(watched: &mut Watched, buffer: &mut BytesMut, pool: &BufferPool) -> Option<Event> {
    let is_bulk = watched.bulk.is_on();
    let (result, room) = if is_bulk {
        // A splice may stop short of the input that waits, so it never counts as draining it.
        match watched.bulk.splice(&watched.source, pool) {
            Some(Ok(piped)) => return Some(Event::Spliced(piped)),
            Some(Err(error)) => return on_read_error(watched, error),
            None => {}
        }
        let room = watched.bulk.room(pool);
        (watched.bulk.read(&watched.source, pool), room)
    } else {
        let result = socket::receive(&watched.source, buffer);
        (result.map(|_| pool.claim(buffer)), pool.buffer_size())
    };
    match result {
        Ok(bytes) if bytes.is_empty() => {
            pool.give(bytes);
            watched.reading = Reading::Ended;
            Some(Event::Eof)
        }
        Ok(bytes) => {
            let is_full = bytes.len() == room;
            if is_full {
                watched.bulk.start();
            } else if watched.input == Input::Available {
                watched.input = Input::Drained;
            }
            // A bulk read is answered before the next, while its bytes are in the cache.
            Some(Event::Received(Received::new(bytes, is_full && !is_bulk)))
        }
        Err(error) => on_read_error(watched, error),
    }
}

fn accept(watched: &mut Watched) -> Option<Event> {
    match socket::accept(&watched.source) {
        Ok(accepted) => Some(Event::Accepted(accepted)),
        Err(error) if Accepted::is_transient(&error) => None,
        Err(error) => on_read_error(watched, error),
    }
}

fn on_read_error(watched: &mut Watched, error: io::Error) -> Option<Event> {
    match error.kind() {
        WouldBlock => watched.input = Input::Drained,
        Interrupted => {}
        _ => return Some(fail(watched, error)),
    }
    None
}

fn fail(watched: &mut Watched, error: io::Error) -> Event {
    watched.reading = match watched.role {
        Role::Listener => Reading::Paused,
        _ => Reading::Ended,
    };
    Event::Failed(error)
}

impl<P: Poller> Drop for PollingSelector<P> {
    fn drop(&mut self) {
        for (token, watched) in self.sources.iter() {
            if let Some(watched) = watched {
                watched.unwatch(&mut self.poller, token);
            }
        }
    }
}

impl<P: Poller> fmt::Debug for PollingSelector<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trigger: Trigger = self.poller.trigger();
        f.debug_struct("PollingSelector")
            .field("trigger", &trigger)
            .finish_non_exhaustive()
    }
}
