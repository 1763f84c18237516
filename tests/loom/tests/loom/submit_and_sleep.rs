//! A loop never sleeps on a task that a user's queue has accepted.

use std::sync::Arc;

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;

use crate::bell::Bell;
use crate::sync::gate::{Gate, Posted};
use crate::sync::primitives::{Atomics, check_up_to};

/// Its queue orders nothing, so only the gate can make a task visible.
struct Loop {
    gate: Gate,
    queued: AtomicUsize,
    bell: Bell,
}

impl Loop {
    fn submit(&self) {
        let push = |()| self.queued.fetch_add(1, Relaxed);
        let wake = || self.bell.ring();
        self.gate.submit(Posted::TASK, (), push, wake).unwrap();
    }
}

/// A lost wake-up leaves the loop asleep for good, which loom reports as a deadlock.
fn model(submitters: usize, tasks_each: usize) {
    let event_loop = Arc::new(Loop {
        gate: Gate::new(),
        queued: AtomicUsize::new(0),
        bell: Bell::default(),
    });
    for _ in 0..submitters {
        let event_loop = event_loop.clone();
        thread::spawn(move || (0..tasks_each).for_each(|_| event_loop.submit()));
    }
    let mut run = 0;
    while run < submitters * tasks_each {
        event_loop
            .gate
            .sleep_unless_posted(|| event_loop.bell.wait());
        if let Some(posted) = event_loop.gate.posted() {
            event_loop.gate.clear(posted);
            run = event_loop.queued.load(Relaxed);
        }
    }
}

#[test]
fn every_task_wakes_the_loop_or_keeps_it_awake() {
    Atomics::AsWritten.check(|| model(1, 2));
}

/// With two preemptions it takes too long for every run.
#[test]
fn a_submitter_may_leave_the_waking_to_an_earlier_one() {
    check_up_to(1, || model(2, 1));
}

#[test]
#[should_panic = "deadlock"]
fn fails_without_acquire() {
    Atomics::WithoutAcquire.check(|| model(1, 2));
}

#[test]
#[should_panic = "deadlock"]
fn fails_without_release() {
    Atomics::WithoutRelease.check(|| model(1, 2));
}

#[test]
#[should_panic = "deadlock"]
fn fails_if_the_loop_looks_for_work_and_falls_asleep_in_two_steps() {
    Atomics::TestThenChange.check(|| model(1, 1));
}
