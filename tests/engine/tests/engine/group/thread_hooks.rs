//! `GroupBuilder::around_threads`.

use std::cell::RefCell;
use std::net::TcpListener;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use loopgroup::{Bootstrap, EventLoopGroup, GroupBuilder};
use support::{Journal, TestBackend, on_every_backend, value};

use crate::props::{ZERO, assert_cancelled, assert_mentions, on};

on_every_backend!(hooks_nest_around_loops_blocking_jobs_and_look_ups);

thread_local!(static INSIDE: RefCell<String> = RefCell::default());

fn inside() -> String {
    INSIDE.with_borrow(String::clone)
}

fn marking(builder: GroupBuilder, mark: char) -> GroupBuilder {
    builder.around_threads(move |work| {
        INSIDE.with_borrow_mut(|marks| marks.push(mark));
        work();
        INSIDE.with_borrow_mut(String::pop);
    })
}

fn hooks_nest_around_loops_blocking_jobs_and_look_ups(backend: &TestBackend) {
    let builder = marking(marking(backend.builder(), 'a'), 'b');
    let group = builder.threads(2).build().unwrap();
    for event_loop in group.loops() {
        assert_eq!(on(event_loop, inside), "ab");
        assert_eq!(value(event_loop.spawn_blocking(inside).unwrap()), "ab");
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, seen) = (listener.local_addr().unwrap(), Journal::new());
    let journal = seen.clone();
    let bootstrap = Bootstrap::new(&group).resolver(move |_| {
        journal.note(inside());
        Ok(vec![address])
    });
    let connect = async move || bootstrap.connect_stream("db.test:1").await.unwrap().abort();
    value(group.next().spawn_with(connect).unwrap());
    assert_eq!(seen.take(), ["ab"]);
}

#[test]
fn every_hook_has_returned_and_is_dropped_once_the_owner_is() {
    let returned = Arc::new(Journal::new());
    let journal = returned.clone();
    let builder = EventLoopGroup::builder().around_threads(move |work| {
        work();
        journal.note(());
    });
    let group = builder.threads(2).build().unwrap();
    value(group.next().spawn_blocking(|| ()).unwrap());
    let _kept = group.handle();
    drop(group);
    assert_eq!(returned.take().len(), 3);
    assert_eq!(Arc::strong_count(&returned), 1);
}

#[test]
fn a_manual_loop_is_inside_the_hook_only_while_it_takes_turns() {
    let mut manual = marking(GroupBuilder::default(), 'a')
        .build_manual()
        .unwrap();
    assert_eq!(manual.run_until(async { inside() }).unwrap(), "a");
    let in_a_turn = manual.next().submit(inside).unwrap();
    manual.run_once(ZERO);
    let in_the_shutdown = manual.next().submit(inside).unwrap();
    assert_eq!(inside(), "");
    drop(manual);
    assert_eq!([in_a_turn, in_the_shutdown].map(value), ["a", "a"]);
}

#[test]
fn a_panic_of_the_future_passes_through_the_hook() {
    let builder = marking(GroupBuilder::default(), 'a');
    let run = AssertUnwindSafe(|| builder.block_on(async { panic!("mine") }));
    let payload = panic::catch_unwind(run).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"mine"));
}

#[test]
fn a_hook_that_keeps_a_loop_from_running_fails_the_build() {
    let idle = || GroupBuilder::default().around_threads(|_| ());
    assert_mentions(idle().build().unwrap_err(), &["loop 1", "did not run"]);
    assert_mentions(idle().build_manual().unwrap_err(), &["did not run"]);
    let broken = GroupBuilder::default().around_threads(|_| panic!("broken"));
    assert_mentions(broken.build().unwrap_err(), &["hook panicked: broken"]);
}

/// A builder whose hook panics while the flag is set.
fn breakable() -> (GroupBuilder, Arc<AtomicBool>) {
    let is_broken = Arc::new(AtomicBool::new(false));
    let flag = is_broken.clone();
    let builder = GroupBuilder::default().around_threads(move |work| {
        assert!(!flag.load(SeqCst), "broken");
        work();
    });
    (builder.threads(1), is_broken)
}

#[test]
fn a_hook_that_fails_on_a_blocking_thread_cancels_the_job() {
    let (builder, is_broken) = breakable();
    let group = builder.blocking_threads(1).build().unwrap();
    is_broken.store(true, SeqCst);
    for _ in 0..2 {
        assert_cancelled(group.next().spawn_blocking(|| ()).unwrap());
    }
    value(group.shutdown_gracefully());
}

#[test]
fn a_hook_that_fails_on_a_manual_loop_ends_it() {
    let (builder, is_broken) = breakable();
    let mut manual = builder.build_manual().unwrap();
    is_broken.store(true, SeqCst);
    assert_eq!(manual.run_once(ZERO), None);
    assert_mentions(value(manual.terminated()), &["failed", "broken"]);
}
