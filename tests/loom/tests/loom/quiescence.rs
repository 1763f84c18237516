//! A group is never found quiet while work is on its way from one loop to another.

use std::sync::Arc;

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread;

use crate::sync::gate::{Gate, Posted};
use crate::sync::primitives::check;
use crate::sync::quiescence::Quiescence;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Steps {
    AsShipped,
    RestThenSubmit,
    ClearThenMarkBusy,
}

/// A busy loop, the sender, and a resting one, the receiver.
struct Group {
    quiescence: Quiescence<()>,
    receiver: Gate,
    has_run_task: AtomicBool,
    has_run_internal_task: AtomicBool,
}

impl Group {
    /// Each loop asks this after it has rested.
    fn is_quiet(&self) -> bool {
        let gates = std::iter::once(&self.receiver);
        let is_quiet = self.quiescence.quiet_since(gates).is_some();
        let is_done =
            || self.has_run_task.load(Relaxed) && self.has_run_internal_task.load(Relaxed);
        assert!(!is_quiet || is_done(), "the group ended with work to do");
        is_quiet
    }

    fn send(&self, steps: Steps) -> bool {
        let submit = || {
            for posted in [Posted::TASK, Posted::CONTROL] {
                self.receiver.submit(posted, (), drop, || {}).unwrap();
            }
        };
        if steps == Steps::RestThenSubmit {
            self.quiescence.mark_idle(());
            submit();
        } else {
            submit();
            self.quiescence.mark_idle(());
        }
        self.is_quiet()
    }

    /// A turn whose budget allows one look at the gate.
    fn receive(&self, steps: Steps) -> bool {
        let Some(posted) = self.receiver.posted() else {
            return false;
        };
        let is_held = posted.holds_shutdown();
        if steps == Steps::ClearThenMarkBusy {
            self.receiver.clear(posted);
            is_held.then(|| self.quiescence.mark_busy());
        } else {
            is_held.then(|| self.quiescence.mark_busy());
            self.receiver.clear(posted);
        }
        self.has_run_task.fetch_or(posted.has_tasks(), Relaxed);
        self.has_run_internal_task
            .fetch_or(posted.has_internal_tasks(), Relaxed);
        is_held.then(|| self.quiescence.mark_idle(()));
        self.is_quiet()
    }
}

fn model(steps: Steps) {
    let group = Arc::new(Group {
        quiescence: Quiescence::new(1, ()),
        receiver: Gate::new(),
        has_run_task: AtomicBool::new(false),
        has_run_internal_task: AtomicBool::new(false),
    });
    let for_sender = group.clone();
    let sender = thread::spawn(move || for_sender.send(steps));
    let is_noticed = group.receive(steps) | sender.join().unwrap() | group.receive(steps);
    assert!(is_noticed, "no loop noticed that the group was quiet");
}

#[test]
fn the_group_is_found_quiet_when_all_work_is_done_and_no_sooner() {
    check(|| model(Steps::AsShipped));
}

#[test]
#[should_panic = "the group ended with work to do"]
fn fails_if_a_sender_rests_before_it_has_submitted() {
    check(|| model(Steps::RestThenSubmit));
}

#[test]
#[should_panic = "the group ended with work to do"]
fn fails_if_a_receiver_clears_its_gate_before_it_counts_as_busy() {
    check(|| model(Steps::ClearThenMarkBusy));
}
