//! The way into a loop from any thread.
//!
//! There are two queues, which refuse nothing while the loop lives. One is for the engine's
//! internal tasks: wake-ups, channel notices, cancels, hand-overs. The other is for users' tasks,
//! and a user's own queue, which may be bounded, can take its place.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, Weak};
use std::task::Waker;

use crossbeam_utils::CachePadded;
use loopgroup_core::policy::RejectReason;
use loopgroup_core::{Task, TaskQueue};

use crate::panics::{self, Reporter};
use crate::sync::gate::{Gate, Posted};
use crate::sync::primitives::lock;
use crate::sync::swap_queue::SwapQueue;

thread_local! {
    /// The address of the inbox whose loop this thread is running, or 0.
    static SERVED: Cell<usize> = const { Cell::new(0) };
    static IN_LISTENER: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a loop or a listener, so that a wait on it might never end.
pub(crate) fn must_not_block() -> bool {
    SERVED.get() != 0 || IN_LISTENER.get()
}

/// Runs listeners, for which [`must_not_block`] holds on any thread.
pub(crate) fn without_blocking(listeners: impl FnOnce()) {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IN_LISTENER.set(self.0);
        }
    }
    let _restore = Restore(IN_LISTENER.replace(true));
    listeners();
}

type UsersQueue = Arc<Box<dyn TaskQueue>>;

pub(crate) struct Inbox {
    gate: CachePadded<Gate>,
    tasks: CachePadded<SwapQueue<Task>>,
    /// If there is one, it takes all tasks in place of `tasks`, the loop's own too.
    users_queue: Weak<Box<dyn TaskQueue>>,
    /// Keeps that queue until the loop gives up on it. Its last user then drops it, with its tasks.
    users_queue_owner: Mutex<Option<UsersQueue>>,
    has_users_queue: AtomicBool,
    /// Tasks that the gate let in, and the user's queue handed back or shed.
    overflowed: CachePadded<AtomicU32>,
    shed: AtomicU64,
    internal_tasks: CachePadded<SwapQueue<Task>>,
    /// Dropped with the loop, so that a kept handle keeps no descriptor open.
    waker: RwLock<Option<Waker>>,
    reporter: OnceLock<Reporter>,
}

/// Adds `work` to `tasks`. Where there is room, the task is built in its place: a copy would stall
/// on the stores that have just made it, which doubles its cost.
#[inline(always)]
#[track_caller]
pub(crate) fn push_in_place(tasks: &mut VecDeque<Task>, work: impl FnOnce() + Send + 'static) {
    if tasks.len() < tasks.capacity() {
        tasks.push_back(Task::new(work));
    } else {
        grow_and_push(tasks, Task::new(work));
    }
}

#[cold]
fn grow_and_push(tasks: &mut VecDeque<Task>, task: Task) {
    tasks.push_back(task);
}

impl Inbox {
    pub(crate) fn new(users_queue: Option<Box<dyn TaskQueue>>) -> Self {
        let users_queue = users_queue.map(Arc::new);
        Self {
            gate: CachePadded::new(Gate::new()),
            tasks: CachePadded::new(SwapQueue::new()),
            has_users_queue: AtomicBool::new(users_queue.is_some()),
            users_queue: users_queue.as_ref().map_or_else(Weak::new, Arc::downgrade),
            users_queue_owner: Mutex::new(users_queue),
            overflowed: CachePadded::default(),
            shed: AtomicU64::new(0),
            internal_tasks: CachePadded::new(SwapQueue::new()),
            waker: RwLock::new(None),
            reporter: OnceLock::new(),
        }
    }

    #[inline]
    pub(crate) fn gate(&self) -> &Gate {
        &self.gate
    }

    #[inline]
    pub(crate) fn has_users_queue(&self) -> bool {
        self.has_users_queue.load(Relaxed)
    }

    fn users_queue(&self) -> Option<UsersQueue> {
        self.has_users_queue().then(|| self.users_queue.upgrade())?
    }

    fn let_go_of(&self, queue: UsersQueue) {
        if let Some(queue) = Arc::into_inner(queue) {
            panics::contain_for(self.reporter(), "the task queue", || drop(queue));
        }
    }

    /// Has later tasks take the default queue, and cancels those in the user's.
    pub(crate) fn abandon_users_queue(&self) {
        self.has_users_queue.store(false, Relaxed);
        let queue = lock(&self.users_queue_owner).take();
        queue.into_iter().for_each(|it| self.let_go_of(it));
    }

    /// Who hears of panics in user code that belongs to this loop, but runs elsewhere.
    pub(crate) fn reporter(&self) -> Option<&Reporter> {
        self.reporter.get()
    }

    pub(crate) fn set_reporter(&self, reporter: Reporter) {
        self.reporter.get_or_init(|| reporter);
    }

    /// Queues `work`, unless the loop has ended or has a user's queue.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn offer_in_place<W: FnOnce() + Send + 'static>(&self, work: W) -> Result<(), W> {
        if !self.has_users_queue()
            && let Some(mut entry) = self.tasks.enter(&self.gate)
        {
            push_in_place(entry.items(), work);
            entry.leave(Posted::TASK, || self.wake());
            return Ok(());
        }
        Err(work)
    }

    pub(crate) fn offer(&self, task: Task) -> Result<(), (Task, RejectReason)> {
        let Some(queue) = self.users_queue() else {
            let added = self.add(&self.tasks, Posted::TASK, task);
            return added.map_err(|task| (task, RejectReason::ShutDown));
        };
        let push = |task| {
            let count = |_: &Task| _ = self.overflowed.fetch_add(1, Relaxed);
            queue.push(task).inspect_err(count)?;
            let shed = std::iter::from_fn(|| queue.shed()).inspect(count);
            Ok(Vec::from_iter(shed))
        };
        let submitted = self.gate.submit(Posted::TASK, task, push, || self.wake());
        self.let_go_of(queue);
        let shed = match submitted {
            Ok(pushed) => pushed.map_err(|task| (task, RejectReason::Full))?,
            Err(task) => return Err((task, RejectReason::ShutDown)),
        };
        // Outside the gate, since a destructor may wait for the loop to end.
        for task in shed {
            self.shed.fetch_add(1, Relaxed);
            panics::contain_for(self.reporter(), "a destructor", || drop(task));
        }
        Ok(())
    }

    /// How many tasks the user's queue has shed.
    pub(crate) fn tasks_shed(&self) -> u64 {
        self.shed.load(Relaxed)
    }

    /// Moves tasks to `batch`, which is empty. Returns whether more may wait that the gate
    /// does not show.
    pub(crate) fn take_tasks(&self, batch: &mut VecDeque<Task>) -> bool {
        match self.users_queue() {
            Some(queue) => queue.pop_batch(batch),
            None => self.tasks.take(batch),
        }
        self.has_users_queue() && !batch.is_empty()
    }

    /// How many tasks have been queued. It wraps around.
    pub(crate) fn tasks_queued(&self) -> u32 {
        let let_in = self.gate.tasks_let_in();
        let_in
            .wrapping_sub(self.overflowed.load(Relaxed))
            .wrapping_add(self.tasks.added() as u32)
    }

    /// How many tasks the user's queue has taken, unless one may have come since the loop last
    /// looked. It wraps around.
    pub(crate) fn tasks_in_users_queue_so_far(&self) -> Option<u32> {
        let let_in = self.gate.tasks_let_in_if_settled()?;
        let overflowed = self.overflowed.load(Relaxed);
        (let_in == self.gate.tasks_let_in()).then(|| let_in.wrapping_sub(overflowed))
    }

    /// Queues an internal task. A loop that has ended hands it back.
    pub(crate) fn post(&self, posted: Posted, task: Task) -> Result<(), Task> {
        self.add(&self.internal_tasks, posted, task)
    }

    #[inline]
    fn add(&self, queue: &SwapQueue<Task>, posted: Posted, task: Task) -> Result<(), Task> {
        let Some(mut entry) = queue.enter(&self.gate) else {
            return Err(task);
        };
        entry.items().push_back(task);
        entry.leave(posted, || self.wake());
        Ok(())
    }

    /// Makes the loop take a turn.
    pub(crate) fn nudge(&self) {
        if self
            .gate
            .submit(Posted::WAKE_UP, (), drop, || self.wake())
            .is_err()
        {
            self.wake();
        }
    }

    /// Moves the internal tasks to the end of `batch`.
    pub(crate) fn take_internal_tasks(&self, batch: &mut VecDeque<Task>) {
        self.internal_tasks.take(batch);
    }

    pub(crate) fn set_waker(&self, waker: Option<Waker>) {
        *self.waker.write().unwrap_or_else(PoisonError::into_inner) = waker;
        // A closed gate records nothing, so a nudge that came before the waker has left no trace.
        if self.gate.is_closed() {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        if let Some(waker) = &*self.waker.read().unwrap_or_else(PoisonError::into_inner) {
            waker.wake_by_ref();
        }
    }

    /// Whether this thread is running this inbox's loop.
    #[inline]
    pub(crate) fn is_served_here(&self) -> bool {
        SERVED.get() == std::ptr::from_ref(self).addr()
    }

    /// Marks this thread as the loop's, until the result is dropped.
    pub(crate) fn serve_here(&self) -> Serving {
        let served = SERVED.replace(std::ptr::from_ref(self).addr());
        Serving(served, panics::replace_reporter(self.reporter().cloned()))
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.abandon_users_queue();
    }
}

/// Holds what the thread served before.
pub(crate) struct Serving(usize, Option<Reporter>);

impl Drop for Serving {
    fn drop(&mut self) {
        SERVED.set(self.0);
        panics::replace_reporter(self.1.take());
    }
}
