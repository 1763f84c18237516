//! One queue of jobs. Its threads start on demand, and stay for a while when they run out of work.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use loopgroup_core::policy::RejectReason;
use slab::Slab;

use super::affinity::Affinity;
use super::job::Job;
use crate::sync::primitives::lock;
use crate::telemetry::throttle::Throttle;
use crate::thread_hooks::ThreadHooks;

/// Jobs that may wait for a thread.
const MAX_WAITING: usize = 65_536;
/// How long a thread waits for another job before it ends.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(crate) struct BlockingPool {
    thread_name: &'static str,
    max_threads: usize,
    /// Of the thread that built the group.
    cpus: Affinity,
    hooks: Weak<ThreadHooks>,
    warnings: Throttle,
    state: Mutex<State>,
    became_idle: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    workers: Slab<Worker>,
    /// The workers that sleep. The last is woken first, so that a surplus reaches its keep-alive.
    sleeping: Vec<usize>,
    is_closed: bool,
}

struct Worker {
    /// `None` once the group's owner has taken it.
    thread: Option<JoinHandle<()>>,
    has_job: bool,
}

/// The jobs that a close cut off.
pub(crate) struct Unfinished {
    pub(crate) dropped: usize,
    pub(crate) running: usize,
}

impl State {
    fn running(&self) -> usize {
        self.workers.iter().filter(|(_, it)| it.has_job).count()
    }

    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running() == 0
    }

    /// Returns whether there was a sleeper.
    fn wake_one(&mut self) -> bool {
        let sleeper = self.sleeping.pop();
        if let Some(handle) = sleeper.and_then(|key| self.workers[key].thread.as_ref()) {
            handle.thread().unpark();
        }
        sleeper.is_some()
    }
}

impl BlockingPool {
    pub(super) fn new(
        thread_name: &'static str,
        max_threads: usize,
        hooks: &Arc<ThreadHooks>,
    ) -> Arc<Self> {
        Arc::new(Self {
            thread_name,
            max_threads: max_threads.max(1),
            cpus: Affinity::of_this_thread(),
            hooks: Arc::downgrade(hooks),
            warnings: Throttle::new(1),
            state: Mutex::default(),
            became_idle: Condvar::new(),
        })
    }

    /// Hands `job` back if the pool is closed, too many are waiting, or no thread can be had.
    pub(crate) fn run(self: &Arc<Self>, job: Job) -> Result<(), (Job, RejectReason)> {
        // Before the lock, so that it is dropped after it: a hook's destructor is user code.
        let hooks = self.hooks.upgrade();
        let mut state = lock(&self.state);
        let Some(hooks) = hooks.as_ref().filter(|_| !state.is_closed) else {
            return Err((job, RejectReason::ShutDown));
        };
        if state.waiting.len() >= MAX_WAITING {
            return Err((job, RejectReason::Full));
        }
        if !state.wake_one() && state.workers.len() < self.max_threads {
            self.start_worker(&mut state, hooks.clone());
        }
        if state.workers.is_empty() {
            return Err((job, RejectReason::Full));
        }
        state.waiting.push_back(job);
        Ok(())
    }

    /// Whether no job waits or runs.
    pub(crate) fn is_idle(&self) -> bool {
        lock(&self.state).is_idle()
    }

    pub(super) fn owns_this_thread(&self) -> bool {
        let (state, id) = (lock(&self.state), thread::current().id());
        let mut threads = state
            .workers
            .iter()
            .filter_map(|(_, it)| it.thread.as_ref());
        threads.any(|it| it.thread().id() == id)
    }

    /// Returns whether the pool became idle within `timeout`.
    pub(crate) fn wait_until_idle(&self, timeout: Duration) -> bool {
        let is_busy = |state: &mut State| !state.is_idle();
        let waited = (self.became_idle).wait_timeout_while(lock(&self.state), timeout, is_busy);
        waited.unwrap_or_else(PoisonError::into_inner).0.is_idle()
    }

    /// No job begins after this. Those that wait are dropped, and each thread ends when it can.
    pub(super) fn close(&self) -> Unfinished {
        let mut state = lock(&self.state);
        state.is_closed = true;
        while state.wake_one() {}
        let (waiting, running) = (mem::take(&mut state.waiting), state.running());
        drop(state);
        let dropped = waiting.len();
        waiting.into_iter().for_each(Job::discard);
        Unfinished { dropped, running }
    }

    pub(super) fn take_ending_threads(&self) -> Vec<JoinHandle<()>> {
        let mut state = lock(&self.state);
        let ending = state.workers.iter_mut().filter(|(_, it)| !it.has_job);
        ending.filter_map(|(_, it)| it.thread.take()).collect()
    }

    fn start_worker(self: &Arc<Self>, state: &mut State, hooks: Arc<ThreadHooks>) {
        let (pool, entry) = (self.clone(), state.workers.vacant_entry());
        let key = entry.key();
        let builder = thread::Builder::new().name(self.thread_name.to_owned());
        match builder.spawn(move || pool.work(key, &hooks)) {
            Ok(thread) => {
                let (thread, has_job) = (Some(thread), false);
                entry.insert(Worker { thread, has_job });
            }
            Err(error) => self.warn_of_failed_start(&error),
        }
    }

    fn warn_of_failed_start(&self, error: &io::Error) {
        if let Some(suppressed) = self.warnings.admit() {
            let error = error.to_string();
            tracing::warn!(error, suppressed, "cannot start a thread for blocking work");
        }
    }

    /// The whole life of the worker `key`.
    fn work(&self, key: usize, hooks: &ThreadHooks) {
        self.cpus.give_to_this_thread();
        let run_jobs = || std::iter::from_fn(|| self.next_job(key)).for_each(Job::run);
        // No job may run outside the hooks, nor wait for good. So each failure costs one job.
        while let Err(error) = hooks.around(run_jobs) {
            self.warn_of_failed_start(&error);
            let Some(job) = self.next_job(key) else {
                return;
            };
            job.discard();
            self.finish_job(&mut lock(&self.state), key);
        }
    }

    fn finish_job(&self, state: &mut State, key: usize) {
        if mem::take(&mut state.workers[key].has_job) && state.is_idle() {
            self.became_idle.notify_all();
        }
    }

    /// `None` tells the worker to end.
    fn next_job(&self, key: usize) -> Option<Job> {
        let idle_since = Instant::now();
        let mut state = lock(&self.state);
        self.finish_job(&mut state, key);
        loop {
            if let Some(job) = state.waiting.pop_front() {
                state.workers[key].has_job = true;
                return Some(job);
            } else if state.is_closed {
                // The entry stays, for the group's owner to join.
                return None;
            }
            let Some(left) = KEEP_ALIVE.checked_sub(idle_since.elapsed()) else {
                state.workers.remove(key);
                // Gives back the memory of a burst.
                state.waiting = VecDeque::new();
                return None;
            };
            state.sleeping.push(key);
            drop(state);
            thread::park_timeout(left);
            state = lock(&self.state);
            state.sleeping.retain(|sleeper| *sleeper != key);
        }
    }
}
