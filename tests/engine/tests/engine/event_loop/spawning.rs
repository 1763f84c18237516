//! A future shares one allocation with its promise and its wakers, which may outlive one another.

use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::thread;

use loopgroup::{EventLoopGroup, ManualLoop, PromiseError, schedule_local, sleep, spawn_local};
use support::{Journal, value};

use crate::props::{HOUR, MS, assert_cancelled, await_a_turn, on, on_drop, this_loop};

async fn own_waker() -> Waker {
    poll_fn(|cx| Poll::Ready(cx.waker().clone())).await
}

#[test]
fn local_futures_and_timers_ask_for_no_send() {
    let run = ManualLoop::simulation(0).run_until(async {
        let shared = Rc::new(7);
        let [a, b, c] = [(); 3].map(|()| shared.clone());
        let (future, timer) = (spawn_local(async { a }), schedule_local(MS, || b));
        let unwanted = schedule_local(HOUR, || c);
        assert!(unwanted.cancel());
        assert!(matches!(unwanted.await, Err(PromiseError::Cancelled)));
        let sum = *future.await.unwrap() + *timer.await.unwrap();
        (sum, Rc::strong_count(&shared))
    });
    assert_eq!(run.unwrap(), (14, 1));
}

#[test]
fn a_waker_on_another_thread_keeps_no_local_output_alive() {
    let (wakers, dropped_on) = (Journal::new(), Journal::new());
    let (journal, note) = (wakers.clone(), dropped_on.clone());
    let mut simulation = ManualLoop::simulation(0);
    let run = simulation.run_until(async {
        let _untaken = spawn_local(async move {
            journal.note(own_waker().await);
            Rc::new(on_drop(move || note.note(thread::current().id())))
        });
        sleep(MS).await;
    });
    run.unwrap();
    assert_eq!(dropped_on.take(), [thread::current().id()]);
    drop(simulation);
    let waker = wakers.await_entry();
    thread::spawn(move || waker.wake()).join().unwrap();
}

#[test]
fn wakers_promises_and_cancels_may_race_the_end_of_a_future() {
    let (group, wakers) = (EventLoopGroup::new(1).unwrap(), Journal::new());
    let dropped = Journal::new();
    for round in 0..300 {
        let (journal, held) = (wakers.clone(), on_drop(dropped.noting(round)));
        let promise = group.next().spawn(async move {
            journal.note(own_waker().await);
            loopgroup::yield_now().await;
            held
        });
        let (promise, waker) = (promise.unwrap(), wakers.await_entry());
        waker.wake_by_ref();
        match round % 3 {
            0 => drop(promise),
            1 => _ = promise.cancel(),
            _ => promise.on_complete(drop),
        }
        waker.wake();
        await_a_turn(group.next());
    }
    let mut dropped = dropped.await_entries(300);
    dropped.sort_unstable();
    assert_eq!(dropped, Vec::from_iter(0..300));
}

#[test]
fn a_future_that_one_loop_rejected_can_run_on_another() {
    let (ended, live) = (
        EventLoopGroup::new(1).unwrap(),
        EventLoopGroup::new(1).unwrap(),
    );
    value(ended.shutdown_gracefully());
    let ((completer, signal), ran_on) = (live.next().promise::<()>(), Journal::new());
    let journal = ran_on.clone();
    let rejected = ended.loops()[0].spawn(async move {
        signal.await.unwrap();
        journal.note(this_loop());
    });
    let task = rejected.unwrap_err().into_task();
    live.next().execute_task(task).unwrap();
    await_a_turn(live.next());
    completer.complete(());
    assert_eq!(&ran_on.await_entry(), live.next());
}

#[test]
fn a_future_is_dropped_before_the_end_of_its_loop_cancels_its_promise() {
    let (group, order) = (EventLoopGroup::new(1).unwrap(), Journal::new());
    let (held, cancelled) = (on_drop(order.noting("dropped")), order.noting("cancelled"));
    let promise = on(group.next(), || {
        spawn_local(async {
            let _held = held;
            pending::<()>().await;
        })
    });
    promise.add_listener(|_| cancelled());
    drop(group);
    assert_cancelled(promise);
    assert_eq!(order.take(), ["dropped", "cancelled"]);
}
