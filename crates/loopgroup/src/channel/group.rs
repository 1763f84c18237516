use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use loopgroup_core::Chunk;

use super::handle::{Channel, WriteError};
use super::remote::{ChannelId, Group};
use crate::connection::CloseReason;
use crate::promise::{self, Completer, Promise};
use crate::sync::primitives::lock;

const DEFAULT_MAX_BACKLOG: usize = 8 << 20;

/// A set of channels, on any loops, to write to or close together. Clones share the set, and a
/// channel that closes leaves it.
///
/// A broadcast waits for nobody. A member that has fallen too far behind is reset and removed, so
/// it holds a bounded amount of memory, and no member ever gets a stream with a gap in it.
/// [`with_lag_policy`](Self::with_lag_policy) has other choices.
///
/// ```
/// use loopgroup::{Bytes, ChannelContext, ChannelGroup, Handler};
///
/// struct Subscriber(ChannelGroup<Bytes>);
///
/// impl Handler for Subscriber {
///     type In = Bytes;
///     type Out = Bytes;
///
///     fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> std::io::Result<()> {
///         self.0.add(ctx.channel());
///         Ok(())
///     }
///
///     fn on_read(&mut self, _: &mut ChannelContext<Self>, frame: Bytes) -> std::io::Result<()> {
///         self.0.broadcast(frame);
///         Ok(())
///     }
/// }
/// ```
#[doc(alias = "DefaultChannelGroup")]
pub struct ChannelGroup<Out = Chunk>(Arc<Set<Out>>);

/// What a [`ChannelGroup`] does with a member that a broadcast finds too far behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LagPolicy {
    /// The member misses that message, and stays. It suits news that later news replaces.
    Skip,
    /// The member is reset, as [`CloseReason::Lagged`], and removed.
    Close,
}

type Members<Out> = BTreeMap<ChannelId, Channel<Out>>;

struct Set<Out> {
    /// Copied on write, so that a broadcast, with the user's code in it, runs outside the lock.
    members: Mutex<Arc<Members<Out>>>,
    max_backlog: usize,
    /// Without one, a member that lags is aborted.
    lag_policy: Option<LagPolicy>,
    lagged: AtomicU64,
}

impl<Out> Group for Set<Out> {
    fn forget(&self, id: ChannelId) {
        Arc::make_mut(&mut lock(&self.members)).remove(&id);
    }
}

impl<Out: Send + 'static> ChannelGroup<Out> {
    /// An empty group, whose members may be 8 MiB behind.
    pub fn new() -> Self {
        Self::with_max_backlog(DEFAULT_MAX_BACKLOG)
    }

    /// An empty group. A broadcast [aborts](Channel::abort) a member that it finds with more than
    /// `bytes` [queued](Channel::queued), or at its own [limit](crate::ChannelOptions::max_queued).
    pub fn with_max_backlog(bytes: usize) -> Self {
        Self::with(bytes, None)
    }

    /// Like [`with_max_backlog`](Self::with_max_backlog), with `policy` for such a member.
    pub fn with_lag_policy(max_backlog: usize, policy: LagPolicy) -> Self {
        Self::with(max_backlog, Some(policy))
    }

    fn with(max_backlog: usize, lag_policy: Option<LagPolicy>) -> Self {
        Self(Arc::new(Set {
            members: Mutex::default(),
            max_backlog,
            lag_policy,
            lagged: AtomicU64::new(0),
        }))
    }

    /// Adds `channel`. Returns `false` if it was a member already.
    pub fn add(&self, channel: Channel<Out>) -> bool {
        let mut members = lock(&self.0.members);
        if members.contains_key(&channel.id()) {
            return false;
        }
        // One that has closed already leaves at once.
        if channel.remote.join(Arc::downgrade(&self.0) as _) {
            Arc::make_mut(&mut members).insert(channel.id(), channel);
        }
        true
    }

    /// Takes a channel out, and leaves it open. Returns `false` if it was no member.
    pub fn remove(&self, id: ChannelId) -> bool {
        let mut members = lock(&self.0.members);
        let removed = Arc::make_mut(&mut members).remove(&id);
        removed.inspect(|it| it.remote.leave(&*self.0)).is_some()
    }

    /// How often a broadcast has found a member too far behind, and skipped or reset it.
    pub fn lagged(&self) -> u64 {
        self.0.lagged.load(Relaxed)
    }

    /// The member with this id.
    pub fn get(&self, id: ChannelId) -> Option<Channel<Out>> {
        lock(&self.0.members).get(&id).cloned()
    }

    /// The members at this moment.
    pub fn channels(&self) -> Vec<Channel<Out>> {
        self.members().values().cloned().collect()
    }

    /// The count of members.
    pub fn len(&self) -> usize {
        lock(&self.0.members).len()
    }

    /// Whether there is no member.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Writes a clone of `message` to each member, and returns how many took it. One thread's
    /// broadcasts reach every member in order.
    #[doc(alias = "writeAndFlush")]
    pub fn broadcast(&self, message: impl Into<Out>) -> usize
    where
        Out: Clone,
    {
        self.broadcast_if(message, |_| true)
    }

    /// Like [`broadcast`](Self::broadcast), to the members that `filter` accepts.
    #[doc(alias = "ChannelMatcher")]
    pub fn broadcast_if(
        &self,
        message: impl Into<Out>,
        mut filter: impl FnMut(&Channel<Out>) -> bool,
    ) -> usize
    where
        Out: Clone,
    {
        let (message, members) = (message.into(), self.members());
        members
            .values()
            .filter(|channel| filter(channel) && self.deliver(channel, message.clone()))
            .count()
    }

    fn deliver(&self, channel: &Channel<Out>, message: Out) -> bool {
        if channel.queued() <= self.0.max_backlog {
            match channel.write(message) {
                Ok(()) => return true,
                Err(WriteError::Closed(_)) => return false,
                Err(WriteError::Full(_)) => {}
            }
        }
        self.0.lagged.fetch_add(1, Relaxed);
        channel.abort_for(match self.0.lag_policy {
            Some(LagPolicy::Skip) => return false,
            Some(LagPolicy::Close) => CloseReason::Lagged,
            None => CloseReason::Aborted,
        });
        tracing::debug!(?channel, "reset a member that fell behind its group");
        self.remove(channel.id());
        false
    }

    /// [Closes](Channel::close) each member, and completes when all of those have closed. Channels
    /// may still be added.
    pub fn close_all(&self) -> Promise<()> {
        let (completer, promise) = promise::pair(None);
        let countdown = Arc::new(Countdown(Some(completer)));
        for channel in self.channels() {
            let share = countdown.clone();
            channel.closed().on_complete(|_| drop(share));
            channel.close();
        }
        promise
    }

    fn members(&self) -> Arc<Members<Out>> {
        lock(&self.0.members).clone()
    }
}

/// Completes when its last share is dropped.
struct Countdown(Option<Completer<()>>);

impl Drop for Countdown {
    fn drop(&mut self) {
        if let Some(completer) = self.0.take() {
            completer.complete(());
        }
    }
}

impl<Out: Send + 'static> Default for ChannelGroup<Out> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Out> Clone for ChannelGroup<Out> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Out> fmt::Debug for ChannelGroup<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelGroup")
            .field("members", &lock(&self.0.members).len())
            .field("max_backlog", &self.0.max_backlog)
            .finish()
    }
}
