//! A shutdown waits for blocking jobs until its timeout, and reports those that it cuts off.

use std::sync::mpsc::{self, Sender};

use loopgroup::{EventLoop, EventLoopGroup, GroupBuilder, Promise, VirtualClock};
use support::{Journal, PATIENCE, TestBackend, eventually, on_every_backend, value};

use crate::props::{HOUR, MS, ZERO, assert_cancelled, assert_mentions, occupy, on_drop};

on_every_backend!(
    the_timeout_drops_queued_jobs_and_names_running_ones,
    an_immediate_shutdown_still_waits_for_blocking_jobs,
);

/// A job that has begun, and runs until the sender is dropped.
fn begin_a_job(event_loop: &EventLoop) -> (Sender<()>, Promise<()>) {
    let ((release, released), (begin, begun)) = (mpsc::channel(), mpsc::channel());
    let job = event_loop.spawn_blocking(move || {
        begin.send(()).unwrap();
        let _ = released.recv();
    });
    begun.recv_timeout(PATIENCE).unwrap();
    (release, job.unwrap())
}

fn with_one_blocking_thread(builder: GroupBuilder) -> EventLoopGroup {
    builder.threads(2).blocking_threads(1).build().unwrap()
}

fn the_timeout_drops_queued_jobs_and_names_running_ones(backend: &TestBackend) {
    for is_immediate in [false, true] {
        let group = with_one_blocking_thread(backend.builder().shutdown_timeout(10 * MS));
        let (release, running) = begin_a_job(group.next());
        let queued = [(); 3].map(|()| group.next().spawn_blocking(|| ()).unwrap());
        let report = value(match is_immediate {
            true => group.shutdown_now(),
            false => group.shutdown_gracefully(),
        });
        assert_eq!((report.abandoned_jobs(), report.dropped_tasks()), (1, 3));
        assert!(report.timed_out() && !report.is_clean());
        assert_mentions(report, &["1 blocking jobs abandoned"]);
        assert!(queued.iter().all(Promise::is_done));
        drop(group);
        drop(release);
        value(running);
        queued.into_iter().for_each(assert_cancelled);
    }
}

fn an_immediate_shutdown_still_waits_for_blocking_jobs(backend: &TestBackend) {
    let group = with_one_blocking_thread(backend.builder().shutdown_timeout(HOUR));
    let (release, _) = begin_a_job(group.next());
    let queued = group.next().spawn_blocking(|| ()).unwrap();
    let cancelled_at_the_end = |it: &EventLoop| it.spawn(std::future::pending::<()>()).unwrap();
    let futures = Vec::from_iter(group.loops().iter().map(cancelled_at_the_end));
    let terminated = group.shutdown_now();
    futures.into_iter().for_each(assert_cancelled);
    assert!(terminated.wait_timeout(20 * MS).is_err());
    drop(release);
    assert!(value(terminated).is_clean() && queued.is_done());
    value(queued);
}

#[test]
fn no_job_begins_after_a_stuck_loop_was_given_up() {
    let clock = VirtualClock::new();
    let group = with_one_blocking_thread(GroupBuilder::default().clock(&clock));
    let (_release, _) = begin_a_job(group.next());
    let queued = group.next().spawn_blocking(|| ()).unwrap();
    let _occupation = occupy(&group.loops()[0]);
    let terminated = group.shutdown_within(ZERO, MS);
    clock.advance(HOUR);
    let report = value(terminated);
    assert!(report.stuck_loops().contains(&0) && report.abandoned_jobs() == 1);
    assert_cancelled(queued);
}

#[test]
fn a_dropped_job_whose_destructor_panics_is_contained() {
    let panics = Journal::new();
    let journal = panics.clone();
    let builder = GroupBuilder::default().on_panic(move |it| journal.note(it.to_string()));
    let group = with_one_blocking_thread(builder);
    let (_release, _) = begin_a_job(group.next());
    let queued = [(); 2].map(|()| {
        let bomb = on_drop(|| panic!("in a destructor"));
        group.next().spawn_blocking(|| drop(bomb)).unwrap()
    });
    assert_eq!(value(group.shutdown_within(ZERO, MS)).dropped_tasks(), 2);
    queued.into_iter().for_each(assert_cancelled);
    assert_eq!(panics.take().len(), 2);
}

#[test]
fn a_manual_loop_on_a_clock_that_stands_still_gives_a_job_up() {
    let ended = std::thread::spawn(|| {
        let builder = GroupBuilder::default().clock(&VirtualClock::new());
        let manual = builder.shutdown_timeout(10 * MS).build_manual().unwrap();
        (begin_a_job(manual.next()), manual.terminated())
    });
    eventually("the loop's drop", || ended.is_finished());
    assert_eq!(value(ended.join().unwrap().1).abandoned_jobs(), 1);
}

#[test]
fn an_immediate_shutdown_that_overrides_a_guard_is_not_clean() {
    let group = EventLoopGroup::new(1).unwrap();
    let guard = group.hold_shutdown();
    let work = async move { (guard, loopgroup::sleep(HOUR).await) };
    let work = group.next().spawn(work).unwrap();
    let report = value(group.shutdown_now());
    assert!(!report.is_clean() && report.unreleased_guards() == 1);
    assert_cancelled(work);
}

#[test]
fn a_manual_loop_on_a_clock_that_stands_still_reports_the_guard_that_it_gives_up() {
    let builder = GroupBuilder::default().clock(&VirtualClock::new());
    let manual = builder.build_manual().unwrap();
    let (_guard, terminated) = (manual.hold_shutdown(), manual.terminated());
    drop(manual);
    assert_eq!(value(terminated).unreleased_guards(), 1);
}
