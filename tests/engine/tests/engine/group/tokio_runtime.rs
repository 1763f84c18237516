//! tokio's own timers, files, sockets and tasks, used from loops.

use std::time::Instant;

use loopgroup::{EventLoopGroup, GroupBuilder};
use support::{Journal, PATIENCE, TestBackend, on_every_backend, value};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Handle, Runtime};

use super::echo_server;
use crate::props::{HOUR, MS, on, on_drop};

on_every_backend!(
    tokios_timers_work_on_loops,
    tokios_files_work_on_loops,
    a_tokio_socket_on_a_loop_talks_to_that_loop,
    block_on_can_own_a_runtime,
);

/// Runs `work` on each loop of a group that is given a runtime, and of one that owns it.
fn on_both_forms(backend: &TestBackend, work: impl AsyncFn() + Clone + Send + 'static) {
    let runtime = Runtime::new().unwrap();
    let given = backend.builder().tokio(runtime.handle().clone());
    for builder in [given, backend.builder().own_tokio()] {
        let group = builder.threads(2).build().unwrap();
        for event_loop in group.loops() {
            let work = work.clone();
            value(event_loop.spawn_with(async move || work().await).unwrap());
        }
    }
}

fn tokios_timers_work_on_loops(backend: &TestBackend) {
    on_both_forms(backend, async || {
        let began = Instant::now();
        tokio::time::sleep(2 * MS).await;
        assert!(began.elapsed() >= 2 * MS);
        let timed = tokio::time::timeout(MS, loopgroup::sleep(HOUR));
        assert!(timed.await.is_err());
    });
}

fn tokios_files_work_on_loops(backend: &TestBackend) {
    let name = format!("tokio-fs-{}-{}", std::process::id(), backend.name());
    let name = format!("{name}-{}", fastrand::u64(..));
    let path = std::env::temp_dir().join(name);
    on_both_forms(backend, async move || {
        tokio::fs::write(&path, "text").await.unwrap();
        assert_eq!(tokio::fs::read_to_string(&path).await.unwrap(), "text");
        tokio::fs::remove_file(&path).await.unwrap();
    });
}

fn a_tokio_socket_on_a_loop_talks_to_that_loop(backend: &TestBackend) {
    let group = backend.builder().threads(1).own_tokio().build().unwrap();
    let server = echo_server(&group);
    let address = server.local_addr().to_string();
    let call = group.next().spawn(async move {
        let mut socket = tokio::net::TcpStream::connect(address).await?;
        socket.write_u32(7).await?;
        socket.read_u32().await
    });
    assert_eq!(value(call.unwrap()).unwrap(), 7);
}

fn block_on_can_own_a_runtime(backend: &TestBackend) {
    let answer = backend.builder().own_tokio().block_on(async {
        tokio::time::sleep(MS).await;
        tokio::spawn(async { 42 }).await.unwrap()
    });
    assert_eq!(answer.unwrap(), 42);
    assert!(Handle::try_current().is_err());
}

fn group_with_a_runtime() -> EventLoopGroup {
    let builder = GroupBuilder::default().threads(1);
    builder.own_tokio().build().unwrap()
}

#[test]
fn a_blocking_job_may_block_on_the_runtime() {
    let group = group_with_a_runtime();
    let job = || Handle::current().block_on(tokio::time::sleep(MS));
    value(group.next().spawn_blocking(job).unwrap());
}

#[test]
fn without_being_asked_a_group_has_no_runtime() {
    let group = EventLoopGroup::new(1).unwrap();
    assert!(on(group.next(), || Handle::try_current().is_err()));
}

#[test]
fn an_owned_runtime_outlives_the_shutdown_and_ends_with_the_owner() {
    let (group, dropped) = (group_with_a_runtime(), Journal::new());
    let (runtime, _kept) = (on(group.next(), Handle::current), group.handle());
    let witness = on_drop(dropped.noting(()));
    runtime.spawn(async move { (witness, std::future::pending::<()>().await) });
    assert!(value(group.shutdown_gracefully()).is_clean());

    let (sender, slept) = std::sync::mpsc::channel();
    runtime.spawn(async move {
        tokio::time::sleep(MS).await;
        sender.send(())
    });
    assert_eq!(slept.recv_timeout(PATIENCE), Ok(()));
    assert_eq!(dropped.take(), []);
    drop(group);
    dropped.await_entry();
}

#[test]
fn a_group_with_a_runtime_may_be_dropped_inside_another_runtime() {
    let group = group_with_a_runtime();
    let terminated = group.terminated();
    Runtime::new().unwrap().block_on(async { drop(group) });
    assert!(value(terminated).is_clean());
}

#[cfg(target_os = "linux")]
#[test]
fn an_owned_runtime_leaves_no_thread_or_descriptor() {
    let use_a_group = || {
        let group = group_with_a_runtime();
        let read = async { tokio::fs::metadata(".").await };
        value(group.next().spawn(read).unwrap()).unwrap();
    };
    support::alone(|| support::assert_no_leak(use_a_group));
}
