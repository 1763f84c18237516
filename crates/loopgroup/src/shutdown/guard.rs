use std::fmt;
use std::sync::Arc;

use super::lifecycle::{Holder, Lifecycle};

/// Holds up a graceful shutdown while it lives, though never past the timeout.
///
/// Queued tasks, blocking jobs and open connections hold a shutdown by themselves. Futures and
/// timers do not, so give one of these to any that must finish. A shutdown that does not wait for
/// a guard [says so](crate::ShutdownReport::unreleased_guards).
#[must_use = "the guard holds the shutdown only while it lives"]
pub struct ShutdownGuard(Arc<Lifecycle>, Holder);

impl ShutdownGuard {
    /// For the engine's own work, whose loss is either harmless or reported in another way.
    pub(crate) fn new(lifecycle: &Arc<Lifecycle>) -> Self {
        Self::of(Holder::Engine, lifecycle)
    }

    pub(crate) fn for_user(lifecycle: &Arc<Lifecycle>) -> Self {
        Self::of(Holder::User, lifecycle)
    }

    fn of(holder: Holder, lifecycle: &Arc<Lifecycle>) -> Self {
        lifecycle.hold(holder);
        Self(lifecycle.clone(), holder)
    }
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

impl fmt::Debug for ShutdownGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ShutdownGuard")
    }
}
