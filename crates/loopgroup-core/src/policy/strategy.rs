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
    last_handled: usize,
    time_to_next_timer: Option<Duration>,
}

impl Turn {
    /// A turn with the given [`has_work`](Self::has_work) and [`was_idle`](Self::was_idle).
    #[inline]
    pub fn new(has_work: bool, was_idle: bool) -> Self {
        Self {
            has_work,
            was_idle,
            last_handled: 0,
            time_to_next_timer: None,
        }
    }

    /// Sets [`last_handled`](Self::last_handled), which is otherwise 0.
    #[inline]
    #[must_use]
    pub fn with_last_handled(self, last_handled: usize) -> Self {
        Self {
            last_handled,
            ..self
        }
    }

    /// Sets [`time_to_next_timer`](Self::time_to_next_timer), which is otherwise `None`.
    #[inline]
    #[must_use]
    pub fn with_time_to_next_timer(self, time_to_next_timer: Option<Duration>) -> Self {
        Self {
            time_to_next_timer,
            ..self
        }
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

    /// How many events, timers, tasks and polls of futures the previous turn handled.
    #[inline]
    pub fn last_handled(&self) -> usize {
        self.last_handled
    }

    /// The time on the loop's clock until it must look at its timers, or `None` if none is set.
    /// No timer is due sooner, but the next one may be due later.
    #[inline]
    pub fn time_to_next_timer(&self) -> Option<Duration> {
        self.time_to_next_timer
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
