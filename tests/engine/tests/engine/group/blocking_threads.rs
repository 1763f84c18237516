//! The threads for blocking jobs and for name look-ups.

use std::collections::HashSet;
use std::net::TcpListener;
use std::sync::{Arc, Barrier, RwLock};
use std::{io, thread};

use loopgroup::{Bootstrap, EventLoopGroup, GroupBuilder, Promise};
use support::{Journal, TestBackend, on_every_backend, value};

use crate::props::{MS, assert_mentions, assert_panicked, on_drop};

on_every_backend!(look_ups_and_blocking_jobs_do_not_wait_for_each_other);

fn group_of(builder: GroupBuilder, blocking_threads: usize) -> EventLoopGroup {
    let builder = builder.threads(1).blocking_threads(blocking_threads);
    builder.build().unwrap()
}

fn connect(group: &EventLoopGroup, bootstrap: &Bootstrap) -> Promise<io::Result<()>> {
    let bootstrap = bootstrap.clone();
    let connect = async move || {
        bootstrap
            .connect_stream("db.test:1")
            .await
            .map(|it| it.abort())
    };
    group.next().spawn_with(connect).unwrap()
}

fn look_ups_and_blocking_jobs_do_not_wait_for_each_other(backend: &TestBackend) {
    let group = group_of(backend.builder(), 1);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    // Each side waits for the other to have begun.
    for job_is_first in [true, false] {
        let (jobs, look_ups) = (Journal::new(), Journal::new());
        let (job_began, look_up_began) = (jobs.clone(), look_ups.clone());
        let bootstrap = Bootstrap::new(&group).resolver(move |_| {
            look_up_began.note(());
            job_began.await_entry();
            Ok(vec![address])
        });
        let job = move || (jobs.note(()), look_ups.await_entry());
        let spawn_job = || group.next().spawn_blocking(job).unwrap();
        let (job, connected) = if job_is_first {
            (spawn_job(), connect(&group, &bootstrap))
        } else {
            let connected = connect(&group, &bootstrap);
            crate::props::await_a_turn(group.next());
            (spawn_job(), connected)
        };
        value(job);
        value(connected).unwrap();
    }
}

#[test]
fn a_stuck_look_up_holds_up_no_shutdown() {
    let group = group_of(GroupBuilder::default(), 1);
    let (gate, began) = (Arc::new(RwLock::new(())), Journal::new());
    let _closed = gate.write().unwrap();
    let (gate, journal) = (gate.clone(), began.clone());
    let bootstrap = Bootstrap::new(&group).resolver(move |_| {
        journal.note(());
        drop(gate.read());
        Ok(Vec::new())
    });
    let _connecting = connect(&group, &bootstrap);
    began.await_entry();
    assert!(value(group.shutdown_gracefully()).is_clean());
    drop(group);
}

#[test]
fn a_blocking_thread_is_kept_for_the_next_job() {
    let group = group_of(GroupBuilder::default(), 2);
    let run_a_job = |_| {
        // The thread must stay though it runs out of work.
        thread::sleep(MS);
        value(
            group
                .next()
                .spawn_blocking(|| thread::current().id())
                .unwrap(),
        )
    };
    let threads: HashSet<_> = (0..20).map(run_a_job).collect();
    assert!(threads.len() <= 2, "{} threads", threads.len());
}

#[test]
fn kept_threads_and_new_ones_all_take_part_in_a_burst() {
    let group = group_of(GroupBuilder::default(), 8);
    for size in [2, 8, 3, 8] {
        let barrier = Arc::new(Barrier::new(size));
        let spawn = |barrier: Arc<Barrier>| group.next().spawn_blocking(move || _ = barrier.wait());
        let jobs = Vec::from_iter(vec![barrier; size].into_iter().map(spawn));
        jobs.into_iter().for_each(|job| value(job.unwrap()));
    }
}

#[test]
fn each_panic_of_a_blocking_job_or_its_destructors_is_reported_once() {
    let panics = Journal::new();
    let journal = panics.clone();
    let builder = GroupBuilder::default().on_panic(move |it| journal.note(it.to_string()));
    let group = group_of(builder, 1);
    let (event_loop, gate) = (group.next(), Journal::new());
    let open = gate.noting(());
    event_loop
        .spawn_blocking(move || gate.await_entry())
        .unwrap();

    let in_the_job = event_loop.spawn_blocking(|| panic!("job")).unwrap();
    drop(event_loop.spawn_blocking(|| on_drop(|| panic!("result"))));
    let captured = on_drop(|| panic!("capture"));
    assert!(
        event_loop
            .spawn_blocking(|| drop(captured))
            .unwrap()
            .cancel()
    );
    open();

    assert_panicked::<()>(in_the_job, "job");
    value(event_loop.spawn_blocking(|| ()).unwrap());
    let reports = panics.take();
    assert_eq!((reports.len(), group.metrics().panics()), (3, 3));
    for (report, text) in reports.iter().zip(["job", "result", "capture"]) {
        assert_mentions(report, &["blocking job", file!(), &format!("{text:?}")]);
    }
}
