//! One atomic word that answers both "must the loop be woken?" and "is it too late?".
//!
//! - A submitter is counted in the word while it pushes. Closing waits for that count to reach
//!   zero, so a drain after the close finds everything that was accepted.
//! - The loop goes to sleep only by a compare-and-swap on a word that shows nothing posted, and a
//!   submitter leaves by one that sets its bit. Whichever comes second sees the other.
//!
//! The count is for users' queues. The engine's own have a lock that does that job.

use super::primitives::{AtomicU64, Ordering, yield_now};

const CLOSED: u64 = 1;
const SLEEPING: u64 = 1 << 1;
// One bit for each kind of work, so that clearing one kind takes nothing from another.
const TASKS: u64 = 1 << 2;
const CONTROLS: u64 = 1 << 3;
const WAKE_UPS: u64 = 1 << 4;
const ANY_POSTED: u64 = TASKS | CONTROLS | WAKE_UPS;
const SUBMITTER: u64 = 1 << 5;
/// The upper half counts the tasks that were let in, so that metrics cost a submitter nothing.
const TASK_COUNT: u64 = 1 << 32;

/// The kinds of work that have been submitted since the loop last looked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Posted(u64);

impl Posted {
    /// A user's task.
    pub(crate) const TASK: Self = Self(TASKS);
    /// An internal task that a graceful shutdown waits for.
    pub(crate) const CONTROL: Self = Self(CONTROLS);
    /// An internal task that it does not wait for, such as waking a future.
    pub(crate) const WAKE_UP: Self = Self(WAKE_UPS);

    pub(crate) fn has_tasks(self) -> bool {
        self.0 & TASKS != 0
    }

    pub(crate) fn has_internal_tasks(self) -> bool {
        self.0 & (CONTROLS | WAKE_UPS) != 0
    }

    pub(crate) fn holds_shutdown(self) -> bool {
        self.0 & (TASKS | CONTROLS) != 0
    }
}

pub(crate) struct Gate(AtomicU64);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Gives `item` to `push`, and calls `wake` if the loop sleeps and nobody has woken it yet.
    /// A closed gate hands the item back.
    #[inline]
    pub(crate) fn submit<T, R>(
        &self,
        posted: Posted,
        item: T,
        push: impl FnOnce(T) -> R,
        wake: impl Fn(),
    ) -> Result<R, T> {
        let counts = SUBMITTER + TASK_COUNT * u64::from(posted.has_tasks());
        // A refused submitter is never counted, so a stream of them cannot hold up `await_idle`.
        let enter = |word: u64| (word & CLOSED == 0).then_some(word.wrapping_add(counts));
        if self.update(Ordering::Relaxed, enter).is_err() {
            return Err(item);
        }
        // A guard, because a user's queue may panic.
        let _leave = Leave {
            gate: self,
            posted,
            wake,
        };
        Ok(push(item))
    }

    /// Sets the bit of `posted`, under the lock of a `SwapQueue`, which orders memory. Returns
    /// whether the caller must wake the loop.
    #[inline]
    pub(crate) fn announce(&self, posted: Posted) -> bool {
        self.0.load(Ordering::Relaxed) & posted.0 == 0
            && sleeps_unwoken(self.0.fetch_or(posted.0, Ordering::Relaxed))
    }

    /// How many tasks have been let in. It wraps around.
    pub(crate) fn tasks_let_in(&self) -> u32 {
        (self.0.load(Ordering::Relaxed) / TASK_COUNT) as u32
    }

    /// [`tasks_let_in`](Self::tasks_let_in), if none of them is still being pushed or announced.
    pub(crate) fn tasks_let_in_if_settled(&self) -> Option<u32> {
        // Acquire pairs with `Leave`.
        let word = self.0.load(Ordering::Acquire);
        (word % TASK_COUNT < SUBMITTER && word & TASKS == 0).then_some((word / TASK_COUNT) as u32)
    }

    /// What has been posted, which stays until it is [cleared](Self::clear).
    #[inline]
    pub(crate) fn posted(&self) -> Option<Posted> {
        let posted = self.0.load(Ordering::Relaxed) & ANY_POSTED;
        (posted != 0).then_some(Posted(posted))
    }

    /// The loop calls this before it looks into the queues that `posted` names.
    #[inline]
    pub(crate) fn clear(&self, posted: Posted) {
        // Acquire pairs with `Leave`: the pushes behind these bits are visible.
        self.0.fetch_and(!posted.0, Ordering::Acquire);
    }

    /// Runs `sleep` unless something is posted. A submitter that comes meanwhile calls its `wake`.
    #[inline]
    pub(crate) fn sleep_unless_posted<R>(&self, sleep: impl FnOnce() -> R) -> Option<R> {
        let fall_asleep = |word| (word & ANY_POSTED == 0).then_some(word | SLEEPING);
        self.update(Ordering::Relaxed, fall_asleep).ok()?;
        let result = sleep();
        self.0.fetch_and(!SLEEPING, Ordering::Relaxed);
        Some(result)
    }

    /// Refuses all later submissions. Any thread may call it.
    pub(crate) fn close(&self) {
        self.0.fetch_or(CLOSED, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.0.load(Ordering::Relaxed) & CLOSED != 0
    }

    /// After [`close`](Self::close), waits for the submitters that were let in to finish pushing.
    pub(crate) fn await_idle(&self) {
        // Acquire pairs with `Leave`.
        while self.0.load(Ordering::Acquire) % TASK_COUNT >= SUBMITTER {
            yield_now();
        }
    }

    #[inline]
    fn update(
        &self,
        ordering: Ordering,
        change: impl FnMut(u64) -> Option<u64>,
    ) -> Result<u64, u64> {
        self.0.fetch_update(ordering, Ordering::Relaxed, change)
    }
}

#[inline]
fn sleeps_unwoken(word: u64) -> bool {
    word & (SLEEPING | ANY_POSTED) == SLEEPING
}

struct Leave<'a, W: Fn()> {
    gate: &'a Gate,
    posted: Posted,
    wake: W,
}

impl<W: Fn()> Drop for Leave<'_, W> {
    #[inline]
    fn drop(&mut self) {
        let leave = |word| Some((word - SUBMITTER) | self.posted.0);
        let (Ok(before) | Err(before)) = self.gate.update(Ordering::Release, leave);
        if sleeps_unwoken(before) {
            (self.wake)();
        }
    }
}
