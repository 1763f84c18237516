//! The step of a turn that runs internal tasks, futures and users' tasks. Each gets a stride in
//! turn, so a flood in one starves no other.

use std::collections::VecDeque;

use loopgroup_core::Task;

use super::budget::Budget;
use super::reactor::Reactor;
use crate::sync::gate::Posted;
use crate::telemetry::activity::Activity;

/// A list that has grown past this many tasks, 4 MiB, is freed when the loop goes idle.
const MAX_IDLE_CAPACITY: usize = 1 << 16;

/// Whether the loop counts as busy for a graceful shutdown. See `sync::quiescence`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Occupancy {
    #[default]
    Busy,
    Idle,
}

#[derive(Default)]
pub(super) struct RunQueues {
    internal_tasks: VecDeque<Task>,
    /// Taken from the queue, and not yet run.
    batch: VecDeque<Task>,
    queue_may_have_more: bool,
    occupancy: Occupancy,
}

impl RunQueues {
    #[inline]
    pub(super) fn has_work(&self, reactor: &Reactor) -> bool {
        self.has_local_work(reactor) || reactor.shared.inbox.gate().posted().is_some()
    }

    #[inline]
    fn has_local_work(&self, reactor: &Reactor) -> bool {
        self.has_tasks(reactor) || !self.internal_tasks.is_empty() || reactor.futures.ready() > 0
    }

    #[inline]
    fn has_tasks(&self, reactor: &Reactor) -> bool {
        self.queue_may_have_more || !self.batch.is_empty() || !reactor.tasks.borrow().is_empty()
    }

    /// Returns the count of things that it ran.
    pub(super) fn run(&mut self, reactor: &Reactor) -> usize {
        let mut count = 0;
        let mut budget = Budget::for_tasks(&reactor.clock);
        // Once a turn: each look takes the gate's cache line from the submitters.
        self.take_posted(reactor);
        while self.has_local_work(reactor)
            && let Some(stride) = budget.next()
        {
            count += run_up_to(stride, reactor, || self.internal_tasks.pop_front());
            count += reactor.poll_ready(stride);
            count += self.run_tasks(stride, reactor);
        }
        count
    }

    fn run_tasks(&mut self, most: usize, reactor: &Reactor) -> usize {
        if !reactor.tasks.borrow().is_empty() {
            self.mark_busy(reactor);
        }
        // Counted one by one, since any of them may get stuck.
        let tasks_run = &reactor.stats().tasks_run;
        let begin = |task: Option<Task>| task.inspect(|_| tasks_run.add(1));
        run_up_to(most, reactor, || {
            begin(reactor.tasks.borrow_mut().pop_front())
        }) + run_up_to(most, reactor, || begin(self.next_queued(reactor)))
    }

    #[inline]
    fn take_posted(&mut self, reactor: &Reactor) {
        let inbox = &reactor.shared.inbox;
        let Some(posted) = inbox.gate().posted() else {
            return;
        };
        if posted.holds_shutdown() {
            self.mark_busy(reactor);
        }
        inbox.gate().clear(posted);
        self.queue_may_have_more |= posted.has_tasks();
        if posted.has_internal_tasks() {
            inbox.take_internal_tasks(&mut self.internal_tasks);
        }
    }

    #[inline]
    fn next_queued(&mut self, reactor: &Reactor) -> Option<Task> {
        if self.batch.is_empty() && self.queue_may_have_more {
            self.queue_may_have_more = reactor.shared.inbox.take_tasks(&mut self.batch);
            if self.batch.is_empty() && reactor.shared.inbox.has_users_queue() {
                count_evicted_tasks(reactor);
            }
        }
        self.batch.pop_front()
    }

    #[inline]
    fn mark_busy(&mut self, reactor: &Reactor) {
        if self.occupancy == Occupancy::Idle {
            self.occupancy = Occupancy::Busy;
            reactor.shared.settings.lifecycle.quiescence.mark_busy();
        }
    }

    /// Tells the group whether this loop still holds up its shutdown.
    pub(super) fn report_occupancy(&mut self, reactor: &Reactor) {
        let has_connections = reactor.stats().connections.get() > 0;
        let has_internal_tasks =
            self.occupancy == Occupancy::Busy && !self.internal_tasks.is_empty();
        if has_connections || has_internal_tasks || self.has_tasks(reactor) {
            self.mark_busy(reactor);
        } else {
            self.mark_idle(reactor);
        }
    }

    pub(super) fn mark_idle(&mut self, reactor: &Reactor) {
        if self.occupancy == Occupancy::Busy {
            self.occupancy = Occupancy::Idle;
            reactor
                .shared
                .settings
                .lifecycle
                .quiescence
                .mark_idle(reactor.now());
        }
    }

    /// Gives back the memory of a burst.
    pub(super) fn trim(&mut self, reactor: &Reactor) {
        for list in [
            &mut self.internal_tasks,
            &mut self.batch,
            &mut reactor.tasks.borrow_mut(),
        ] {
            if list.capacity() > MAX_IDLE_CAPACITY {
                list.shrink_to_fit();
            }
        }
    }

    /// Closes the gate, and gathers all that was accepted.
    pub(super) fn close(&mut self, reactor: &Reactor) {
        let inbox = &reactor.shared.inbox;
        inbox.gate().close();
        inbox.gate().await_idle();
        inbox.gate().clear(Posted::TASK);
        inbox.take_internal_tasks(&mut self.internal_tasks);
        self.queue_may_have_more = true;
    }

    /// Internal tasks run even after the timeout or a failure: they end promises and close sockets.
    pub(super) fn run_last_internal_tasks(&mut self, reactor: &Reactor) {
        run_up_to(usize::MAX, reactor, || self.internal_tasks.pop_front());
    }

    /// Runs tasks for as long as `in_time`.
    pub(super) fn run_last_tasks(&mut self, reactor: &Reactor, in_time: impl Fn() -> bool) {
        while in_time() && self.run_tasks(1, reactor) > 0 {}
    }

    /// Returns the count of tasks that it dropped.
    pub(super) fn drop_tasks(&mut self, reactor: &Reactor) -> usize {
        let mut count = 0;
        let pop_local = || reactor.tasks.borrow_mut().pop_front();
        // The queue may be the very thing that failed the loop.
        let culprit = || Activity::other("the task queue");
        while let Ok(Some(task)) = reactor.contain(culprit, || {
            pop_local().or_else(|| self.next_queued(reactor))
        }) {
            reactor.stats().tasks_dropped.add(1);
            reactor.dispose(task);
            count += 1;
        }
        count
    }
}

/// A user's queue may throw tasks away unseen. Once it is empty, those are all that are missing.
fn count_evicted_tasks(reactor: &Reactor) {
    if let Some(came) = reactor.shared.inbox.tasks_in_users_queue_so_far() {
        let stats = reactor.stats();
        let went = stats
            .tasks_run
            .get()
            .wrapping_add(stats.tasks_dropped.get());
        stats
            .tasks_evicted
            .set(came.wrapping_sub(went as u32).into());
    }
}

#[inline]
fn run_up_to(most: usize, reactor: &Reactor, mut next: impl FnMut() -> Option<Task>) -> usize {
    for count in 0..most {
        let Some(task) = next() else {
            return count;
        };
        let origin = task.origin();
        let _ = reactor.contain(|| Activity::task(origin), || task.run());
    }
    most
}
