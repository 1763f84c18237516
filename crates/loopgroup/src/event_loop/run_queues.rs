//! The step of a turn that runs internal tasks, futures and users' tasks. Each gets a stride in
//! turn, so a flood in one starves no other.

use std::collections::VecDeque;

use loopgroup_core::Task;

use super::budget::Budget;
use super::reactor::Reactor;
use crate::panics;
use crate::sync::gate::Posted;
use crate::telemetry::activity::Activity;

/// A list that has grown past this many items, 4 MiB of tasks, shrinks once it has drained.
const MAX_IDLE_CAPACITY: usize = 1 << 16;
/// After this many panics in a row, the loop gives up on a user's queue.
const MAX_QUEUE_PANICS: u32 = 3;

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
    /// Taking from the inbox trades lists with it, so it may be left with one from a burst.
    inbox_has_large_list: bool,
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
            self.inbox_has_large_list |= self.internal_tasks.capacity() > MAX_IDLE_CAPACITY;
            inbox.take_internal_tasks(&mut self.internal_tasks);
        }
    }

    #[inline]
    fn next_queued(&mut self, reactor: &Reactor) -> Option<Task> {
        if self.batch.is_empty() && self.queue_may_have_more {
            self.take_batch(reactor);
            if self.batch.is_empty() && reactor.shared.inbox.has_users_queue() {
                count_evicted_tasks(reactor);
            }
        }
        self.batch.pop_front()
    }

    fn take_batch(&mut self, reactor: &Reactor) {
        let inbox = &reactor.shared.inbox;
        self.inbox_has_large_list |= self.batch.capacity() > MAX_IDLE_CAPACITY;
        for _ in 0..MAX_QUEUE_PANICS {
            let taken = panics::contain("the task queue", || inbox.take_tasks(&mut self.batch));
            self.queue_may_have_more = taken.unwrap_or(true);
            if taken.is_some() || !self.batch.is_empty() {
                return;
            }
        }
        let loop_index = reactor.shared.index;
        tracing::error!(
            loop_index,
            "the task queue keeps panicking, so the default takes its place"
        );
        count_evicted_tasks(reactor);
        inbox.abandon_users_queue();
        self.queue_may_have_more = inbox.take_tasks(&mut self.batch);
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
    #[inline]
    pub(super) fn trim(&mut self, reactor: &Reactor) {
        if self.inbox_has_large_list && self.batch.is_empty() && self.internal_tasks.is_empty() {
            self.retrieve_large_lists(reactor);
        }
        trim(&mut self.internal_tasks);
        trim(&mut self.batch);
        trim(&mut reactor.tasks.borrow_mut());
        trim(&mut reactor.futures.ready.borrow_mut());
    }

    /// Trades new lists for the inbox's. Any task that comes along still shows in the gate.
    #[cold]
    fn retrieve_large_lists(&mut self, reactor: &Reactor) {
        (self.batch, self.internal_tasks) = Default::default();
        self.inbox_has_large_list = false;
        (reactor.shared.inbox).take_internal_tasks(&mut self.internal_tasks);
        self.take_batch(reactor);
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
        while let Some(task) = pop_local().or_else(|| self.next_queued(reactor)) {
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
fn trim<T>(list: &mut VecDeque<T>) {
    if list.capacity() > MAX_IDLE_CAPACITY && list.len() < list.capacity() / 16 {
        list.shrink_to_fit();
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
