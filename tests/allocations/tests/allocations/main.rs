//! The paths that must not allocate once their buffers have grown.

use std::cell::Cell;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use loopgroup::{EventLoop, EventLoopGroup, Pipeline, ServerBootstrap};
use support::{Echo, PATIENCE, TestBackend, connect, on_every_backend, pattern};

mod bursts;
mod counter;

on_every_backend!(
    a_small_task_from_another_thread_allocates_nothing,
    a_small_task_from_the_loop_itself_allocates_nothing,
    a_large_task_is_seen_to_allocate,
    a_sleep_allocates_nothing_whether_it_ends_or_is_dropped,
    a_handler_echoes_small_and_large_messages_with_no_allocation,
    a_stream_echoes_small_and_large_messages_with_no_allocation,
);

const TASKS: usize = 500;
/// When a queue reaches its full size depends on timing, so the warm-up has no fixed length.
const MAX_ROUNDS: usize = 40;
const CLEAN_ROUNDS: usize = 5;
/// Above the size from which a read hands its buffer over, and within one loopback segment.
const MESSAGE_SIZE: usize = 12 * 1024;

fn a_small_task_from_another_thread_allocates_nothing(backend: &TestBackend) {
    let rig = Rig::new(backend);
    rig.assert_settles(|| queue_tasks::<4>(rig.event_loop(), &rig.done));
}

fn a_small_task_from_the_loop_itself_allocates_nothing(backend: &TestBackend) {
    let rig = Rig::new(backend);
    rig.assert_settles(|| {
        let (event_loop, done) = (rig.event_loop().clone(), rig.done.clone());
        let start = move || queue_tasks::<4>(&event_loop, &done);
        rig.event_loop().execute(start).unwrap();
    });
}

/// Shows that these tests can fail.
fn a_large_task_is_seen_to_allocate(backend: &TestBackend) {
    let rig = Rig::new(backend);
    assert!(rig.allocations_of(|| queue_tasks::<64>(rig.event_loop(), &rig.done)) >= TASKS);
}

fn a_sleep_allocates_nothing_whether_it_ends_or_is_dropped(backend: &TestBackend) {
    let rig = Rig::new(backend);
    let done = rig.done.clone();
    // It sleeps until the group ends. Rounds are told apart by the count that it reports.
    let sleeper = async move {
        loop {
            for _ in 0..10 {
                let nap = loopgroup::sleep(Duration::from_micros(100));
                loopgroup::timeout(PATIENCE, nap).await.unwrap();
            }
            let _ = done.try_send(counter::allocations());
        }
    };
    rig.event_loop().spawn(sleeper).unwrap();
    rig.assert_settles(|| ());
}

fn a_handler_echoes_small_and_large_messages_with_no_allocation(backend: &TestBackend) {
    echo_settles(backend, |server| {
        server.child_handler(|_| Ok(Pipeline::new().handler(Echo)))
    });
}

fn a_stream_echoes_small_and_large_messages_with_no_allocation(backend: &TestBackend) {
    echo_settles(backend, |server| {
        server.child_stream(async |mut stream| {
            while let Some(bytes) = stream.recv().await? {
                stream.send(bytes).await?;
            }
            Ok(())
        })
    });
}

fn echo_settles(backend: &TestBackend, serve: fn(ServerBootstrap) -> ServerBootstrap) {
    if backend.name().contains("faulty") {
        // The harness would swallow `eprintln!`.
        let line =
            b"SKIPPED an echo on faulty: it cuts reads at random, so the pool never settles\n";
        io::stderr().write_all(line).unwrap();
        return;
    }
    let rig = Rig::new(backend);
    let server = serve(ServerBootstrap::new(&rig.group, &rig.group));
    let mut client = connect(&server.bind("127.0.0.1:0").unwrap());
    let (message, mut reply) = (pattern(MESSAGE_SIZE), vec![0; MESSAGE_SIZE]);
    rig.assert_settles(|| {
        for _ in 0..20 {
            for size in [1, 700, MESSAGE_SIZE] {
                client.write_all(&message[..size]).unwrap();
                client.read_exact(&mut reply[..size]).unwrap();
                assert!(reply[..size] == message[..size]);
            }
        }
        report(rig.event_loop(), &rig.done);
    });
}

/// Queues tasks that each hold `WORDS` words, and then ends the round.
fn queue_tasks<const WORDS: usize>(event_loop: &EventLoop, done: &SyncSender<usize>) {
    for number in 0..TASKS {
        let words = [number; WORDS];
        event_loop.execute(move || _ = black_box(words)).unwrap();
    }
    report(event_loop, done);
}

fn report(event_loop: &EventLoop, done: &SyncSender<usize>) {
    let done = done.clone();
    let send = move || done.send(counter::allocations()).unwrap();
    event_loop.execute(send).unwrap();
}

/// One loop. A round of work ends when the loop sends its thread's count of allocations to `done`.
struct Rig {
    group: EventLoopGroup,
    done: SyncSender<usize>,
    counts: Receiver<usize>,
    last_count: Cell<usize>,
}

impl Rig {
    fn new(backend: &TestBackend) -> Self {
        let (done, counts) = mpsc::sync_channel(1);
        Self {
            group: backend.group(1),
            done,
            counts,
            last_count: 0.into(),
        }
    }

    fn event_loop(&self) -> &EventLoop {
        &self.group.loops()[0]
    }

    /// By this thread in `start_round`, and by the loop's thread since the round before.
    fn allocations_of(&self, start_round: impl FnOnce()) -> usize {
        let before = counter::allocations();
        start_round();
        let here = counter::allocations() - before;
        let count = self.counts.recv_timeout(PATIENCE).unwrap();
        here + count - self.last_count.replace(count)
    }

    #[track_caller]
    fn assert_settles(&self, mut start_round: impl FnMut()) {
        let mut rounds = Vec::new();
        while !rounds.ends_with(&[0; CLEAN_ROUNDS]) {
            assert!(
                rounds.len() < MAX_ROUNDS,
                "allocations by round: {rounds:?}"
            );
            rounds.push(self.allocations_of(&mut start_round));
        }
    }
}
