use std::fmt::{Debug, Display};
use std::io::{self, ErrorKind, Write};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use loopgroup::{
    Address, ChannelOptions, GroupHandle, Pipeline, Server, ServerBootstrap, Stream, timeout,
};
use support::{Echo, PATIENCE, TestBackend};

/// A socket, and a connection in memory.
pub(super) const WIRES: [&str; 2] = ["127.0.0.1:0", "memory:test"];

/// A test may wait thousands of times.
const LONGEST_TEST: Duration = PATIENCE.saturating_mul(5);

/// Runs `test` on a loop of its own.
#[track_caller]
pub(crate) fn run(backend: &TestBackend, test: impl AsyncFnOnce(&GroupHandle) -> io::Result<()>) {
    let mut manual = backend.builder().build_manual().unwrap();
    let group = GroupHandle::clone(&manual);
    let outcome = manual.run_until(async { timeout(LONGEST_TEST, test(&group)).await });
    outcome.unwrap().expect("the test never ended").unwrap();
}

/// Runs `test` with a client and its server's end, on each of the [`WIRES`].
#[track_caller]
pub(super) fn on_each_wire(
    backend: &TestBackend,
    test: impl AsyncFn(Stream, Stream) -> io::Result<()>,
) {
    for address in WIRES {
        run(backend, async |group| {
            let (client, served) = pair(group, address, ChannelOptions::new()).await?;
            test(client, served).await
        });
    }
}

/// A client, and its server's end, which has `options`.
pub(crate) async fn pair(
    group: &GroupHandle,
    address: &str,
    options: ChannelOptions,
) -> io::Result<(Stream, Stream)> {
    let bootstrap = ServerBootstrap::new(group, group).child_options(options);
    let (server, accept) = stream_server(bootstrap, address)?;
    Ok((Stream::connect(server.local_addr()).await?, accept.await?))
}

/// A server on the current loop, and the future of its first connection.
pub(super) fn stream_server<A: Into<Address>>(
    bootstrap: ServerBootstrap,
    address: A,
) -> io::Result<(Server, impl Future<Output = io::Result<Stream>> + use<A>)> {
    let (sender, mut accepted) = tokio::sync::mpsc::unbounded_channel();
    let bootstrap = bootstrap.child_stream(async move |stream| {
        sender.send(stream.into_send()).unwrap();
        Ok(())
    });
    let first = async move { accepted.recv().await.unwrap().into_local() };
    Ok((bootstrap.bind(address)?, first))
}

pub(super) fn echo_server(group: &GroupHandle) -> ServerBootstrap {
    ServerBootstrap::new(group, group).child_handler(|_| Ok(Pipeline::new().handler(Echo)))
}

pub(crate) async fn read_to_end(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut all = Vec::new();
    while let Some(bytes) = stream.recv().await? {
        all.extend_from_slice(&bytes);
    }
    Ok(all)
}

pub(super) async fn assert_echoes(stream: &mut Stream) -> io::Result<()> {
    stream.send("?").await?;
    assert_eq!(stream.recv().await?.unwrap(), "?");
    Ok(())
}

/// The result of `future`, if it has one after a single poll.
pub(super) async fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    match std::future::poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// Says that a test cannot run here. The harness would swallow `eprintln!`.
pub(super) fn skip(why: impl Display) {
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {why}\n", thread.name().unwrap_or("a test"));
    io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether this machine has `[::1]`. If not, the test is reported as skipped.
pub(super) fn has_ipv6() -> bool {
    std::net::UdpSocket::bind("[::1]:0").map_err(skip).is_ok()
}

/// Checks the kind of a failure, and that its text has all of `words`.
#[track_caller]
pub(super) fn assert_fails<T: Debug>(result: io::Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "no {word:?} in {error}");
    }
}
