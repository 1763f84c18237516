use std::future::pending;
use std::thread;
use std::time::{Duration, Instant};

use loopgroup::{ManualLoop, PromiseError, Stream, VirtualClock};
use support::{Journal, PATIENCE, TestBackend, on_every_backend, value};

use super::kit::{assert_echoes, echo_server, run};

on_every_backend!(
    an_idle_turn_waits_and_handles_nothing,
    a_task_from_another_thread_ends_the_wait,
    tasks_from_between_turns_and_from_within_keep_their_order,
    a_timer_follows_the_virtual_clock,
    a_loop_that_has_ended_says_so,
    a_future_spawned_after_the_end_is_cancelled_by_the_drop,
    a_loop_inside_another_never_blocks_it,
    a_drop_on_a_virtual_clock_closes_connections_in_order,
);

fn manual(backend: &TestBackend) -> ManualLoop {
    backend.builder().build_manual().unwrap()
}

fn tasks_from_between_turns_and_from_within_keep_their_order(backend: &TestBackend) {
    let (mut manual, journal) = (manual(backend), Journal::new());
    let event_loop = manual.next().clone();
    event_loop.execute(journal.noting(1)).unwrap();
    let within = async { event_loop.submit(journal.noting(2)).unwrap().await };
    manual.run_until(within).unwrap().unwrap();
    assert_eq!(journal.take(), [1, 2]);
}

fn an_idle_turn_waits_and_handles_nothing(backend: &TestBackend) {
    let (mut manual, began, patience) =
        (manual(backend), Instant::now(), Duration::from_millis(10));
    // A selector may return early now and then.
    for _ in 0..50 {
        if began.elapsed() < patience {
            assert_eq!(manual.run_once(patience), Some(0));
        }
    }
    assert!(began.elapsed() >= patience);
}

fn a_task_from_another_thread_ends_the_wait(backend: &TestBackend) {
    let (mut manual, began) = (manual(backend), Instant::now());
    let event_loop = manual.next().clone();
    let submitter = thread::spawn(move || event_loop.submit(|| thread::current().id()).unwrap());
    let handled = std::iter::repeat_with(|| manual.run_once(PATIENCE)).find(|it| *it != Some(0));
    assert_eq!(handled, Some(Some(1)));
    assert!(began.elapsed() < PATIENCE);
    assert_eq!(value(submitter.join().unwrap()), thread::current().id());
}

fn a_timer_follows_the_virtual_clock(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let mut manual = backend.builder().clock(&clock).build_manual().unwrap();
    let alarm = manual
        .next()
        .schedule(Duration::from_secs(60), || ())
        .unwrap();
    for (seconds, is_due) in [(50, false), (20, true)] {
        clock.advance(Duration::from_secs(seconds));
        manual.run_once(Duration::ZERO);
        assert_eq!(alarm.is_done(), is_due);
    }
}

fn a_loop_that_has_ended_says_so(backend: &TestBackend) {
    let mut manual = manual(backend);
    let report = manual.shutdown_gracefully();
    assert!(!report.is_done());
    assert!(matches!(
        manual.run_until(pending::<()>()),
        Err(PromiseError::Cancelled)
    ));
    assert_eq!(manual.run_once(PATIENCE), None);
    assert!(value(report).is_clean());
}

fn a_loop_inside_another_never_blocks_it(backend: &TestBackend) {
    run(backend, async |outer| {
        let (mut inner, began) = (manual(backend), Instant::now());
        assert!(matches!(
            inner.run_until(async {}),
            Err(PromiseError::WouldDeadlock)
        ));
        assert_eq!(inner.run_once(PATIENCE), Some(0));
        assert!(began.elapsed() < PATIENCE && outer.next().in_event_loop());
        Ok(())
    });
}

fn a_drop_on_a_virtual_clock_closes_connections_in_order(backend: &TestBackend) {
    let builder = backend.builder().clock(&VirtualClock::new());
    let mut manual = builder.build_manual().unwrap();
    let server = echo_server(&manual).bind("memory:echo").unwrap();
    let connected = manual.run_until(async {
        let mut client = Stream::connect(server.local_addr()).await.unwrap();
        assert_echoes(&mut client).await.unwrap();
        loopgroup::spawn_local(async move { _ = client.recv().await });
    });
    let report = manual.terminated();
    connected.unwrap();
    drop(manual);
    assert!(value(report).is_clean());
}

fn a_future_spawned_after_the_end_is_cancelled_by_the_drop(backend: &TestBackend) {
    let mut manual = manual(backend);
    let _report = manual.shutdown_gracefully();
    while manual.run_once(PATIENCE).is_some() {}
    let spawn = async { Some(loopgroup::spawn_local(pending::<()>())) };
    let promise = manual.run_until(spawn).unwrap().unwrap();
    drop(manual);
    let result = promise.wait_timeout(PATIENCE);
    assert!(matches!(result, Err(PromiseError::Cancelled)), "{result:?}");
}
