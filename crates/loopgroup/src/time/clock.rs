//! The one place where the engine reads time.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::inbox::Inbox;
use crate::sync::primitives::lock;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Nanoseconds since the process first asked. It saturates at [`Time::NEVER`], 584 years on.
/// It is public only because a hidden method of `Stages` returns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub(crate) u64);

impl Time {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) fn of(instant: Instant) -> Self {
        Self(0).after(instant.saturating_duration_since(*EPOCH))
    }

    #[inline]
    pub(crate) fn after(self, delay: Duration) -> Self {
        let nanos = u64::try_from(delay.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }

    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn to_instant(self) -> Instant {
        *EPOCH + Duration::from_nanos(self.0)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Clock {
    #[default]
    System,
    Virtual(VirtualClock),
}

impl Clock {
    #[inline]
    pub(crate) fn now(&self) -> Time {
        match self {
            Self::System => Time::of(Instant::now()),
            Self::Virtual(clock) => Time(clock.0.nanos.load(SeqCst)),
        }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::System, Self::System) => true,
            (Self::Virtual(one), Self::Virtual(other)) => Arc::ptr_eq(&one.0, &other.0),
            _ => false,
        }
    }

    /// Has the loop of `inbox` woken whenever time jumps.
    pub(crate) fn subscribe(&self, inbox: &Arc<Inbox>) {
        if let Self::Virtual(clock) = self {
            lock(&clock.0.loops).push(Arc::downgrade(inbox));
        }
    }
}

/// A clock that moves only when told to, for tests. Clones share the time.
///
/// ```
/// use std::time::Duration;
/// use loopgroup::{EventLoopGroup, VirtualClock};
///
/// let clock = VirtualClock::new();
/// let group = EventLoopGroup::builder().threads(1).clock(&clock).build()?;
/// let hour = Duration::from_secs(3600);
/// let alarm = group.next().schedule(hour, || "rang")?;
/// clock.advance(hour);
/// assert_eq!(alarm.wait()?, "rang");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct VirtualClock(Arc<VirtualTime>);

struct VirtualTime {
    nanos: AtomicU64,
    loops: Mutex<Vec<Weak<Inbox>>>,
}

impl VirtualClock {
    /// A clock that stands still. Every new one shows the same time.
    pub fn new() -> Self {
        Self(Arc::new(VirtualTime {
            nanos: AtomicU64::new(0),
            loops: Mutex::default(),
        }))
    }

    /// The time that it shows.
    pub fn now(&self) -> Instant {
        Time(self.0.nanos.load(SeqCst)).to_instant()
    }

    /// Moves the time forward, and wakes the loops that use this clock.
    pub fn advance(&self, by: Duration) {
        // It stops short of `NEVER`, which must stay in the future.
        let later = |nanos| Some(Time(nanos).after(by).0.min(Time::NEVER.0 - 1));
        let _ = self.0.nanos.fetch_update(SeqCst, SeqCst, later);
        lock(&self.0.loops).retain(|inbox| inbox.upgrade().inspect(|it| it.nudge()).is_some());
    }
}

impl Default for VirtualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for VirtualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elapsed = Duration::from_nanos(self.0.nanos.load(SeqCst));
        f.debug_tuple("VirtualClock").field(&elapsed).finish()
    }
}
