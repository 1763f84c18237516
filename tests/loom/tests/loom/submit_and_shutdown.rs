//! A loop that ends finds exactly the tasks that a user's queue has accepted.

use std::sync::Arc;

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;

use crate::sync::gate::{Gate, Posted};
use crate::sync::primitives::{Atomics, check};

/// `end` is what the loop does to its gate before its last look into the queue.
fn model(end: fn(&Gate)) {
    let inbox = Arc::new((Gate::new(), AtomicUsize::new(0)));
    let submitters = [(); 2].map(|()| {
        let inbox = inbox.clone();
        thread::spawn(move || {
            let (gate, queued) = &*inbox;
            let push = |()| queued.fetch_add(1, Relaxed);
            usize::from(gate.submit(Posted::TASK, (), push, || {}).is_ok())
        })
    });
    let (gate, queued) = &*inbox;
    end(gate);
    let found = queued.load(Relaxed);
    let accepted: usize = submitters.map(|it| it.join().unwrap()).iter().sum();
    assert_eq!(found, accepted, "a task was lost");
}

fn close_and_wait(gate: &Gate) {
    gate.close();
    gate.await_idle();
}

#[test]
fn a_task_is_refused_or_found_by_the_last_drain() {
    Atomics::AsWritten.check(|| model(close_and_wait));
}

#[test]
#[should_panic = "a task was lost"]
fn fails_without_acquire() {
    Atomics::WithoutAcquire.check(|| model(close_and_wait));
}

#[test]
#[should_panic = "a task was lost"]
fn fails_without_release() {
    Atomics::WithoutRelease.check(|| model(close_and_wait));
}

#[test]
#[should_panic = "a task was lost"]
fn fails_if_a_submitter_tests_the_gate_and_enters_in_two_steps() {
    Atomics::TestThenChange.check(|| model(close_and_wait));
}

#[test]
#[should_panic = "a task was lost"]
fn fails_if_the_loop_waits_for_submitters_before_it_closes() {
    check(|| {
        model(|gate| {
            gate.await_idle();
            gate.close();
        });
    });
}
