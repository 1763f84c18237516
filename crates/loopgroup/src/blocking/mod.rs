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
const MAX_FILE_THREADS: usize = 16;

/// A group's pools. They are apart so that no kind of work waits for another.
#[derive(Clone)]
pub(crate) struct Pools {
    pub(crate) jobs: Arc<BlockingPool>,
    pub(crate) look_ups: Arc<BlockingPool>,
    pub(crate) file_reads: Arc<BlockingPool>,
}

impl Pools {
    pub(crate) fn new(max_job_threads: usize, hooks: &Arc<ThreadHooks>) -> Self {
        Self {
            jobs: BlockingPool::new("loopgroup-block", max_job_threads, hooks),
            look_ups: BlockingPool::new("loopgroup-names", MAX_LOOK_UP_THREADS, hooks),
            file_reads: BlockingPool::new("loopgroup-files", MAX_FILE_THREADS, hooks),
        }
    }

    /// Closes all. Only users' jobs are counted: the connections that wanted the rest are over.
    pub(crate) fn close(&self) -> Unfinished {
        self.look_ups.close();
        self.file_reads.close();
        self.jobs.close()
    }

    /// After a close, the threads that are about to end, and so can be joined.
    pub(crate) fn take_ending_threads(&self) -> impl Iterator<Item = JoinHandle<()>> + use<> {
        let threads = self.all().map(|pool| pool.take_ending_threads());
        threads.into_iter().flatten()
    }

    /// Whether the calling thread is one of theirs.
    pub(crate) fn own_this_thread(&self) -> bool {
        self.all().iter().any(|pool| pool.owns_this_thread())
    }

    fn all(&self) -> [&BlockingPool; 3] {
        [&self.jobs, &self.look_ups, &self.file_reads]
    }
}
