//! Where tasks wait for their loop.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Task;

/// One loop's task queue, with many producers and one consumer. Tasks run in the order in which it
/// gives them out, so one that heeds [`Task::priority`] gives up the order of each producer.
///
/// It gets the closures that are given to the loop, and the timers and futures that come from other
/// threads. It never sees connections, writes, wake-ups, promise listeners, or the timers and
/// futures that the loop makes for itself.
///
/// No method may block for long. The loop does the waking.
///
/// A panic in `push` or `shed` reaches the submitter. One in `pop` is reported, and the loop tries again.
/// After three in a row, later tasks take the default queue, and those in this one never run.
///
/// ```
/// use std::{collections::VecDeque, sync::Mutex};
/// use loopgroup_core::{Task, TaskQueue, TaskQueueFactory};
///
/// #[derive(Default)]
/// struct Plain(Mutex<VecDeque<Task>>);
///
/// impl TaskQueue for Plain {
///     fn push(&self, task: Task) -> Result<(), Task> {
///         self.0.lock().unwrap().push_back(task);
///         Ok(())
///     }
///
///     fn pop(&self) -> Option<Task> {
///         self.0.lock().unwrap().pop_front()
///     }
/// }
///
/// fn plain() -> impl TaskQueueFactory {
///     Plain::default
/// }
/// ```
pub trait TaskQueue: Send + Sync + 'static {
    /// Adds `task` at the back.
    ///
    /// # Errors
    ///
    /// A full queue hands the task back.
    fn push(&self, task: Task) -> Result<(), Task>;

    /// Takes the task at the front. It must find one if a `push` has returned whose task has not
    /// been taken.
    fn pop(&self) -> Option<Task>;

    /// Moves tasks from the front to `batch`, which is empty: at least one, if there is any.
    ///
    /// The default moves one, so that a bound stays exact. Moving more is faster.
    fn pop_batch(&self, batch: &mut VecDeque<Task>) {
        batch.extend(self.pop());
    }

    /// Takes out a task that is not to run. After each `push` that succeeds, the submitter calls
    /// this until it returns `None`, which the default does at once.
    ///
    /// The loop counts such a task, and drops it, which cancels its promise. Don't drop one under
    /// your own lock: its destructor may submit another task.
    fn shed(&self) -> Option<Task> {
        None
    }
}

impl TaskQueue for Box<dyn TaskQueue> {
    fn push(&self, task: Task) -> Result<(), Task> {
        (**self).push(task)
    }

    fn pop(&self) -> Option<Task> {
        (**self).pop()
    }

    fn pop_batch(&self, batch: &mut VecDeque<Task>) {
        (**self).pop_batch(batch);
    }

    fn shed(&self) -> Option<Task> {
        (**self).shed()
    }
}

/// Makes each loop's [`TaskQueue`].
#[doc(alias = "EventLoopTaskQueueFactory")]
pub trait TaskQueueFactory: Send + Sync + 'static {
    /// A new, empty queue.
    fn new_queue(&self) -> Box<dyn TaskQueue>;
}

impl<Q: TaskQueue, F: Fn() -> Q + Send + Sync + 'static> TaskQueueFactory for F {
    fn new_queue(&self) -> Box<dyn TaskQueue> {
        Box::new(self())
    }
}

/// Queues that never refuse a task, and keep one order for all submitters.
///
/// A group that is given no queue is unbounded too, and faster: a loop's own tasks take no lock, and
/// so are not ordered with those of other threads.
pub fn unbounded() -> impl TaskQueueFactory {
    || Unbounded(Tasks::default())
}

/// Queues that hold exactly `capacity` tasks, and at least one.
pub fn bounded(capacity: usize) -> impl TaskQueueFactory {
    move || Bounded {
        tasks: Tasks::default(),
        capacity: capacity.max(1),
    }
}

/// Aligned so that producers share their cache line with nothing else.
#[derive(Default)]
#[repr(align(128))]
struct Tasks(Mutex<VecDeque<Task>>);

impl Tasks {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Task>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Unbounded(Tasks);

impl TaskQueue for Unbounded {
    fn push(&self, task: Task) -> Result<(), Task> {
        self.0.lock().push_back(task);
        Ok(())
    }

    fn pop(&self) -> Option<Task> {
        self.0.lock().pop_front()
    }

    /// Trades buffers with the consumer: one lock for any number of tasks, and no allocation.
    fn pop_batch(&self, batch: &mut VecDeque<Task>) {
        if batch.is_empty() {
            std::mem::swap(&mut *self.0.lock(), batch);
        } else {
            batch.append(&mut self.0.lock());
        }
    }
}

struct Bounded {
    tasks: Tasks,
    capacity: usize,
}

impl TaskQueue for Bounded {
    fn push(&self, task: Task) -> Result<(), Task> {
        let mut tasks = self.tasks.lock();
        if tasks.len() == self.capacity {
            return Err(task);
        }
        tasks.push_back(task);
        Ok(())
    }

    fn pop(&self) -> Option<Task> {
        self.tasks.lock().pop_front()
    }
}
