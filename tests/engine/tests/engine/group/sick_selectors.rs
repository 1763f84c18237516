//! Selectors that spin or die.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use loopgroup::policy::RejectReason;
use loopgroup::{EventLoop, EventLoopGroup};
use support::{Journal, TestBackend, connect, on_every_backend, uninterrupted, value};

use super::mocks::Mock;
use super::parts::{assert_echoes, echo_server};
use crate::props::{HOUR, MS, ZERO, assert_cancelled, on};

on_every_backend!(
    a_spinning_selector_is_slowed_and_still_serves,
    a_dead_selector_ends_its_loop_alone,
    a_dead_selector_closes_its_connections_and_listeners,
);

fn a_spinning_selector_is_slowed_and_still_serves(backend: &TestBackend) {
    let selects = Journal::new();
    let journal = selects.clone();
    let mock = Mock::over(backend.provider()).on_select(move |_, real, _| {
        journal.note(Instant::now());
        real.select(Some(ZERO))
    });
    let group = EventLoopGroup::builder()
        .threads(1)
        .provider(mock)
        .build()
        .unwrap();
    let times = selects.await_entries(550);
    assert!(times[530..].windows(2).all(|pair| pair[1] - pair[0] >= MS));
    assert_echoes(connect(&echo_server(&group)));
}

#[test]
fn a_spinning_selector_is_reported_once() {
    support::alone(|| {
        let (log, selects) = (support::capture_log(), Journal::new());
        let journal = selects.clone();
        let mock = Mock::named("mock").on_select(move |_, _, _| {
            journal.note(());
            Ok(())
        });
        let _group = EventLoopGroup::builder()
            .threads(1)
            .provider(mock)
            .build()
            .unwrap();
        selects.await_entries(550);
        assert_eq!(
            log.take()
                .iter()
                .filter(|line| line.contains("spins"))
                .count(),
            1
        );
    });
}

/// A group, and what makes the selector of its first loop fail.
fn mortal_group(
    backend: &TestBackend,
    threads: usize,
) -> (EventLoopGroup, impl Fn(&EventLoop) + use<>) {
    let is_dead = Arc::new(AtomicBool::new(false));
    let flag = is_dead.clone();
    let mock = Mock::over(backend.provider()).on_select(move |number, real, timeout| {
        if number == 0 && flag.load(SeqCst) {
            return Err(io::Error::other("worn out"));
        }
        real.select(timeout)
    });
    let kill = move |first: &EventLoop| {
        let is_dead = is_dead.clone();
        on(first, move || is_dead.store(true, SeqCst));
    };
    (
        EventLoopGroup::builder()
            .threads(threads)
            .provider(mock)
            .build()
            .unwrap(),
        kill,
    )
}

fn a_dead_selector_ends_its_loop_alone(backend: &TestBackend) {
    let (group, kill) = mortal_group(backend, 2);
    let first = &group.loops()[0];
    let timer = first.schedule(HOUR, || ()).unwrap();
    let future = first.spawn(std::future::pending::<()>()).unwrap();
    kill(first);
    assert_cancelled(timer);
    assert_cancelled(future);
    assert_eq!(
        first.execute(|| ()).unwrap_err().reason(),
        RejectReason::ShutDown
    );
    assert_eq!([(); 4].map(|()| group.next().index()), [1; 4]);
    assert_echoes(connect(&echo_server(&group)));
    let report = value(group.shutdown_gracefully());
    assert!(report.failures().eq([(0, "its selector failed: worn out")]));
    assert!(!report.is_clean() && !report.timed_out());
}

fn a_dead_selector_closes_its_connections_and_listeners(backend: &TestBackend) {
    let (group, kill) = mortal_group(backend, 1);
    let server = echo_server(&group);
    let mut client = connect(&server);
    assert_echoes(&client);
    kill(group.next());
    assert_eq!(value(group.terminated()).aborted_connections(), 1);
    value(server.closed());
    assert_eq!(
        uninterrupted(|| client.read(&mut [0])).unwrap_err().kind(),
        io::ErrorKind::ConnectionReset
    );
}
