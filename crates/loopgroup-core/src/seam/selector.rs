use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::{Capability, Event, Op, Refused, Token};
use crate::BufferPool;

/// A backend: it opens one [`Selector`] for each loop.
///
/// This one serves any [`Poller`](crate::Poller):
///
/// ```
/// use std::io;
/// use loopgroup_core::{Poller, PollingSelector, Selector, SelectorConfig, SelectorProvider};
///
/// struct Mine<P>(fn() -> io::Result<P>);
///
/// impl<P: Poller + 'static> SelectorProvider for Mine<P> {
///     fn name(&self) -> &str {
///         "mine"
///     }
///
///     fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
///         Ok(Box::new(PollingSelector::new((self.0)()?, config)))
///     }
/// }
/// ```
pub trait SelectorProvider: Send + Sync + 'static {
    /// The name that `LOOPGROUP_BACKEND` knows it by, such as `epoll`.
    fn name(&self) -> &str;

    /// Opens a selector, on the thread that will use it.
    ///
    /// # Errors
    ///
    /// Opening is the probe. A backend that cannot work on this kernel, or in this sandbox, finds
    /// out here and says why; the group may then fall back to another.
    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>>;
}

impl<P: SelectorProvider + ?Sized> SelectorProvider for Arc<P> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        (**self).open(config)
    }
}

/// What a loop gives to the selector that it opens.
#[derive(Clone, Debug, Default)]
pub struct SelectorConfig {
    pool: BufferPool,
}

impl SelectorConfig {
    /// A configuration whose reads land in `pool`.
    pub fn new(pool: BufferPool) -> Self {
        Self { pool }
    }

    /// The loop's buffer pool.
    pub fn pool(&self) -> &BufferPool {
        &self.pool
    }
}

/// One loop's view of the kernel. It stays on the thread that opened it.
///
/// The caller submits [`Op`]s, calls [`select`](Self::select), and takes [`Event`]s until there
/// is none. It may submit between two events, and may leave events for after the next `select`.
/// A submitted op may wait for the next `select` before it reaches the kernel.
///
/// No sequence of calls may cause undefined behaviour. Dropping a selector waits until the kernel
/// has let go of every source and batch, and releases them before it returns.
pub trait Selector {
    /// Wakes the current `select` or, if there is none, the next one. It works from any thread,
    /// and does no harm once the selector is gone.
    fn waker(&self) -> Waker;

    /// Starts `op` on the source that `token` names.
    ///
    /// # Errors
    ///
    /// Hands the op back if it is unknown ([`Refused::unsupported`]) or does not fit the state of
    /// the token ([`Refused::invalid`]). A refused op changes nothing.
    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused>;

    /// Waits for an event, a wake-up or the timeout. `None` waits without a limit.
    ///
    /// It does not block while events are queued, yet still collects new ones. It may round a
    /// timeout up, never down to zero, and takes one of any length. It may return early now and
    /// then, as it does on a signal.
    ///
    /// # Errors
    ///
    /// An error means that the selector is dead, and ends the loop.
    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()>;

    /// The next event. Between two `select`s there is a bounded number, however fast peers send.
    fn next_event(&mut self) -> Option<(Token, Event)>;

    /// Whether it takes the ops of `capability`. The default is no.
    ///
    /// The answer never changes in the selector's life. A selector that wraps another asks that
    /// one, provided that it passes those ops and their events on.
    fn supports(&self, capability: Capability) -> bool {
        let _ = capability;
        false
    }
}
