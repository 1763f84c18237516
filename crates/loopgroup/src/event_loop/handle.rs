use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use loopgroup_core::Task;
use loopgroup_core::policy::{RejectReason, Rejection};

use super::reactor::Reactor;
use super::rejected::Rejected;
use super::shared::LoopShared;
use crate::inbox::{must_not_block, push_in_place};
use crate::promise::{self, Completer, Promise, PromiseError};
use crate::shutdown::ShutdownGuard;
use crate::telemetry::activity::Activity;

/// A handle to one loop. It is cheap to clone, works from any thread, and does not keep the loop
/// running.
///
/// Tasks from one thread run in the order given, and never inside the call that gives them.
/// A task that was accepted runs, or else its promise ends as cancelled. A panic in it is
/// contained.
///
/// ```
/// let group = loopgroup::EventLoopGroup::new(2)?;
/// let event_loop = group.next().clone();
/// assert!(!event_loop.in_event_loop());
/// assert!(event_loop.clone().submit(move || event_loop.in_event_loop())?.wait()?);
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias("NioEventLoop", "EventExecutor"))]
#[derive(Clone)]
pub struct EventLoop(pub(crate) Arc<LoopShared>);

impl EventLoop {
    /// The loop that this thread is running.
    pub fn current() -> Option<Self> {
        Reactor::try_with(|reactor| Self(reactor.shared.clone()))
    }

    /// Whether this thread is running this loop.
    #[doc(alias = "inEventLoop")]
    #[inline]
    pub fn in_event_loop(&self) -> bool {
        self.0.inbox.is_served_here()
    }

    /// The loop's position in its group, from 0.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// The time on the loop's clock.
    pub fn now(&self) -> Instant {
        self.0.settings.clock.now().to_instant()
    }

    /// Has the loop run `work`. A closure of up to six words costs no allocation.
    ///
    /// # Errors
    ///
    /// If the queue is full or the loop has shut down, and the group's rejection handler gives
    /// the task back. Every method that gives a loop work fails in this way.
    #[inline]
    #[track_caller]
    pub fn execute(&self, work: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        if let Some(reactor) = self.shortcut() {
            push_in_place(&mut reactor.tasks.borrow_mut(), work);
            return Ok(());
        }
        match self.0.inbox.offer_in_place(work) {
            Ok(()) => Ok(()),
            Err(work) => self.execute_task(Task::new(work)),
        }
    }

    /// Like [`execute`](Self::execute), for a task that exists already.
    ///
    /// # Errors
    ///
    /// If the task is rejected.
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        if let Some(reactor) = self.shortcut() {
            reactor.tasks.borrow_mut().push_back(task);
            return Ok(());
        }
        let offered = self.0.inbox.offer(task);
        offered.or_else(|(task, reason)| self.reject(task, reason))
    }

    /// Has the loop run `work`, and promises its result.
    ///
    /// # Errors
    ///
    /// If the task is rejected.
    #[track_caller]
    pub fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Promise<T>, Rejected> {
        let (completer, promise) = self.promise();
        let origin = Location::caller();
        let fulfil =
            move |reactor: &Reactor| reactor.fulfil(completer, Activity::task(origin), work);
        self.execute(|| Reactor::with("a task", |reactor| fulfil(reactor)))?;
        Ok(promise)
    }

    /// A promise for the caller to end, whose listeners run on this loop.
    #[doc(alias = "newPromise")]
    pub fn promise<T: Send + 'static>(&self) -> (Completer<T>, Promise<T>) {
        promise::pair(Some(self.0.inbox.clone()))
    }

    /// Whether the group's shutdown has begun. Tasks are accepted until it ends.
    pub fn is_shutting_down(&self) -> bool {
        self.0.settings.lifecycle.has_begun()
    }

    /// Whether the loop refuses tasks for good, having shut down or failed.
    pub fn is_shut_down(&self) -> bool {
        self.0.inbox.gate().is_closed()
    }

    /// Completes when the group's shutdown begins. A future that must act on it needs a
    /// [guard](Self::hold_shutdown), taken beforehand, or the loop may end first.
    pub fn shutdown_requested(&self) -> Promise<()> {
        self.0.settings.lifecycle.requested.promise()
    }

    /// Holds up the group's graceful shutdown while the guard lives.
    pub fn hold_shutdown(&self) -> ShutdownGuard {
        ShutdownGuard::for_user(&self.0.settings.lifecycle)
    }

    /// Runs `setup` at once on the loop's own thread, and as a task from any other.
    #[track_caller]
    pub(super) fn set_up(
        &self,
        setup: impl FnOnce(&Reactor) + Send + 'static,
    ) -> Result<(), Rejected> {
        let on_the_loop = || Reactor::with("a task", |reactor| setup(reactor));
        if self.is_open_here() {
            on_the_loop();
            return Ok(());
        }
        self.execute(on_the_loop)
    }

    /// The loop's reactor, if a task may go straight into its list. It counts that task.
    #[inline]
    fn shortcut(&self) -> Option<Rc<Reactor>> {
        if !self.is_open_here() || self.0.inbox.has_users_queue() {
            return None;
        }
        self.0.stats.local_tasks.add(1);
        Reactor::try_with(Rc::clone)
    }

    #[inline]
    fn is_open_here(&self) -> bool {
        self.in_event_loop() && !self.is_shut_down()
    }

    #[cold]
    fn reject(&self, task: Task, reason: RejectReason) -> Result<(), Rejected> {
        let offer = |task| self.0.inbox.offer(task);
        let inboxes = self.0.settings.lifecycle.inboxes();
        let offer_to = |index: usize, task| inboxes[index].offer(task).map_err(|(task, _)| task);
        let rejection = Rejection::new(reason, !must_not_block(), &offer).in_group(
            self.index(),
            inboxes.len(),
            &offer_to,
        );
        let handled = self.0.settings.on_rejected.rejected(task, &rejection);
        handled.map_err(|task| self.rejected(task, rejection.reason()))
    }

    pub(super) fn rejected(&self, task: Task, reason: RejectReason) -> Rejected {
        self.0.rejected.fetch_add(1, Relaxed);
        Rejected { reason, task }
    }
}

impl Reactor {
    /// Runs `work` and ends its promise, unless that was cancelled first.
    pub(super) fn fulfil<T: 'static>(
        &self,
        completer: Completer<T>,
        activity: Activity,
        work: impl FnOnce() -> T,
    ) {
        if completer.begin() {
            let result = self.contain(|| activity, work);
            completer.finish(result.map_err(PromiseError::Panicked));
        }
    }
}

impl PartialEq for EventLoop {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for EventLoop {}

impl fmt::Debug for EventLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EventLoop").field(&self.0.index).finish()
    }
}
