//! Water marks: when a queue tells its writers to wait, and when to go on.

/// How much a channel may queue, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Marks {
    pub(crate) low: usize,
    pub(crate) high: usize,
    pub(crate) cap: usize,
}

impl Marks {
    /// An empty queue counts as drained even if the low mark is 0.
    #[inline]
    pub(crate) fn is_drained(&self, queued: usize) -> bool {
        queued < self.low || queued == 0
    }
}

/// `High` from when a queue passes its high mark until it has drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pressure {
    Low,
    High,
}
