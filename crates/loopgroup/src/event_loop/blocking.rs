//! Gives a loop's blocking work to other threads.

use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Arc;

use loopgroup_core::Task;
use loopgroup_core::policy::RejectReason;

use super::handle::EventLoop;
use super::rejected::Rejected;
use crate::blocking::{BlockingPool, Job};
use crate::promise::{Completer, Promise, PromiseError};
use crate::shutdown::ShutdownGuard;
use crate::telemetry::activity::{Activity, ReportPanic};

impl EventLoop {
    /// Runs `work` on a thread that may block. See
    /// [`GroupBuilder::blocking_threads`](crate::GroupBuilder::blocking_threads).
    ///
    /// A shutdown waits for it, until the timeout. If it has not begun by then it never does, and
    /// its promise ends as cancelled. A panic in it is contained and reported, as a task's is.
    ///
    /// # Errors
    ///
    /// If the loop has shut down, 65,536 jobs are waiting, or no thread can be started.
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Promise<T>, Rejected> {
        let settings = &self.0.settings;
        let guard = ShutdownGuard::new(&settings.lifecycle);
        self.run_in(&settings.blocking.jobs, Some(guard), Completer::begin, work)
    }

    /// Runs a name look-up on threads that no other work takes. It holds up no shutdown, and is
    /// skipped if its promise is dropped while it waits for a thread.
    #[track_caller]
    pub(crate) fn spawn_look_up<T: Send + 'static>(
        &self,
        look_up: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Promise<T>, Rejected> {
        let may_begin = |it: &Completer<T>| it.is_awaited() && it.begin();
        self.run_in(&self.0.settings.blocking.look_ups, None, may_begin, look_up)
    }

    /// Reads a piece of a file that is being sent, on threads that no other work takes.
    #[track_caller]
    pub(crate) fn spawn_file_read<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Promise<T>, Rejected> {
        self.run_in(
            &self.0.settings.blocking.file_reads,
            None,
            Completer::begin,
            read,
        )
    }

    #[track_caller]
    fn run_in<T: Send + 'static>(
        &self,
        pool: &Arc<BlockingPool>,
        guard: Option<ShutdownGuard>,
        may_begin: fn(&Completer<T>) -> bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Promise<T>, Rejected> {
        let (completer, promise) = self.promise();
        let (shared, activity) = (self.0.clone(), Activity::blocking_job(Location::caller()));
        let task = Task::new(move || {
            // Released last, so that the promise's listeners still find their loop running.
            let _guard = guard;
            if may_begin(&completer) {
                let result = panic::catch_unwind(AssertUnwindSafe(work));
                let result = result.map_err(|payload| shared.report_panic(activity, payload));
                completer.finish(result.map_err(PromiseError::Panicked));
            }
        });
        if self.is_shut_down() {
            return Err(self.rejected(task, RejectReason::ShutDown));
        }
        let reporter = self.0.clone();
        match pool.run(Job { task, reporter }) {
            Ok(()) => Ok(promise),
            Err((job, reason)) => Err(self.rejected(job.task, reason)),
        }
    }
}
