//! What dropping the owner does.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use loopgroup::{EventLoopGroup, PromiseError, VirtualClock};
use support::{Journal, PATIENCE, TestBackend, on_every_backend, value};

use crate::props::{occupy, on};

on_every_backend!(
    dropping_the_owner_runs_the_queued_tasks_and_waits,
    the_owner_may_be_dropped_in_its_own_task,
    the_owner_may_be_dropped_in_its_own_blocking_job,
);

fn dropping_the_owner_runs_the_queued_tasks_and_waits(backend: &TestBackend) {
    let (group, ran) = (backend.group(2), Journal::new());
    let handle = group.handle();
    (0..1000).for_each(|_| group.next().execute(ran.noting(())).unwrap());
    drop(group);
    assert!(handle.terminated().is_done());
    assert_eq!(ran.take().len(), 1000);
}

fn the_owner_may_be_dropped_in_its_own_task(backend: &TestBackend) {
    let group = backend.group(2);
    let handle = group.handle();
    let waited = on(handle.next(), move || {
        let terminated = group.terminated();
        drop(group);
        terminated.wait()
    });
    assert!(matches!(waited, Err(PromiseError::WouldDeadlock)));
    assert!(value(handle.terminated()).is_clean());
}

#[test]
fn dropping_the_owner_blocks_no_loop_of_another_group() {
    let (group, other) = (
        EventLoopGroup::new(1).unwrap(),
        EventLoopGroup::new(1).unwrap(),
    );
    let (occupation, terminated) = (occupy(group.next()), group.terminated());
    on(other.next(), || drop(group));
    drop(occupation);
    assert!(value(terminated).is_clean());
}

#[test]
fn the_owner_may_be_dropped_by_a_listener_of_its_end() {
    let (group, dropped) = (EventLoopGroup::new(2).unwrap(), Journal::new());
    let (handle, note) = (group.handle(), dropped.noting(()));
    handle.terminated().on_complete(|_| {
        drop(group);
        note();
    });
    handle.shutdown_gracefully();
    dropped.await_entry();
}

#[test]
fn a_shutdown_in_the_background_does_not_wait() {
    let group = EventLoopGroup::new(1).unwrap();
    let (occupation, handle) = (occupy(group.next()), group.handle());
    group.shutdown_in_background();
    assert!(handle.is_shutting_down() && !handle.terminated().is_done());
    drop(occupation);
    assert!(value(handle.terminated()).is_clean());
}

#[cfg(target_os = "linux")]
mod leaks {
    use std::cell::RefCell;

    use super::*;

    on_every_backend!(kept_handles_keep_no_thread_or_descriptor);

    fn kept_handles_keep_no_thread_or_descriptor(backend: &TestBackend) {
        let kept = RefCell::new(Vec::new());
        let use_a_group = || {
            let group = backend.group(3);
            value(group.next().spawn_blocking(|| ()).unwrap());
            let promise = group.next().spawn(std::future::pending::<()>());
            kept.borrow_mut().push((group.handle(), promise));
        };
        support::alone(|| support::assert_no_leak(use_a_group));
    }
}

#[test]
fn dropping_the_owner_does_not_wait_for_a_virtual_clock_to_move() {
    let builder = EventLoopGroup::builder().clock(&VirtualClock::new());
    let builder = builder.shutdown_timeout(Duration::from_millis(10));
    let group = builder.threads(1).build().unwrap();
    let (_guard, (dropped, has_dropped)) = (group.hold_shutdown(), mpsc::channel());
    thread::spawn(move || {
        drop(group);
        dropped.send(())
    });
    assert_eq!(has_dropped.recv_timeout(PATIENCE), Ok(()));
}

fn the_owner_may_be_dropped_in_its_own_blocking_job(backend: &TestBackend) {
    let builder = backend.builder().threads(1).shutdown_timeout(Duration::MAX);
    let group = builder.build().unwrap();
    let handle = group.handle();
    value(handle.next().spawn_blocking(|| drop(group)).unwrap());
    assert!(value(handle.terminated()).is_clean());
}
