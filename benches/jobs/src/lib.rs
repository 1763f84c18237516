//! What every contestant of the benchmarks is asked to do, written once.
//!
//! A contestant is a process, started as `PROGRAM FORM JOB`. It prints one line when it is ready;
//! a server's is `listening on ADDRESS`. Then it answers each line of its input, which is the length
//! of a round in microseconds, with one number. `peers/netty` speaks the same protocol.

use std::time::Duration;

use anyhow::{Result, bail};

pub mod file;
pub mod flood;
mod job;
mod protocol;
pub mod proxy;
pub mod tasks;
pub mod timers;

pub use job::Job;
pub use protocol::{announce, assignment};

/// Where servers listen.
pub const ANY_LOOPBACK_PORT: &str = "127.0.0.1:0";
/// What the example `http` answers to `GET /`, and so the peers too.
pub const GREETING: &str = "hello";

/// An event loop, as seen from its own thread.
pub trait Runtime {
    /// Spawns `future`, and drops its handle.
    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static);

    /// Queues `task`, in the cheapest way that this runtime has.
    fn queue(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn(async { task() });
    }

    /// A timer that is set by its first poll at the latest, and cancelled by its drop.
    fn sleep(&self, delay: Duration) -> impl Future<Output = ()>;
}

/// Does a job that needs nothing but the current loop.
pub async fn run_on_loop(runtime: &impl Runtime, job: Job) -> Result<()> {
    match job {
        Job::LocalTasks(burst) => tasks::local(runtime, burst).await,
        Job::LocalFutures(burst) => tasks::futures(runtime, burst).await,
        Job::Sleeps(count) => timers::set_and_drop(runtime, count).await,
        Job::Timers(pending) => timers::churn(runtime, pending).await,
        Job::Lateness => timers::lateness(runtime).await,
        _ => bail!("this contestant does not do the job {job}"),
    }
}
