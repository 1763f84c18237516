//! Faults that stay within the contract.

use std::collections::HashMap;
use std::task::Waker;
use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;
use loopgroup_core::{Batch, Capability, Event, Op, Received, Refused, Selector, Sent, Token};

/// The most that a short write takes, since it is copied.
const MAX_SHORT_WRITE: usize = 64 * 1024;

pub(crate) struct Awkward {
    inner: Box<dyn Selector>,
    rng: Rng,
    /// The second part of a read that was cut in two.
    rest_of_read: Option<(Token, Received)>,
    /// The batches of which only a copy of the start is in flight.
    cut_batches: HashMap<Token, Batch>,
    /// The sources that the caller has resumed.
    flows: HashMap<Token, Flow>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Running,
    /// Paused behind the caller's back until the next `select`, as if buffers had run out.
    Stalled,
}

impl Awkward {
    pub(crate) fn new(inner: Box<dyn Selector>, seed: u64) -> Self {
        Self {
            inner,
            rng: Rng::with_seed(seed),
            rest_of_read: None,
            cut_batches: HashMap::new(),
            flows: HashMap::new(),
        }
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    /// Where to cut `len` bytes, at least two. The places next to the ends break the most code.
    fn cut(&mut self, len: usize) -> usize {
        match self.rng.u32(..4) {
            0 => 1,
            1 => len - 1,
            _ => self.rng.usize(1..len),
        }
    }

    fn send_start_of(&mut self, token: Token, batch: Batch) -> Result<(), Refused> {
        let count = self.cut(batch.len()).min(MAX_SHORT_WRITE);
        let mut start = Vec::with_capacity(count);
        for slice in batch.slices() {
            start.extend_from_slice(&slice[..slice.len().min(count - start.len())]);
        }
        if let Err(refused) = self
            .inner
            .submit(token, Op::Send(Batch::from_iter([start])))
        {
            return Err(Refused::new(Op::Send(batch), refused.into()));
        }
        self.cut_batches.insert(token, batch);
        Ok(())
    }

    fn disturb(&mut self, token: Token, received: Received) -> Received {
        if self.one_in(16)
            && let Some(flow) = self.flows.get_mut(&token)
            && self.inner.submit(token, Op::Read(false)).is_ok()
        {
            *flow = Flow::Stalled;
        }
        let more = received.has_more();
        let mut bytes = received.into_bytes();
        if bytes.len() > 1 && self.one_in(3) {
            let rest = bytes.split_off(self.cut(bytes.len()));
            self.rest_of_read = Some((token, Received::new(rest, more)));
        }
        // It is only a hint, so it may be wrong.
        Received::new(bytes, more != self.one_in(4))
    }
}

impl Selector for Awkward {
    fn waker(&self) -> Waker {
        self.inner.waker()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        match op {
            Op::Send(batch) if batch.len() > 1 && self.one_in(3) => {
                self.send_start_of(token, batch)
            }
            Op::Read(true) => {
                self.inner.submit(token, op)?;
                self.flows.insert(token, Flow::Running);
                Ok(())
            }
            Op::Read(false) | Op::Detach => {
                self.flows.remove(&token);
                self.inner.submit(token, op)
            }
            op => self.inner.submit(token, op),
        }
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        for (token, flow) in &mut self.flows {
            if std::mem::replace(flow, Flow::Running) == Flow::Stalled {
                self.inner.submit(*token, Op::Read(true))?;
            }
        }
        if self.one_in(32) {
            thread::sleep(Duration::from_micros(self.rng.u64(..300)));
        }
        if self.one_in(32) {
            self.inner.waker().wake();
        }
        let interrupted = self.one_in(16);
        if interrupted || self.rest_of_read.is_some() {
            return self.inner.select(Some(Duration::ZERO));
        }
        self.inner.select(timeout)
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        if self.one_in(16) {
            return None;
        }
        let (token, event) = match self.rest_of_read.take() {
            Some((token, rest)) => (token, Event::Received(rest)),
            None => self.inner.next_event()?,
        };
        let event = match event {
            Event::Received(received) => Event::Received(self.disturb(token, received)),
            // As if pipes had run out.
            Event::Spliced(piped) if self.one_in(4) => match piped.into_bytes() {
                Ok(bytes) => Event::Received(self.disturb(token, Received::new(bytes, false))),
                Err(error) => Event::Failed(error),
            },
            Event::Sent(sent) => {
                let (batch, result) = sent.into_parts();
                let whole = self.cut_batches.remove(&token).unwrap_or(batch);
                Event::Sent(Sent::new(whole, result))
            }
            event => event,
        };
        Some((token, event))
    }

    fn supports(&self, capability: Capability) -> bool {
        self.inner.supports(capability)
    }
}
