//! The engine's own queues: a loop neither sleeps on an item that was accepted, nor ends without it.

use std::collections::VecDeque;
use std::sync::Arc;

use loom::thread;

use crate::bell::Bell;
use crate::sync::gate::{Gate, Posted};
use crate::sync::primitives::check;
use crate::sync::swap_queue::SwapQueue;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Steps {
    AsShipped,
    TakeThenClear,
    TakeThenClose,
}

struct Loop {
    gate: Gate,
    queue: SwapQueue<()>,
    bell: Bell,
}

impl Loop {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            gate: Gate::new(),
            queue: SwapQueue::new(),
            bell: Bell::default(),
        })
    }

    fn submit(&self) -> bool {
        let Some(mut entry) = self.queue.enter(&self.gate) else {
            return false;
        };
        entry.items().push_back(());
        entry.leave(Posted::TASK, || self.bell.ring());
        true
    }
}

/// A lost wake-up leaves the loop asleep for good, which loom reports as a deadlock.
fn against_sleep(submitters: usize, items_each: usize, steps: Steps) {
    let event_loop = Loop::new();
    for _ in 0..submitters {
        let event_loop = event_loop.clone();
        thread::spawn(move || (0..items_each).for_each(|_| assert!(event_loop.submit())));
    }
    let (Loop { gate, queue, bell }, mut taken) = (&*event_loop, VecDeque::new());
    while taken.len() < submitters * items_each {
        gate.sleep_unless_posted(|| bell.wait());
        let Some(posted) = gate.posted() else {
            continue;
        };
        if steps == Steps::TakeThenClear {
            queue.take(&mut taken);
            gate.clear(posted);
        } else {
            gate.clear(posted);
            queue.take(&mut taken);
        }
    }
}

fn against_shutdown(steps: Steps) {
    let event_loop = Loop::new();
    let submitters = [(); 2].map(|()| {
        let event_loop = event_loop.clone();
        thread::spawn(move || usize::from(event_loop.submit()))
    });
    let mut taken = VecDeque::new();
    if steps == Steps::TakeThenClose {
        event_loop.queue.take(&mut taken);
        event_loop.gate.close();
    } else {
        event_loop.gate.close();
        event_loop.queue.take(&mut taken);
    }
    let accepted: usize = submitters.map(|it| it.join().unwrap()).iter().sum();
    assert_eq!(taken.len(), accepted, "a task was lost");
}

#[test]
fn every_item_wakes_the_loop_or_keeps_it_awake() {
    check(|| against_sleep(1, 2, Steps::AsShipped));
    check(|| against_sleep(2, 1, Steps::AsShipped));
}

#[test]
#[should_panic = "deadlock"]
fn fails_if_the_loop_clears_the_gate_after_it_has_taken_the_items() {
    check(|| against_sleep(1, 2, Steps::TakeThenClear));
}

#[test]
fn an_item_is_refused_or_found_by_the_last_drain() {
    check(|| against_shutdown(Steps::AsShipped));
}

#[test]
#[should_panic = "a task was lost"]
fn fails_if_the_loop_closes_after_its_last_drain() {
    check(|| against_shutdown(Steps::TakeThenClose));
}
