//! The program behind `cargo xtask soak`: `soak BACKEND SECONDS`.
//!
//! One group serves all the loads at once, in rounds. Between two rounds everything comes to rest,
//! the books must balance, and memory is measured. Any failed check ends the process.

mod clients;
mod datagrams;
mod ledger;
mod servers;
mod usage;
mod work;

use std::fs::File;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, panic, process, thread};

use fastrand::Rng;
use loopgroup::GroupHandle;
use support::{TestBackend, eventually, value};

use ledger::LEDGER;
use servers::Servers;
use usage::{Memory, Usage};

const LONGEST_ROUND: Duration = Duration::from_secs(1);
const FEWEST_ROUNDS: u32 = 8;
/// Between two steps of a load, so that closed connections cannot use up the machine's ports.
const PACE: Duration = Duration::from_millis(5);

/// What the loads work on.
struct Scene<'a> {
    backend: &'a TestBackend,
    workers: &'a GroupHandle,
    servers: Servers,
    datagram_echoes: [SocketAddr; 2],
    /// Every stream is a piece of this.
    noise: &'static [u8],
    /// The same bytes.
    noise_file: &'a Arc<File>,
}

const LOADS: [fn(&Scene<'_>, &mut Rng); 10] = [
    clients::echo_a_long_stream,
    clients::upload_and_compare_checksums,
    clients::come_and_go,
    clients::reset_in_mid_stream,
    clients::read_slowly,
    clients::make_a_handler_panic,
    clients::receive_from_another_thread,
    datagrams::echo_bursts,
    work::submit_tasks_and_timers,
    work::build_and_shut_down_a_group,
];

fn main() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |failure| {
        report(failure);
        process::exit(1);
    }));
    let name = env::args().nth(1).expect("usage: soak BACKEND SECONDS");
    TestBackend::run(&name, soak);
    assert!(LEDGER.bytes.get() > 0, "{name} does not open here");
}

fn soak(backend: &TestBackend) {
    let seconds = env::args().nth(2).and_then(|it| it.parse().ok());
    let duration = Duration::from_secs(seconds.expect("usage: soak BACKEND SECONDS"));
    let mut noise = vec![0; 4 << 20];
    Rng::with_seed(0).fill(&mut noise);
    let (noise, mut at_rest) = (noise.leak(), Vec::with_capacity(1024));
    let noise_file = support::file_of(noise);
    let start = Usage::now();

    let boss = backend.group(1);
    let workers = backend.builder().threads(2);
    let workers = workers.on_panic(|_| LEDGER.panics_reported.add(1));
    let workers = workers.build().unwrap();
    let scene = Scene {
        backend,
        workers: &workers,
        servers: Servers::start(&boss, &workers),
        datagram_echoes: datagrams::start_echoes(&workers),
        noise,
        noise_file: &noise_file,
    };
    let (began, mut seeds) = (Instant::now(), Rng::with_seed(1));
    while began.elapsed() < duration || at_rest.len() < FEWEST_ROUNDS as usize {
        run_round(
            &scene,
            &mut seeds,
            LONGEST_ROUND.min(duration / FEWEST_ROUNDS),
        );
        at_rest.push(Memory::now());
    }
    for group in [&boss, &workers] {
        let report = value(group.shutdown_gracefully());
        assert!(report.is_clean(), "{report}");
    }
    drop(scene);
    drop((boss, workers));

    let memory = usage::assert_flat(&at_rest);
    drop(at_rest);
    start.assert_restored();
    println!("{}: {LEDGER}; {memory}; {start}", backend.name());
}

fn run_round(scene: &Scene<'_>, seeds: &mut Rng, length: Duration) {
    let end = Instant::now() + length;
    thread::scope(|scope| {
        for load in LOADS {
            let mut rng = seeds.fork();
            scope.spawn(move || {
                load(scene, &mut rng);
                while Instant::now() < end {
                    thread::sleep(PACE);
                    load(scene, &mut rng);
                }
            });
        }
    });
    eventually("every connection, timer and queued byte to be gone", || {
        let left = scene.workers.metrics();
        left.connections() + left.timers() + left.bytes_queued() + left.tasks_pending() == 0
    });
    eventually(
        "every handler to end, and every panic to be reported",
        || {
            LEDGER.handlers_begun.get() == LEDGER.handlers_ended.get()
                && LEDGER.panics_raised.get() == LEDGER.panics_reported.get()
        },
    );
}
