//! A promise ends once, and everybody learns the same outcome.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};

use loom::thread;

use crate::sync::primitives::check;
use crate::sync::promise_cell::{Listener, PromiseCell, Then};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Done,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Steps {
    AsShipped,
    /// The worker asks whether the promise was cancelled, and only then marks it as begun.
    AskThenBegin,
    /// A listener is left to the completer if the promise was still open a moment ago.
    AskThenListen,
}

type Cell = PromiseCell<Outcome, ()>;

/// What the engine does with each step's result.
fn proceed(cell: &Cell, mut then: Then<()>) {
    let mut lent = None;
    loop {
        match then {
            Then::Wake(waiters) => return waiters.for_each(Waker::wake),
            Then::Notify(()) => match cell.next_listener(&mut lent) {
                Ok(Listener::Look(look)) => look(lent.as_ref().unwrap()),
                Ok(Listener::Take(take)) => take(lent.take().unwrap()),
                Err(next) => then = next,
            },
        }
    }
}

/// Returns whether the work ran.
fn work(cell: &Cell, steps: Steps) -> bool {
    let is_wanted = steps == Steps::AskThenBegin && !cell.is_done();
    let runs = cell.begin() || is_wanted;
    if let Ok((then, _)) = cell.complete(Outcome::Done) {
        proceed(cell, then);
    }
    runs
}

fn cancel(cell: &Cell) -> bool {
    let cancelled = cell.cancel(Outcome::Cancelled);
    cancelled.map(|(then, _)| proceed(cell, then)).is_ok()
}

fn listen(cell: &Cell, steps: Steps, listener: impl FnOnce(&Outcome) + Send + 'static) {
    let is_left = steps == Steps::AskThenListen && !cell.is_done();
    if let Some(then) = cell.listen(Listener::Look(Box::new(listener)), || ())
        && !is_left
    {
        proceed(cell, then);
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

fn model(steps: Steps) {
    let cell = Arc::new(Cell::new());
    let (for_worker, for_canceller) = (cell.clone(), cell.clone());
    let worker = thread::spawn(move || work(&for_worker, steps));
    let canceller = thread::spawn(move || cancel(&for_canceller));

    let heard = Arc::new(Mutex::new(Vec::new()));
    for listener in 0..2 {
        let heard = heard.clone();
        let note = move |outcome: &Outcome| heard.lock().unwrap().push((listener, *outcome));
        listen(&cell, steps, note);
    }
    let woken = Arc::new(Woken::default());
    let early = cell.poll(Some(&woken.clone().into()));

    let (has_run, is_cancelled) = (worker.join().unwrap(), canceller.join().unwrap());
    assert_ne!(has_run, is_cancelled, "cancelled work ran");
    let outcome = if has_run {
        Outcome::Done
    } else {
        Outcome::Cancelled
    };
    let expected = [(0, outcome), (1, outcome)];
    assert_eq!(*heard.lock().unwrap(), expected, "a listener was missed");
    assert_eq!(woken.0.load(Relaxed), early.is_pending());
    let taken = if early.is_pending() {
        cell.poll(None)
    } else {
        early
    };
    assert_eq!(taken, Poll::Ready(Some(outcome)));
    assert_eq!(cell.poll(None), Poll::Ready(None));
}

#[test]
fn listeners_and_the_waiter_all_learn_who_won_of_completion_and_cancel() {
    check(|| model(Steps::AsShipped));
}

#[test]
#[should_panic = "cancelled work ran"]
fn fails_if_the_worker_asks_and_begins_in_two_steps() {
    check(|| model(Steps::AskThenBegin));
}

#[test]
#[should_panic = "a listener was missed"]
fn fails_if_a_listener_asks_and_listens_in_two_steps() {
    check(|| model(Steps::AskThenListen));
}
