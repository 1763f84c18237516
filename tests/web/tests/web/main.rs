//! HTTP and TLS, through their public API.

mod certificates;
#[cfg(unix)]
mod examples;
mod http;
mod tls;
mod tokio_crates;

use std::io::{self, Read};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use loopgroup::{EventLoopGroup, VirtualClock};
use support::{Journal, PATIENCE, TestBackend, eventually, value};

/// Runs `client` on a loop of `group`.
#[track_caller]
fn on_loop<T: Send + 'static>(
    group: &EventLoopGroup,
    client: impl AsyncFnOnce() -> T + Send + 'static,
) -> T {
    value(group.next().spawn_with(client).unwrap())
}

/// A group whose shutdown never times out within a test, so that a test which waits for its end
/// fails if anything holds it up.
fn patient_group(backend: &TestBackend) -> EventLoopGroup {
    let builder = backend.builder().threads(1);
    builder.shutdown_timeout(2 * PATIENCE).build().unwrap()
}

fn group_on(backend: &TestBackend, clock: &VirtualClock) -> EventLoopGroup {
    backend.builder().threads(1).clock(clock).build().unwrap()
}

/// Lets the time race until `wait` returns, whenever the timer that it depends on is set.
fn while_time_flies<T: Send>(clock: &VirtualClock, wait: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let waiter = scope.spawn(wait);
        eventually("a timeout", || {
            clock.advance(Duration::from_secs(5));
            waiter.is_finished()
        });
        waiter.join().unwrap()
    })
}

/// Moves the clock on in steps, each of which the group's one loop has seen before the next.
fn pass_time(group: &EventLoopGroup, clock: &VirtualClock, seconds: u64) {
    for _ in 0..seconds.div_ceil(2) {
        clock.advance(Duration::from_secs(2));
        let now = clock.now();
        on_loop(group, async move || loopgroup::sleep_until(now).await);
    }
}

/// A timeout on the real clock, since no loop counts as held up on a virtual one.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

/// Keeps the group's one loop inside a task while `meanwhile` runs, and for longer than
/// [`SHORT_TIMEOUT`]. Returns when the loop has fired the timers that were due.
fn while_loop_is_held(group: &EventLoopGroup, meanwhile: impl FnOnce()) {
    let ((release, released), held) = (mpsc::channel::<()>(), Journal::new());
    let note_held = held.noting(());
    let hold = move || {
        note_held();
        thread::sleep(SHORT_TIMEOUT * 11 / 10);
        let _ = released.recv();
    };
    let holding = group.next().submit(hold).unwrap();
    held.await_entry();
    meanwhile();
    drop(release);
    value(holding);
    on_loop(group, async || loopgroup::sleep(SHORT_TIMEOUT / 100).await);
}

/// What comes, up to and with `end`.
#[track_caller]
fn read_through(peer: &mut impl Read, end: &str) -> String {
    let mut text = Vec::new();
    while !text.ends_with(end.as_bytes()) {
        let mut byte = [0];
        if let Err(error) = peer.read_exact(&mut byte) {
            panic!("{error} after {:?}", String::from_utf8_lossy(&text));
        }
        text.extend(byte);
    }
    String::from_utf8(text).unwrap()
}

/// What comes until a clean end.
fn read_all(peer: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    peer.read_to_end(&mut bytes).map(|_| bytes)
}

#[track_caller]
fn read_text(peer: &mut impl Read) -> String {
    String::from_utf8(read_all(peer).unwrap()).unwrap()
}
