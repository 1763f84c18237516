use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::Chooser;
use loopgroup_core::policy::Placement;

use crate::event_loop::EventLoop;
use crate::promise::Promise;
use crate::providers::Backend;
use crate::shutdown::{Lifecycle, Plan, ShutdownGuard, ShutdownReport};
#[cfg(feature = "metrics")]
use crate::telemetry::exported::Exports;
use crate::time::clock::Clock;

/// A handle to a group. It is cheap to clone, works from any thread, and does not keep the group
/// running.
#[derive(Clone)]
pub struct GroupHandle(Arc<Group>);

struct Group {
    loops: Vec<EventLoop>,
    chooser: Box<dyn Chooser>,
    backend: Backend,
    plan: Plan,
    #[cfg(feature = "metrics")]
    exports: Exports,
}

impl GroupHandle {
    pub(super) fn new(
        loops: Vec<EventLoop>,
        chooser: Box<dyn Chooser>,
        backend: Backend,
        plan: Plan,
    ) -> Self {
        Self(Arc::new(Group {
            loops,
            chooser,
            backend,
            plan,
            #[cfg(feature = "metrics")]
            exports: Exports::default(),
        }))
    }

    /// The loop that the group's chooser picks. Loops that have failed are skipped.
    #[allow(clippy::should_implement_trait)]
    #[inline]
    pub fn next(&self) -> &EventLoop {
        self.choose(None, None)
    }

    /// Like [`next`](Self::next), and the chooser is given the hash of `key`.
    pub fn next_for(&self, key: impl Hash) -> &EventLoop {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        self.choose(Some(hasher.finish()), None)
    }

    #[inline]
    pub(crate) fn choose(&self, key: Option<u64>, peer: Option<SocketAddr>) -> &EventLoop {
        let loops = self.loops();
        let load = |index: usize| loops[index].0.load();
        let placement = Placement::new(loops.len(), &load);
        let chosen = self
            .0
            .chooser
            .choose(&placement.with_key(key).with_peer(peer));
        let (before, from_chosen) = loops.split_at(chosen % loops.len());
        let mut in_turn = from_chosen.iter().chain(before);
        in_turn
            .find(|it| !it.is_shut_down())
            .unwrap_or(&from_chosen[0])
    }

    /// The loops, by index.
    #[inline]
    pub fn loops(&self) -> &[EventLoop] {
        &self.0.loops
    }

    /// The backend that the loops run on.
    pub fn backend(&self) -> &Backend {
        &self.0.backend
    }

    /// Begins a graceful shutdown on the builder's terms, and returns [`terminated`](Self::terminated).
    ///
    /// Listeners close, each accepted connection's handler gets `on_shutdown`, and tasks are still
    /// accepted. Outbound connections hear of it once the accepted ones have ended. The group
    /// ends once it has no task, blocking job, connection or [guard](Self::hold_shutdown), or at
    /// the timeout. Futures and timers are cancelled then. The first call sets the terms.
    #[doc(alias = "shutdownGracefully")]
    pub fn shutdown_gracefully(&self) -> Promise<ShutdownReport> {
        self.shutdown_within(self.0.plan.quiet_period, self.0.plan.timeout)
    }

    /// Like [`shutdown_gracefully`](Self::shutdown_gracefully), with another
    /// [quiet period](crate::GroupBuilder::quiet_period) and
    /// [timeout](crate::GroupBuilder::shutdown_timeout).
    pub fn shutdown_within(
        &self,
        quiet_period: Duration,
        timeout: Duration,
    ) -> Promise<ShutdownReport> {
        self.lifecycle().drain(Plan {
            quiet_period,
            timeout,
        });
        self.terminated()
    }

    /// Refuses new tasks, runs the queued ones, and resets every connection. It still waits for
    /// blocking jobs, until the timeout. It cuts short a graceful shutdown. Returns [`terminated`](Self::terminated).
    #[doc(alias("shutdown", "shutdownNow"))]
    pub fn shutdown_now(&self) -> Promise<ShutdownReport> {
        self.lifecycle().stop(self.0.plan);
        self.terminated()
    }

    /// Completes when a shutdown begins.
    pub fn shutdown_requested(&self) -> Promise<()> {
        self.lifecycle().requested.promise()
    }

    /// Completes after the last loop has ended. If a loop is stuck in user code, it completes 1 s
    /// after the shutdown's timeout, and the report names that loop.
    #[doc(alias("terminationFuture", "awaitTermination"))]
    pub fn terminated(&self) -> Promise<ShutdownReport> {
        self.lifecycle().terminated.promise()
    }

    /// Whether a shutdown has begun.
    pub fn is_shutting_down(&self) -> bool {
        self.lifecycle().has_begun()
    }

    /// Holds up a graceful shutdown while the guard lives.
    pub fn hold_shutdown(&self) -> ShutdownGuard {
        ShutdownGuard::for_user(self.lifecycle())
    }

    /// No other group of the process has it.
    pub(super) fn number(&self) -> u64 {
        self.0.loops[0].0.settings.number
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.0.loops[0].0.settings.is_simulated
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn exports(&self) -> &Exports {
        &self.0.exports
    }

    pub(super) fn timeout_on_a_virtual_clock(&self) -> Option<Duration> {
        let clock = &self.0.loops[0].0.settings.clock;
        matches!(clock, Clock::Virtual(_)).then_some(self.0.plan.timeout)
    }

    pub(super) fn lifecycle(&self) -> &Arc<Lifecycle> {
        &self.0.loops[0].0.settings.lifecycle
    }
}

impl fmt::Debug for GroupHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupHandle")
            .field("loops", &self.loops().len())
            .field("backend", &self.backend().name())
            .finish()
    }
}
