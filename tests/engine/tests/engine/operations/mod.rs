//! What a group in production relies on: figures, reports, logs and placement.

mod export;
mod handover;
mod logs;
mod metrics;
#[cfg(target_os = "linux")]
mod pinning;
mod placement;
mod watchdog;

use std::sync::mpsc::{self, Sender};

use loopgroup::{EventLoop, GroupHandle, Pipeline, Server, ServerBootstrap};
use support::{Echo, PATIENCE};

/// Returns once `event_loop` is stuck in a task, which ends when the result is dropped.
#[track_caller]
fn hold(event_loop: &EventLoop) -> Sender<()> {
    let ((release, released), (begin, begun)) = (mpsc::channel(), mpsc::channel());
    let stuck = move || _ = (begin.send(()), released.recv());
    event_loop.execute(stuck).unwrap();
    begun.recv_timeout(PATIENCE).unwrap();
    release
}

fn echo_bootstrap(boss: &GroupHandle, workers: &GroupHandle) -> ServerBootstrap {
    ServerBootstrap::new(boss, workers).child_handler(|_| Ok(Pipeline::new().handler(Echo)))
}

fn echo_server(boss: &GroupHandle, workers: &GroupHandle) -> Server {
    echo_bootstrap(boss, workers).bind("127.0.0.1:0").unwrap()
}

#[track_caller]
fn assert_echoes(mut client: &std::net::TcpStream) {
    use std::io::{Read, Write};
    let mut reply = [0; 4];
    client.write_all(b"ping").unwrap();
    client.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"ping");
}
