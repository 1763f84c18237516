//! Stands between a loop and the backend, and counts what passes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use loopgroup_core::{
    Capability, Event, Op, Refused, Selector, SelectorConfig, SelectorProvider, Token,
};

/// The sums over all selectors of one [`Probe`].
#[derive(Default)]
pub(crate) struct Counts {
    open: AtomicUsize,
    asleep: AtomicUsize,
    turns: AtomicUsize,
    waits: AtomicUsize,
    futile_waits: AtomicUsize,
    events: AtomicUsize,
    failures: AtomicUsize,
}

impl Counts {
    pub(crate) fn open_selectors(&self) -> usize {
        self.open.load(SeqCst)
    }

    /// Whether every selector is inside a `select` that may block.
    pub(crate) fn all_asleep(&self) -> bool {
        self.asleep.load(SeqCst) == self.open_selectors()
    }

    pub(crate) fn turns(&self) -> usize {
        self.turns.load(SeqCst)
    }

    /// The `select`s that could block.
    pub(crate) fn waits(&self) -> usize {
        self.waits.load(SeqCst)
    }

    /// The waits that ended before their timeout, with no wake-up and no event.
    pub(crate) fn futile_waits(&self) -> usize {
        self.futile_waits.load(SeqCst)
    }

    pub(crate) fn events(&self) -> usize {
        self.events.load(SeqCst)
    }

    /// How many of the events were `Failed`.
    #[cfg(unix)]
    pub(crate) fn failures(&self) -> usize {
        self.failures.load(SeqCst)
    }
}

pub(crate) struct Probe {
    inner: Arc<dyn SelectorProvider>,
    /// An `open` fails while this many selectors are open.
    limit: usize,
    pub(crate) counts: Arc<Counts>,
}

impl Probe {
    pub(crate) fn new(inner: &Arc<dyn SelectorProvider>) -> Self {
        Self::with_limit(inner, usize::MAX)
    }

    pub(crate) fn with_limit(inner: &Arc<dyn SelectorProvider>, limit: usize) -> Self {
        Self {
            inner: inner.clone(),
            limit,
            counts: Arc::default(),
        }
    }
}

impl SelectorProvider for Probe {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        if self.counts.open_selectors() >= self.limit {
            return Err(io::Error::other("the kit allows no more selectors"));
        }
        let inner = self.inner.open(config)?;
        self.counts.open.fetch_add(1, SeqCst);
        Ok(Box::new(Probed {
            inner,
            counts: self.counts.clone(),
            was_woken: Arc::default(),
            ended_for_nothing: false,
        }))
    }
}

struct Probed {
    inner: Box<dyn Selector>,
    counts: Arc<Counts>,
    was_woken: Arc<AtomicBool>,
    /// Nothing so far explains why the last `select` returned.
    ended_for_nothing: bool,
}

struct ProbedWaker {
    inner: Waker,
    was_woken: Arc<AtomicBool>,
}

impl Wake for ProbedWaker {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, SeqCst);
        self.inner.wake_by_ref();
    }
}

impl Selector for Probed {
    fn waker(&self) -> Waker {
        let (inner, was_woken) = (self.inner.waker(), self.was_woken.clone());
        Arc::new(ProbedWaker { inner, was_woken }).into()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        self.inner.submit(token, op)
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let (began, sleepers) = (Instant::now(), usize::from(timeout != Some(Duration::ZERO)));
        let futile = usize::from(self.ended_for_nothing);
        self.counts.futile_waits.fetch_add(futile, SeqCst);
        self.counts.waits.fetch_add(sleepers, SeqCst);
        self.counts.turns.fetch_add(1, SeqCst);
        self.counts.asleep.fetch_add(sleepers, SeqCst);
        let result = self.inner.select(timeout);
        self.counts.asleep.fetch_sub(sleepers, SeqCst);
        let is_early = timeout.is_none_or(|timeout| began.elapsed() < timeout);
        self.ended_for_nothing = !self.was_woken.swap(false, SeqCst) && is_early;
        result
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        let (token, event) = self.inner.next_event()?;
        self.ended_for_nothing = false;
        self.counts.events.fetch_add(1, SeqCst);
        if let Event::Failed(_) = event {
            self.counts.failures.fetch_add(1, SeqCst);
        }
        Some((token, event))
    }

    fn supports(&self, capability: Capability) -> bool {
        self.inner.supports(capability)
    }
}

impl Drop for Probed {
    fn drop(&mut self) {
        self.counts.open.fetch_sub(1, SeqCst);
    }
}
