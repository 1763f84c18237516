//! Threads for work that blocks.

mod affinity;
mod job;
mod pool;

use std::sync::Arc;
use std::thread::JoinHandle;

use crate::thread_hooks::ThreadHooks;
pub(crate) use job::Job;
pub(crate) use pool::{BlockingPool, Unfinished};

const MAX_LOOK_UP_THREADS: usize = 64;

/// A group's two pools. They are apart so that neither kind of work waits for the other.
#[derive(Clone)]
pub(crate) struct Pools {
    pub(crate) jobs: Arc<BlockingPool>,
    pub(crate) look_ups: Arc<BlockingPool>,
}

impl Pools {
    pub(crate) fn new(max_job_threads: usize, hooks: &Arc<ThreadHooks>) -> Self {
        Self {
            jobs: BlockingPool::new("loopgroup-block", max_job_threads, hooks),
            look_ups: BlockingPool::new("loopgroup-names", MAX_LOOK_UP_THREADS, hooks),
        }
    }

    /// Closes both. Look-ups are not counted: the connects that wanted them are over.
    pub(crate) fn close(&self) -> Unfinished {
        self.look_ups.close();
        self.jobs.close()
    }

    /// After a close, the threads that are about to end, and so can be joined.
    pub(crate) fn take_ending_threads(&self) -> impl Iterator<Item = JoinHandle<()>> + use<> {
        let of_jobs = self.jobs.take_ending_threads();
        of_jobs
            .into_iter()
            .chain(self.look_ups.take_ending_threads())
    }
}
