//! All that one token has submitted and reported, and the rules that hold for every event.

use std::io;

use loopgroup_core::{Accepted, Batch, BytesMut, Event, Op, Ready, Role};

pub(crate) struct Ledger {
    role: Role,
    life: Life,
    ever_resumed: bool,
    may_have_spliced: bool,
    unanswered_arms: usize,
    /// The shape of the batch in flight.
    in_flight: Option<Shape>,
    /// The buffers themselves, so that a backend that writes into one again is found out.
    buffers: Vec<BytesMut>,
    pub(crate) received: usize,
    /// Those of the received bytes that came in pipes.
    pub(crate) spliced: usize,
    pub(crate) eof: bool,
    pub(crate) failures: Vec<io::Error>,
    pub(crate) accepted: Vec<Accepted>,
    pub(crate) readies: Vec<Ready>,
    pub(crate) sent: usize,
    pub(crate) send_error: Option<io::Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Attached,
    Detaching,
    Detached,
}

/// What a [`Ledger`] needs to know of an op, which is gone once it has been submitted.
pub(super) enum Entry {
    Attach(Role),
    Resume,
    Splice,
    Send(Shape),
    Arm,
    Detach,
    Other,
}

impl Entry {
    pub(super) fn of(op: &Op) -> Self {
        match op {
            Op::Attach(_, role) => Self::Attach(*role),
            Op::Read(true) => Self::Resume,
            Op::Send(batch) => Self::Send(shape(batch)),
            Op::Splice(true) => Self::Splice,
            Op::Arm(_) => Self::Arm,
            Op::Detach => Self::Detach,
            _ => Self::Other,
        }
    }
}

/// The length of each slice of a batch, and a sample of its bytes.
type Shape = Vec<(usize, Vec<u8>)>;

fn shape(batch: &Batch) -> Shape {
    let sample = |slice: &[u8]| {
        slice
            .iter()
            .step_by(slice.len() / 16 + 1)
            .copied()
            .collect()
    };
    batch
        .slices()
        .map(|slice| (slice.len(), sample(slice)))
        .collect()
}

impl Ledger {
    pub(super) fn new(role: Role) -> Self {
        Self {
            role,
            life: Life::Attached,
            ever_resumed: false,
            may_have_spliced: false,
            unanswered_arms: 0,
            in_flight: None,
            buffers: Vec::new(),
            received: 0,
            spliced: 0,
            eof: false,
            failures: Vec::new(),
            accepted: Vec::new(),
            readies: Vec::new(),
            sent: 0,
            send_error: None,
        }
    }

    /// Every byte that was received.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.buffers
            .iter()
            .map(|buffer| &buffer[..])
            .collect::<Vec<_>>()
            .concat()
    }

    pub(crate) fn is_attached(&self) -> bool {
        self.life == Life::Attached
    }

    pub(crate) fn is_detached(&self) -> bool {
        self.life == Life::Detached
    }

    pub(crate) fn is_sending(&self) -> bool {
        self.in_flight.is_some()
    }

    pub(crate) fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    pub(crate) fn input_ended(&self) -> bool {
        self.eof || self.has_failed()
    }

    pub(super) fn submitted(&mut self, entry: Entry) {
        match entry {
            Entry::Attach(role) => *self = Self::new(role),
            Entry::Resume => self.ever_resumed = true,
            Entry::Send(shape) => self.in_flight = Some(shape),
            Entry::Splice => self.may_have_spliced = true,
            Entry::Arm => self.unanswered_arms += 1,
            Entry::Detach => self.life = Life::Detaching,
            Entry::Other => {}
        }
    }

    /// Checks `event` and notes it. For a `Sent`, it returns the batch and the count.
    pub(super) fn reported(&mut self, event: Event) -> Option<(Batch, usize)> {
        assert!(
            !self.is_detached(),
            "`Detached` must come once and last, but {} followed it",
            name(&event)
        );
        match event {
            Event::Accepted(accepted) => {
                self.check_input(Role::Listener, "`Accepted`");
                self.accepted.push(accepted);
            }
            Event::Received(received) => {
                self.check_input(Role::Stream, "`Received`");
                assert!(
                    !received.bytes().is_empty(),
                    "`Received` must never be empty"
                );
                self.received += received.bytes().len();
                self.buffers.push(received.into_bytes());
            }
            Event::Spliced(piped) => {
                self.check_input(Role::Stream, "`Spliced`");
                assert!(self.may_have_spliced, "`Spliced` came without a `Splice`");
                assert!(!piped.is_empty(), "`Spliced` must never be empty");
                self.received += piped.len();
                self.spliced += piped.len();
                self.buffers.push(piped.into_bytes().unwrap());
            }
            Event::Eof => {
                self.check_input(Role::Stream, "`Eof`");
                self.eof = true;
            }
            Event::Sent(sent) => {
                let (batch, result) = sent.into_parts();
                return self.note_sent(batch, result);
            }
            Event::Ready(ready) => {
                assert!(
                    self.unanswered_arms > 0,
                    "an `Arm` gives one `Ready`, but one more came"
                );
                self.unanswered_arms -= 1;
                self.readies.push(ready);
            }
            Event::Failed(error) => self.failures.push(error),
            Event::Detached => {
                assert!(
                    self.life == Life::Detaching,
                    "`Detached` came without a `Detach`"
                );
                assert!(
                    !self.is_sending(),
                    "`Detached` came before the `Sent` of a send in flight"
                );
                self.life = Life::Detached;
            }
            other => panic!("no op asked for {other:?}"),
        }
        None
    }

    fn check_input(&self, role: Role, event: &str) {
        assert!(
            self.role == role,
            "{event} came from a source with the role {:?}",
            self.role
        );
        assert!(
            self.ever_resumed,
            "a source must start paused, but {event} came before `Read(true)`"
        );
        if role == Role::Stream {
            assert!(
                !self.eof,
                "`Eof` must come once and end the input, but {event} followed it"
            );
            assert!(
                !self.has_failed(),
                "`Failed` must end the input, but {event} followed it"
            );
        }
    }

    fn note_sent(&mut self, batch: Batch, result: io::Result<usize>) -> Option<(Batch, usize)> {
        let submitted = self
            .in_flight
            .take()
            .expect("a `Send` gives one `Sent`, but one more came");
        assert!(
            shape(&batch) == submitted,
            "`Sent` must return the batch unchanged"
        );
        let count = result.map_err(|error| self.send_error = Some(error)).ok()?;
        assert!(
            count <= batch.len(),
            "`Sent` counts {count} bytes of a batch of {}",
            batch.len()
        );
        assert!(
            count > 0 || batch.is_empty() || self.life == Life::Detaching,
            "`Sent` may count no bytes only for an empty batch or a cancelled send",
        );
        self.sent += count;
        Some((batch, count))
    }
}

/// A short name for `event`, without its payload.
pub(super) fn name(event: &Event) -> &'static str {
    match event {
        Event::Accepted(_) => "`Accepted`",
        Event::Received(_) => "`Received`",
        Event::Spliced(_) => "`Spliced`",
        Event::Eof => "`Eof`",
        Event::Sent(_) => "`Sent`",
        Event::Ready(_) => "`Ready`",
        Event::Failed(_) => "`Failed`",
        Event::Detached => "`Detached`",
        _ => "an unknown event",
    }
}
