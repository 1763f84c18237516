//! Notes what passes between a rule and the backend, for the report of a failure.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io, mem};

use loopgroup_core::{
    Capability, Event, Interest, Op, Ready, Refused, Role, Selector, SelectorConfig,
    SelectorProvider, Token,
};

/// A report has this many lines of each selector, and this many selectors: the latest.
const MAX_LINES: usize = 32;
const MAX_SELECTORS: usize = 4;

/// A provider whose selectors note their ops and events.
pub(crate) struct Transcript {
    inner: Arc<dyn SelectorProvider>,
    /// Each has a lock of its own, so that noting does not order the loops' threads.
    logs: Mutex<VecDeque<Arc<Mutex<Log>>>>,
}

impl Transcript {
    pub(crate) fn of(inner: Arc<dyn SelectorProvider>) -> Self {
        let logs = Mutex::default();
        Self { inner, logs }
    }

    /// The notes so far, as lines to append to a report. It forgets them.
    pub(crate) fn take(&self) -> String {
        let logs = mem::take(&mut *lock(&self.logs));
        logs.iter().map(|log| lock(log).to_string()).collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SelectorProvider for Transcript {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        let (inner, log) = (self.inner.open(config)?, Arc::default());
        let mut logs = lock(&self.logs);
        if logs.len() == MAX_SELECTORS {
            logs.pop_front();
        }
        logs.push_back(Arc::clone(&log));
        Ok(Box::new(Noted { inner, log }))
    }
}

#[derive(Default)]
struct Log {
    lines: VecDeque<Line>,
    lines_left_out: usize,
    /// The method that has been called, and has not returned.
    inside: Option<&'static str>,
}

enum Line {
    Op(Token, OpSummary),
    Refused(io::ErrorKind),
    Event(Token, EventSummary),
    /// How many calls in a row, and the timeout of the last.
    Selects(usize, Option<Duration>),
}

impl Log {
    fn push(&mut self, line: Line) {
        if let (Line::Selects(_, timeout), Some(Line::Selects(count, last))) =
            (&line, self.lines.back_mut())
        {
            (*count, *last) = (*count + 1, *timeout);
            return;
        }
        if self.lines.len() == MAX_LINES {
            self.lines.pop_front();
            self.lines_left_out += 1;
        }
        self.lines.push_back(line);
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "\nthe ops and events of a selector, with tokens as index.generation:"
        )?;
        if self.lines_left_out > 0 {
            write!(f, "\n  ({} earlier lines)", self.lines_left_out)?;
        }
        let name = |token: &Token| format!("{}.{}", token.index(), token.generation());
        for line in &self.lines {
            match line {
                Line::Op(token, op) => write!(f, "\n  op     {} {op:?}", name(token)),
                Line::Refused(kind) => write!(f, ", refused as {kind:?}"),
                Line::Event(token, event) => write!(f, "\n  event  {} {event:?}", name(token)),
                Line::Selects(1, timeout) => write!(f, "\n  select {timeout:.1?}"),
                Line::Selects(count, timeout) => {
                    write!(f, "\n  select {count} times, at last with {timeout:.1?}")
                }
            }?;
        }
        match self.inside {
            Some(method) => write!(f, "\n  it is still inside `{method}`"),
            None => Ok(()),
        }
    }
}

/// An [`Op`] without its payload.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum OpSummary {
    Attach(Role),
    Read(bool),
    Send { bytes: usize },
    Splice(bool),
    Arm(Interest),
    Detach,
    Unknown,
}

impl OpSummary {
    pub(super) fn of(op: &Op) -> Self {
        match op {
            Op::Attach(_, role) => Self::Attach(*role),
            Op::Read(on) => Self::Read(*on),
            Op::Send(batch) => Self::Send { bytes: batch.len() },
            Op::Splice(on) => Self::Splice(*on),
            Op::Arm(interest) => Self::Arm(*interest),
            Op::Detach => Self::Detach,
            _ => Self::Unknown,
        }
    }
}

/// An [`Event`] without its payload.
#[derive(Debug)]
#[expect(dead_code, reason = "the fields are there to be printed")]
enum EventSummary {
    Accepted,
    Received { bytes: usize },
    Spliced { bytes: usize },
    Eof,
    Sent(Result<usize, io::ErrorKind>),
    Ready(Ready),
    Failed(io::ErrorKind),
    Detached,
    Unknown,
}

impl EventSummary {
    /// It hands the event back, since a `Sent` must be taken apart to be read.
    fn of(event: Event) -> (Self, Event) {
        let summary = match event {
            Event::Sent(sent) => {
                let (batch, result) = sent.into_parts();
                let summary = Self::Sent(result.as_ref().copied().map_err(io::Error::kind));
                return (
                    summary,
                    Event::Sent(loopgroup_core::Sent::new(batch, result)),
                );
            }
            Event::Accepted(_) => Self::Accepted,
            Event::Received(ref received) => Self::Received {
                bytes: received.bytes().len(),
            },
            Event::Spliced(ref piped) => Self::Spliced { bytes: piped.len() },
            Event::Eof => Self::Eof,
            Event::Ready(ready) => Self::Ready(ready),
            Event::Failed(ref error) => Self::Failed(error.kind()),
            Event::Detached => Self::Detached,
            _ => Self::Unknown,
        };
        (summary, event)
    }
}

struct Noted {
    inner: Box<dyn Selector>,
    log: Arc<Mutex<Log>>,
}

impl Noted {
    fn call<R>(&mut self, method: &'static str, call: impl FnOnce(&mut dyn Selector) -> R) -> R {
        lock(&self.log).inside = Some(method);
        let result = call(&mut *self.inner);
        lock(&self.log).inside = None;
        result
    }

    fn note(&self, line: Line) {
        lock(&self.log).push(line);
    }
}

impl Selector for Noted {
    fn waker(&self) -> Waker {
        self.inner.waker()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        self.note(Line::Op(token, OpSummary::of(&op)));
        let result = self.call("submit", |inner| inner.submit(token, op));
        result.inspect_err(|refused| self.note(Line::Refused(refused.error().kind())))
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.note(Line::Selects(1, timeout));
        self.call("select", |inner| inner.select(timeout))
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        let (token, event) = self.call("next_event", |inner| inner.next_event())?;
        let (summary, event) = EventSummary::of(event);
        self.note(Line::Event(token, summary));
        Some((token, event))
    }

    fn supports(&self, capability: Capability) -> bool {
        self.inner.supports(capability)
    }
}
