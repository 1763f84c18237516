use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, io};

use loopgroup_core::policy::{self, ThreadPerTaskExecutor};
use loopgroup_core::{
    ChooserFactory, Executor, RejectedExecutionHandler, SelectStrategyFactory, SelectorProvider,
    TaskQueueFactory, ThreadFactory,
};

use super::environment;
use super::handle::GroupHandle;
use super::manual::ManualLoop;
use super::opening::{Opener, choose_backend, of_loop, without_panic};
use super::owner::EventLoopGroup;
use super::simulation::Simulation;
use super::threads::Starting;
use crate::blocking::Pools;
use crate::event_loop::{Backlogs, Balancer, EventLoop, LoopShared, PanicHook, Settings};
use crate::inbox::Inbox;
use crate::memory::{Socketless, Switch};
use crate::providers::{Candidates, Providers};
use crate::shutdown::{Lifecycle, Plan};
use crate::telemetry::activity::{PanicReport, log_panics};
use crate::telemetry::watchdog::{StallReport, Watchdog};
use crate::thread_hooks::{ThreadHook, ThreadHooks};
use crate::time::clock::{Clock, VirtualClock};

static GROUPS_MADE: AtomicU64 = AtomicU64::new(0);

/// Sets up an [`EventLoopGroup`]. Every part has a default.
///
/// ```
/// use std::time::Duration;
/// use loopgroup::{EventLoopGroup, policy};
///
/// let group = EventLoopGroup::builder()
///     .threads(2)
///     .task_queue(policy::bounded(10_000))
///     .rejection_handler(policy::backoff(3, Duration::from_millis(1)))
///     .build()?;
/// assert_eq!(group.loops().len(), 2);
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct GroupBuilder {
    threads: usize,
    backends: Backends,
    executor: Box<dyn Executor>,
    chooser: Box<dyn ChooserFactory>,
    strategy: Arc<dyn SelectStrategyFactory>,
    loops: LoopParts,
    /// Or why one of them could not be made.
    hooks: io::Result<Vec<ThreadHook>>,
    watchdog: Option<Watchdog>,
    start_timeout: Duration,
    plan: Plan,
}

enum Backends {
    /// What `provider()` returns at the time of the build.
    OfTheProcess,
    Only(Arc<dyn SelectorProvider>),
    AnyOf(Providers),
}

/// What goes into the loops' shared state.
struct LoopParts {
    queue: Option<Box<dyn TaskQueueFactory>>,
    on_rejected: Box<dyn RejectedExecutionHandler>,
    on_panic: PanicHook,
    clock: Clock,
    blocking_threads: usize,
    is_simulated: bool,
    balancer: Option<Balancer<LoopShared>>,
    max_queued: Option<usize>,
}

impl Default for GroupBuilder {
    fn default() -> Self {
        Self {
            threads: 0,
            backends: Backends::OfTheProcess,
            executor: Box::new(ThreadPerTaskExecutor::default()),
            chooser: Box::new(policy::round_robin()),
            strategy: Arc::new(policy::block_when_idle()),
            loops: LoopParts {
                queue: None,
                on_rejected: Box::new(policy::reject()),
                on_panic: Arc::new(log_panics()),
                clock: Clock::System,
                blocking_threads: 64,
                is_simulated: false,
                balancer: None,
                max_queued: None,
            },
            hooks: Ok(Vec::new()),
            watchdog: None,
            start_timeout: Duration::from_secs(30),
            plan: Plan {
                quiet_period: Duration::ZERO,
                timeout: Duration::from_secs(8),
            },
        }
    }
}

impl GroupBuilder {
    /// The number of loops, at most 4,096. The default, 0, stands for `LOOPGROUP_THREADS`, or else
    /// for twice the CPUs that the process may use.
    #[doc(alias = "nThreads")]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Uses this backend and no other, whatever `LOOPGROUP_BACKEND` says.
    #[doc(alias = "selectorProvider")]
    pub fn provider(mut self, provider: impl SelectorProvider) -> Self {
        self.backends = Backends::Only(Arc::new(provider));
        self
    }

    /// The backends to choose from. The default is [`provider()`](crate::provider).
    pub fn providers(mut self, providers: Providers) -> Self {
        self.backends = Backends::AnyOf(providers);
        self
    }

    /// What finds each loop a thread. The default starts one, named `loopgroup-G-N`.
    pub fn executor(mut self, executor: impl Executor) -> Self {
        self.executor = Box::new(executor);
        self
    }

    /// Short for an [`executor`](Self::executor) that takes each loop's thread from `factory`.
    #[doc(alias = "threadFactory")]
    pub fn thread_factory(self, factory: impl ThreadFactory) -> Self {
        self.executor(ThreadPerTaskExecutor::new(factory))
    }

    /// Has each of the group's threads do its work inside `hook`: the loops' threads, and those
    /// for blocking jobs, look-ups and files. A [`ManualLoop`] goes through it for each call that
    /// takes turns. Use it to set what a thread keeps for itself, such as a logger or a runtime.
    ///
    /// The hook must call the function that it is given. If it does not, or panics first, the build
    /// fails; on a blocking thread, a job is cancelled. A later hook runs inside an earlier one.
    ///
    /// ```
    /// use std::cell::Cell;
    ///
    /// thread_local!(static ROLE: Cell<&'static str> = const { Cell::new("none") });
    ///
    /// let group = loopgroup::EventLoopGroup::builder()
    ///     .around_threads(|work| {
    ///         ROLE.set("storage");
    ///         work();
    ///     })
    ///     .build()?;
    /// assert_eq!(group.next().spawn_blocking(|| ROLE.get())?.wait()?, "storage");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[doc(alias("on_thread_start", "on_thread_stop"))]
    pub fn around_threads(
        mut self,
        hook: impl Fn(Box<dyn FnOnce() + '_>) + Send + Sync + 'static,
    ) -> Self {
        if let Ok(hooks) = &mut self.hooks {
            hooks.push(Box::new(hook));
        }
        self
    }

    /// Keeps `error` for the build to return.
    #[cfg(feature = "tokio-runtime")]
    pub(super) fn fail_with(mut self, error: io::Error) -> Self {
        self.hooks = Err(error);
        self
    }

    /// What picks the loop for a connection, and for [`GroupHandle::next`]. The default is
    /// [`policy::round_robin`].
    #[doc(alias = "chooserFactory")]
    pub fn chooser(mut self, factory: impl ChooserFactory) -> Self {
        self.chooser = Box::new(factory);
        self
    }

    /// Moves busy [`movable`](crate::PipelineBuilder::movable) channels off a hot loop: one that is
    /// at least 60% busy, and 30 points busier than another, for two `window`s in a row. It is off
    /// by default. A window of 100 ms suits most servers. It costs two readings of the clock for
    /// each event of a channel, and nothing while the group is idle.
    pub fn balance(mut self, window: Duration) -> Self {
        self.loops.balancer = Some(Balancer::new(window));
        self
    }

    /// Limits the bytes that are queued for slow peers, on all of the group's connections together.
    /// Past it, those with the most are reset, with `QuotaExceeded`, until the rest fit. By default
    /// only [each connection](crate::ChannelOptions::max_queued) has a limit.
    pub fn max_queued(mut self, bytes: usize) -> Self {
        self.loops.max_queued = Some(bytes);
        self
    }

    /// What decides whether a turn sleeps. The default is [`policy::block_when_idle`].
    #[doc(alias = "selectStrategyFactory")]
    pub fn select_strategy(mut self, factory: impl SelectStrategyFactory) -> Self {
        self.strategy = Arc::new(factory);
        self
    }

    /// Where tasks wait. Every closure then passes through that queue, even from the loop's own
    /// thread; [`TaskQueue`](policy::TaskQueue) says what else does. By default the queue is
    /// unbounded, and a loop's own tasks take a faster way.
    #[doc(alias = "taskQueueFactory")]
    pub fn task_queue(mut self, factory: impl TaskQueueFactory) -> Self {
        self.loops.queue = Some(Box::new(factory));
        self
    }

    /// What gets a task that a loop refuses. The default is [`policy::reject`].
    #[doc(alias = "rejectedExecutionHandler")]
    pub fn rejection_handler(mut self, handler: impl RejectedExecutionHandler) -> Self {
        self.loops.on_rejected = Box::new(handler);
        self
    }

    /// What is told of each panic that the group contains, on the thread that panicked. The default
    /// logs an error through `tracing`: ten in a row at most, and then one a second.
    pub fn on_panic(mut self, hook: impl Fn(&PanicReport) + Send + Sync + 'static) -> Self {
        self.loops.on_panic = Arc::new(hook);
        self
    }

    /// Starts a thread that reports any task, timer, future or handler that holds its loop for
    /// `threshold` of real time, at least 1 ms. It reports each stall once, while the loop is still
    /// stuck, and it sleeps while the loops are idle. By default there is none.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let (sender, stalls) = std::sync::mpsc::channel();
    /// let group = loopgroup::EventLoopGroup::builder()
    ///     .watchdog(Duration::from_millis(10))
    ///     .on_stall(move |report| _ = sender.send(report.to_string()))
    ///     .build()?;
    /// let stuck_until_reported = group.next().submit(move || stalls.recv().unwrap())?;
    /// assert!(stuck_until_reported.wait()?.starts_with("stall: the task submitted at"));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn watchdog(mut self, threshold: Duration) -> Self {
        self.watchdog.get_or_insert_default().threshold = threshold.max(Duration::from_millis(1));
        self
    }

    /// What the [`watchdog`](Self::watchdog) tells of each stall, on its own thread. This turns it
    /// on, at 100 ms unless you say otherwise. The default logs a warning through `tracing`: a
    /// hundred in a row at most, and then one a second.
    pub fn on_stall(mut self, hook: impl Fn(&StallReport) + Send + Sync + 'static) -> Self {
        self.watchdog.get_or_insert_default().on_stall = Box::new(hook);
        self
    }

    /// Has the loops read time from `clock` alone.
    pub fn clock(mut self, clock: &VirtualClock) -> Self {
        self.loops.clock = Clock::Virtual(clock.clone());
        self
    }

    /// The most threads for [`EventLoop::spawn_blocking`]: 64 by default, and at least 1. Each
    /// starts on demand, and ends after 10 s without work. Look-ups and files have their own threads.
    pub fn blocking_threads(mut self, threads: usize) -> Self {
        self.loops.blocking_threads = threads;
        self
    }

    /// How long [`build`](Self::build) waits for the loops to start. The default is 30 s.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.start_timeout = timeout;
        self
    }

    /// How long the whole group must be without work before a graceful shutdown ends it.
    /// The default is 0. A longer one lets threads outside the group get their last tasks in.
    pub fn quiet_period(mut self, quiet_period: Duration) -> Self {
        self.plan.quiet_period = quiet_period;
        self
    }

    /// How long a shutdown may take. After that, tasks are dropped and connections reset.
    /// The default, 8 s, ends before the 10 s after which Docker kills a process.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.plan.timeout = timeout;
        self
    }

    /// Starts every loop's thread and opens every selector.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, a thread cannot start, a factory panics, or no backend opens on every
    /// loop. The error names the loop and the cause. The loops that had started have ended by then.
    pub fn build(mut self) -> io::Result<EventLoopGroup> {
        let count = environment::thread_count(self.threads)?;
        let candidates = self.backends.candidates()?;
        let chooser = without_panic("the chooser factory", || self.chooser.new_chooser(count))?;
        let hooks = Arc::new(ThreadHooks(self.hooks?));
        let loops = self.loops.assemble(count, &hooks, &mut self.watchdog)?;
        let mut starting = Starting::new(self.start_timeout);
        starting.launch(&loops, &*self.executor, &self.strategy, &hooks)?;
        let backend = choose_backend(candidates, |provider| starting.open_all(provider))?;
        let handle = GroupHandle::new(loops, chooser, backend, self.plan);
        let watchdog = self
            .watchdog
            .map(|it| it.start(handle.terminated()))
            .transpose()?;
        let mut threads = starting.release();
        threads.push(watchdog);
        Ok(EventLoopGroup::own(handle, threads, hooks))
    }

    /// Makes a single loop for this thread to drive. The threads and the executor are ignored.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, a factory panics, or no backend opens.
    pub fn build_manual(mut self) -> io::Result<ManualLoop> {
        let candidates = self.backends.candidates()?;
        let chooser = without_panic("the chooser factory", || self.chooser.new_chooser(1))?;
        // Its thread submits from inside the loop and from outside. One queue keeps those in order.
        (self.loops.queue).get_or_insert_with(|| Box::new(policy::unbounded()));
        let hooks = Arc::new(ThreadHooks(self.hooks?));
        let loops = self.loops.assemble(1, &hooks, &mut self.watchdog)?;
        let (opener, backend) = hooks.around(|| {
            let mut opener = Opener::new(&*self.strategy)?;
            let backend = choose_backend(candidates, |provider| Ok(opener.open(&**provider)))?;
            io::Result::Ok((opener, backend))
        })??;
        let runner = opener.into_runner(&loops[0]).expect("a backend has opened");
        let handle = GroupHandle::new(loops, chooser, backend, self.plan);
        self.watchdog
            .map(|it| it.start(handle.terminated()))
            .transpose()?;
        Ok(ManualLoop::own(handle, runner, hooks))
    }

    /// Like [`block_on`](crate::block_on), on a [manual loop](Self::build_manual) with this
    /// builder's settings.
    ///
    /// # Errors
    ///
    /// If the loop cannot be built, it ends before `future` does, or this thread is running a loop
    /// already.
    pub fn block_on<F: IntoFuture>(self, future: F) -> io::Result<F::Output> {
        Ok(self.build_manual()?.run_until(future)?)
    }

    /// Makes a [simulation](ManualLoop::simulation) with this builder's other settings. It has a
    /// clock, a backend and a select strategy of its own.
    ///
    /// # Errors
    ///
    /// If a factory panics.
    pub fn build_simulation(self, seed: u64) -> io::Result<ManualLoop> {
        let manual = self.build_socketless()?;
        manual.enter(|_| Switch::seed(seed));
        Ok(manual)
    }

    /// A simulation in which deliveries are neither cut nor shuffled.
    pub(crate) fn build_socketless(mut self) -> io::Result<ManualLoop> {
        let clock = VirtualClock::new();
        self.loops.is_simulated = true;
        // Another strategy might skip a select, and a turn would look idle that is not.
        let builder = self.select_strategy(policy::block_when_idle());
        let mut manual = builder.provider(Socketless).clock(&clock).build_manual()?;
        manual.simulation = Some(Simulation(clock));
        Ok(manual)
    }
}

impl Backends {
    fn candidates(self) -> io::Result<Candidates> {
        match self {
            Self::OfTheProcess => environment::narrow(Candidates::of_the_process()),
            Self::Only(provider) => Ok(Candidates::only(provider)),
            Self::AnyOf(providers) => environment::narrow(Candidates::any_of(providers)),
        }
    }
}

impl LoopParts {
    fn assemble(
        self,
        count: usize,
        hooks: &Arc<ThreadHooks>,
        watchdog: &mut Option<Watchdog>,
    ) -> io::Result<Vec<EventLoop>> {
        let new_inbox = |index| {
            let queue = without_panic("the task queue factory", || {
                self.queue.as_ref().map(|it| it.new_queue())
            });
            let inbox = Arc::new(Inbox::new(queue.map_err(|it| of_loop(index, count, it))?));
            self.clock.subscribe(&inbox);
            Ok(inbox)
        };
        let inboxes = (0..count).map(new_inbox).collect::<io::Result<Vec<_>>>()?;
        let blocking = Pools::new(self.blocking_threads, hooks);
        let lifecycle = Lifecycle::new(inboxes.clone(), self.clock.clone(), blocking.clone());
        let settings = Arc::new(Settings {
            is_simulated: self.is_simulated,
            number: GROUPS_MADE.fetch_add(1, Relaxed),
            lifecycle: Arc::new(lifecycle),
            blocking,
            clock: self.clock,
            balancer: self.balancer,
            backlogs: self.max_queued.map(Backlogs::new),
            on_rejected: self.on_rejected,
            on_panic: self.on_panic,
        });
        let new_loop = |(index, inbox)| {
            let call_tracker = watchdog.as_mut().map(|it| it.watch(index));
            LoopShared::new(index, inbox, settings.clone(), call_tracker)
        };
        let loops = inboxes.into_iter().enumerate().map(new_loop);
        let loops: Vec<_> = loops.map(|shared| EventLoop(Arc::new(shared))).collect();
        if let Some(balancer) = &settings.balancer {
            balancer.watch(loops.iter().map(|it| &it.0));
        }
        Ok(loops)
    }
}

impl fmt::Debug for GroupBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupBuilder")
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
