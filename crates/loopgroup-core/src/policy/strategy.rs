//! Whether a turn of the loop waits for I/O.

use std::time::{Duration, Instant};

/// How a turn begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Select {
    /// Sleep until I/O, a task or the next timer. With work pending, the loop polls instead.
    Block,
    /// Collect I/O without sleeping.
    Poll,
    /// Leave I/O for a later turn. After 16 skips in a row, the loop polls instead.
    Skip,
}

/// What a [`SelectStrategy`] knows of its loop.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    has_work: bool,
    was_idle: bool,
}

impl Turn {
    /// A turn with the given [`has_work`](Self::has_work) and [`was_idle`](Self::was_idle).
    #[inline]
    pub fn new(has_work: bool, was_idle: bool) -> Self {
        Self { has_work, was_idle }
    }

    /// Whether a task, a due timer or a flush is waiting.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.has_work
    }

    /// Whether the previous turn found nothing to do.
    #[inline]
    pub fn was_idle(&self) -> bool {
        self.was_idle
    }
}

/// Decides how each turn of one loop begins. It lives on that loop's thread.
pub trait SelectStrategy: 'static {
    /// Called before every turn. If it panics, that is reported, and [`block_when_idle`] takes its place.
    fn select(&mut self, turn: &Turn) -> Select;
}

impl<F: FnMut(&Turn) -> Select + 'static> SelectStrategy for F {
    fn select(&mut self, turn: &Turn) -> Select {
        self(turn)
    }
}

/// Makes each loop's [`SelectStrategy`].
///
/// ```
/// use loopgroup_core::policy::{Select, SelectStrategyFactory, Turn};
///
/// fn never_sleep() -> impl SelectStrategyFactory {
///     || |_: &Turn| Select::Poll
/// }
/// ```
pub trait SelectStrategyFactory: Send + Sync + 'static {
    /// A new strategy. Called on the loop's own thread.
    fn new_strategy(&self) -> Box<dyn SelectStrategy>;
}

impl<S: SelectStrategy, F: Fn() -> S + Send + Sync + 'static> SelectStrategyFactory for F {
    fn new_strategy(&self) -> Box<dyn SelectStrategy> {
        Box::new(self())
    }
}

/// Polls while there is work, and otherwise sleeps. The default.
#[doc(alias = "DefaultSelectStrategy")]
pub fn block_when_idle() -> impl SelectStrategyFactory {
    || {
        |turn: &Turn| {
            if turn.has_work() {
                Select::Poll
            } else {
                Select::Block
            }
        }
    }
}

/// Keeps polling for `spin` after the last work, then sleeps.
///
/// Work that arrives meanwhile is spared a wake-up, at the price of a busy core.
pub fn spin_then_block(spin: Duration) -> impl SelectStrategyFactory {
    move || {
        let mut idle_since = None;
        move |turn: &Turn| {
            if turn.has_work() || !turn.was_idle() {
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() >= spin {
                return Select::Block;
            }
            Select::Poll
        }
    }
}
