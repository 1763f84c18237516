//! The machine needs no loop, so these tests are its driver, its consumer and its peer.

mod close;
mod input;
mod model;
mod output;

use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::{Batch, BufferPool, BytesMut};

use super::{Action, Cause, Connection, Limits, Reader};
use crate::sync::pressure::Marks;
use crate::time::clock::Time;

const MARKS: Marks = Marks {
    low: 100,
    high: 200,
    cap: 10_000,
};
const WRITE_TIMEOUT: Duration = Duration::from_secs(8);

fn second(count: u64) -> Time {
    Time(0).after(Duration::from_secs(count))
}

/// A connection, and what its actions have made of a selector.
struct Rig {
    connection: Connection,
    now: Time,
    in_flight: Option<Batch>,
    is_reading: bool,
    has_shut_down: bool,
    has_detached: bool,
    /// What the system has taken.
    wire: Vec<u8>,
    discarded: usize,
}

impl Rig {
    fn new(reader: Reader) -> Self {
        Self::with_linger_limit(reader, Duration::from_secs(5))
    }

    fn with_linger_limit(reader: Reader, linger_limit: Duration) -> Self {
        let limits = Limits {
            marks: MARKS,
            write_timeout: WRITE_TIMEOUT,
            linger_silence: Duration::from_secs(1),
            linger_limit,
        };
        let mut rig = Self {
            connection: Connection::new(Arc::new(limits), reader, true),
            now: Time(0),
            in_flight: None,
            is_reading: false,
            has_shut_down: false,
            has_detached: false,
            wire: Vec::new(),
            discarded: 0,
        };
        rig.act();
        rig
    }

    /// Carries out the actions, and checks that each is one that a selector would take.
    fn act(&mut self) {
        while let Some(action) = self.connection.next_action(|| self.now) {
            let is_allowed = !self.has_detached || matches!(action, Action::Discard(_));
            assert!(is_allowed, "{action:?} follows the detach");
            match action {
                Action::Send(batch) => {
                    assert!(!self.has_shut_down && !batch.is_empty());
                    assert!(self.in_flight.replace(batch).is_none(), "two sends at once");
                }
                Action::Read(should_read) => {
                    assert_ne!(
                        std::mem::replace(&mut self.is_reading, should_read),
                        should_read
                    );
                }
                Action::ShutdownWrite => {
                    assert!(self.in_flight.is_none() && !self.has_shut_down);
                    self.has_shut_down = true;
                }
                Action::Discard(batch) => self.discarded += batch.len(),
                Action::SetTimer => {}
                Action::Detach => self.has_detached = true,
            }
        }
    }

    fn write(&mut self, bytes: Vec<u8>, cause: Cause) -> bool {
        let pushed = self.connection.push(bytes.into(), cause, Batch::new);
        self.connection.end_write(0, cause);
        self.act();
        pushed.is_ok()
    }

    /// The send in flight, if any, ends having taken at most `most` bytes.
    fn end_send(&mut self, most: usize) {
        if let Some(mut batch) = self.in_flight.take() {
            let count = most.min(batch.len());
            self.wire.extend(batch.slices().flatten().take(count));
            batch.advance(count, &BufferPool::default());
            self.connection.on_sent(count, batch, || self.now);
            self.act();
        }
    }

    fn receive(&mut self, bytes: &[u8]) -> bool {
        let taken = self
            .connection
            .on_received(BytesMut::from(bytes), || self.now);
        self.act();
        taken.is_ok()
    }

    /// Moves the time to `end`, and fires the timer whenever it is due on the way.
    fn wait_until(&mut self, end: Time, mut unacknowledged: impl FnMut(Time) -> Option<usize>) {
        while self.connection.deadline() <= end {
            self.now = self.now.max(self.connection.deadline());
            self.connection.on_timer(self.now, unacknowledged(self.now));
            self.act();
        }
        self.now = end;
    }

    fn error_kind(&self) -> Option<std::io::ErrorKind> {
        Some(self.connection.reason()?.error()?.kind())
    }
}
