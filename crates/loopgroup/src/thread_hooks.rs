//! The hooks that run around each thread of a group.

use std::panic::{self, AssertUnwindSafe};
use std::{fmt, io};

use crate::telemetry::activity::panic_message;

pub(crate) type ThreadHook = Box<dyn Fn(Box<dyn FnOnce() + '_>) + Send + Sync>;

/// The first is the outermost.
///
/// A hook may own something that has threads, such as a runtime. So only the group's owner and
/// its threads keep the hooks alive, never a handle.
pub(crate) struct ThreadHooks(pub(crate) Vec<ThreadHook>);

impl ThreadHooks {
    /// Calls `body` inside every hook. A panic of `body` passes through; one of a hook does not.
    ///
    /// # Errors
    ///
    /// If a hook kept `body` from running to its end.
    pub(crate) fn around<R>(&self, body: impl FnOnce() -> R) -> io::Result<R> {
        if self.0.is_empty() {
            return Ok(body());
        }
        let (mut was_called, mut result) = (false, None);
        let innermost = Box::new(|| {
            was_called = true;
            result = Some(body());
        });
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| nest(&self.0, innermost)));
        let failure = match outcome {
            Ok(()) => None,
            Err(payload) if was_called && result.is_none() => panic::resume_unwind(payload),
            Err(payload) => Some(format!(
                "a thread hook panicked: {}",
                panic_message(payload)
            )),
        };
        let Some(value) = result else {
            let skipped = || "a thread hook did not run the thread's work".to_owned();
            return Err(io::Error::other(failure.unwrap_or_else(skipped)));
        };
        if let Some(error) = failure {
            tracing::error!(error, "a thread hook failed after its work");
        }
        Ok(value)
    }
}

impl fmt::Debug for ThreadHooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ThreadHooks").field(&self.0.len()).finish()
    }
}

fn nest(hooks: &[ThreadHook], body: Box<dyn FnOnce() + '_>) {
    match hooks.split_first() {
        Some((outer, inner)) => outer(Box::new(|| nest(inner, body))),
        None => body(),
    }
}
