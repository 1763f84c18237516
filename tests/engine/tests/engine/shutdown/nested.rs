//! A group that is dropped on a loop is waited for by that loop's owner.

use std::thread;

use loopgroup::{EventLoopGroup, Promise, ShutdownReport, block_on, spawn_local};
use support::{TestBackend, on_every_backend, value};

use crate::props::{MS, on};

on_every_backend!(block_on_waits_for_a_group_that_was_dropped_inside_it);

/// A group whose one task goes on for a while after the shutdown has begun.
fn slow_to_end(group: EventLoopGroup) -> (EventLoopGroup, Promise<ShutdownReport>) {
    let (handle, terminated) = (group.handle(), group.terminated());
    let task = move || {
        support::eventually("the shutdown", || handle.is_shutting_down());
        thread::sleep(30 * MS);
    };
    group.next().execute(task).unwrap();
    (group, terminated)
}

#[track_caller]
fn assert_has_ended(terminated: Promise<ShutdownReport>) {
    assert!(terminated.is_done(), "nobody waited");
    assert!(value(terminated).is_clean());
}

fn block_on_waits_for_a_group_that_was_dropped_inside_it(backend: &TestBackend) {
    let (group, terminated) = slow_to_end(backend.group(1));
    backend.builder().block_on(async { drop(group) }).unwrap();
    assert_has_ended(terminated);
}

#[test]
fn block_on_waits_for_a_group_that_a_cancelled_future_held() {
    let (group, terminated) = slow_to_end(EventLoopGroup::new(1).unwrap());
    let holder = async move { (group, std::future::pending::<()>().await).1 };
    block_on(async { drop(spawn_local(holder)) }).unwrap();
    assert_has_ended(terminated);
}

#[test]
fn an_owner_waits_for_groups_that_were_dropped_on_its_loops_at_any_depth() {
    let [outer, middle] = [1, 1].map(|it| EventLoopGroup::new(it).unwrap());
    let (inner, terminated) = slow_to_end(EventLoopGroup::new(1).unwrap());
    let middle_has_ended = middle.terminated();
    on(middle.next(), || drop(inner));
    on(outer.next(), || drop(middle));
    // The middle one ends first, and another drop on a loop makes the group forget what it can.
    value(middle_has_ended);
    let unrelated = EventLoopGroup::new(1).unwrap();
    on(outer.next(), || drop(unrelated));
    drop(outer);
    assert_has_ended(terminated);
}
