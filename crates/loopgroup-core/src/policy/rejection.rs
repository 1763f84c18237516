//! What happens to a task that a loop refuses.

use std::cell::Cell;
use std::time::Duration;
use std::{fmt, thread};

use crate::Task;

/// Why a loop refused a task.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RejectReason {
    /// Its queue is full.
    #[error("the loop's task queue is full")]
    Full,
    /// It has shut down or failed, and will never take a task again.
    #[error("the loop has shut down")]
    ShutDown,
}

/// Prints the message, since this is what `main` shows.
impl fmt::Debug for RejectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Gets each task that a loop refuses, on the thread that submitted it.
///
/// It must not run the task: tasks count on being on a loop's thread.
///
/// ```
/// use loopgroup_core::policy::{RejectedExecutionHandler, Rejection};
/// use loopgroup_core::Task;
///
/// fn try_once_more() -> impl RejectedExecutionHandler {
///     |task: Task, rejection: &Rejection| rejection.retry(task)
/// }
/// ```
pub trait RejectedExecutionHandler: Send + Sync + 'static {
    /// Returns `Ok` if the task was taken care of, as by [`Rejection::retry`].
    ///
    /// # Errors
    ///
    /// Hands the task back, and the submitter gets it in an error.
    fn rejected(&self, task: Task, rejection: &Rejection<'_>) -> Result<(), Task>;
}

impl<F> RejectedExecutionHandler for F
where
    F: Fn(Task, &Rejection<'_>) -> Result<(), Task> + Send + Sync + 'static,
{
    fn rejected(&self, task: Task, rejection: &Rejection<'_>) -> Result<(), Task> {
        self(task, rejection)
    }
}

type Offer<'a> = &'a dyn Fn(Task) -> Result<(), (Task, RejectReason)>;
type OfferTo<'a> = &'a dyn Fn(usize, Task) -> Result<(), Task>;

/// The circumstances of a refusal.
pub struct Rejection<'a> {
    reason: Cell<RejectReason>,
    may_block: bool,
    offer: Offer<'a>,
    loop_index: usize,
    loop_count: usize,
    offer_to: OfferTo<'a>,
}

impl<'a> Rejection<'a> {
    /// A refusal for `reason`, where `offer` tries the loop again.
    pub fn new(reason: RejectReason, may_block: bool, offer: Offer<'a>) -> Self {
        Self {
            reason: Cell::new(reason),
            may_block,
            offer,
            loop_index: 0,
            loop_count: 1,
            offer_to: &|_, task| Err(task),
        }
    }

    /// Says that the loop is number `loop_index` of `loop_count`, and is otherwise the only one.
    /// `offer_to` tries another loop, by its index.
    #[must_use]
    pub fn in_group(self, loop_index: usize, loop_count: usize, offer_to: OfferTo<'a>) -> Self {
        let loop_count = loop_count.max(1);
        Self {
            loop_index,
            loop_count,
            offer_to,
            ..self
        }
    }

    /// The position in its group of the loop that refused.
    pub fn loop_index(&self) -> usize {
        self.loop_index
    }

    /// How many loops the group has.
    pub fn loop_count(&self) -> usize {
        self.loop_count
    }

    /// Why the latest try failed.
    pub fn reason(&self) -> RejectReason {
        self.reason.get()
    }

    /// Whether the handler may sleep. It may not on the thread of any loop.
    pub fn may_block(&self) -> bool {
        self.may_block
    }

    /// Offers the task to the same loop again.
    ///
    /// # Errors
    ///
    /// Hands it back if it is refused again, and updates the [`reason`](Self::reason).
    pub fn retry(&self, task: Task) -> Result<(), Task> {
        (self.offer)(task).map_err(|(task, reason)| {
            self.reason.set(reason);
            task
        })
    }

    /// Offers the task to the loop at `index`, which wraps around at the [count](Self::loop_count).
    /// That suits only tasks that do not care which loop runs them.
    ///
    /// # Errors
    ///
    /// Hands it back if that loop refuses it too. The handler is not called again for that.
    pub fn offer_to(&self, index: usize, task: Task) -> Result<(), Task> {
        match index % self.loop_count {
            same if same == self.loop_index => self.retry(task),
            other => (self.offer_to)(other, task),
        }
    }
}

impl fmt::Debug for Rejection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejection")
            .field("reason", &self.reason())
            .field("loop_index", &self.loop_index)
            .field("may_block", &self.may_block)
            .finish()
    }
}

/// Hands every refused task back at once. The default.
pub fn reject() -> impl RejectedExecutionHandler {
    |task, _: &Rejection<'_>| Err(task)
}

/// While the queue is full, sleeps for `pause` and tries again, up to `retries` times.
/// On a loop's thread, or after shutdown, it hands the task back at once.
pub fn backoff(retries: u32, pause: Duration) -> impl RejectedExecutionHandler {
    move |mut task, rejection: &Rejection<'_>| {
        for _ in 0..retries {
            if !rejection.may_block() || rejection.reason() != RejectReason::Full {
                break;
            }
            thread::sleep(pause);
            match rejection.retry(task) {
                Ok(()) => return Ok(()),
                Err(refused) => task = refused,
            }
        }
        Err(task)
    }
}
