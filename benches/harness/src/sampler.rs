//! Takes one contestant's figure, once for each round.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bench_jobs::Job;
use bench_jobs::tasks::PRODUCER;
use nix::time::ClockId;

use crate::contestant::Contestant;
use crate::load::{self, Clients, Dialogue, Echo, Hello, Waiting};
use crate::machine::{Machine, Seat, THIS_THREAD};
use crate::options::Options;
use crate::process::Process;
use crate::suite::Work;

/// Connections opened at once, well within any backlog.
const WAVE: usize = 50;
/// Each leaves a port in `TIME_WAIT`. With many more, the kernel's search for a free one dominates.
const MAX_SHORT_CONNECTIONS: usize = 10_000;
/// Several windows of the balancer.
const TIME_TO_BALANCE: Duration = Duration::from_millis(600);
const JIT_ROUND: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) figure: f64,
    /// Operations a second, where the figure does not tell that.
    pub(crate) rate: Option<f64>,
}

impl From<f64> for Sample {
    fn from(figure: f64) -> Self {
        Self { figure, rate: None }
    }
}

pub(crate) struct Sampler<'a> {
    contestant: Contestant,
    work: Work,
    options: &'a Options,
    machine: &'a Machine,
    /// Processes that are slow to prepare last for all rounds. Any other starts anew for each, so
    /// that a lucky memory layout favours nobody throughout.
    kept: Vec<(Job, Process)>,
}

impl<'a> Sampler<'a> {
    pub(crate) fn new(
        contestant: Contestant,
        work: Work,
        options: &'a Options,
        machine: &'a Machine,
    ) -> Self {
        Self {
            contestant,
            work,
            options,
            machine,
            kept: Vec::new(),
        }
    }

    pub(crate) fn sample(&mut self) -> Result<Sample> {
        self.sample_of(self.work)
    }

    fn sample_of(&mut self, work: Work) -> Result<Sample> {
        let shared_core = [Seat::TakingTurns(self.machine.loop_core); 2];
        let own_cores = [self.machine.loop_core, self.machine.other_core].map(Seat::Own);
        match work {
            Work::Echo { size, connections } => {
                self.warmed_up(Job::Echo, shared_core, |server, length| {
                    sustained(server, length, connections, || Echo::new(size))
                })
            }
            Work::Http { connections } => {
                self.warmed_up(Job::Http, shared_core, |server, length| {
                    sustained(server, length, connections, Hello::default)
                })
            }
            Work::Proxy { connections } => {
                let upstream = Contestant::Peer("tokio").command(Job::Http, &self.options.programs);
                let upstream = Process::start(upstream, shared_core[0])?;
                let job = Job::Proxy(upstream.address()?.port());
                self.warmed_up(job, shared_core, |server, length| {
                    sustained(server, length, connections, Hello::default)
                })
            }
            Work::Bulk(bulk) => self.warmed_up(bulk.job(), own_cores, |server, length| {
                let (cpu_before, start) = (server.cpu_time()?, Instant::now());
                let units = bulk.load(server.address()?, length)? as f64;
                Ok(Sample {
                    figure: (server.cpu_time()? - cpu_before).as_nanos() as f64 / units,
                    rate: Some(units / start.elapsed().as_secs_f64()),
                })
            }),
            Work::Connect => self.warmed_up(Job::Echo, shared_core, short_connections),
            Work::Memory { connections } => memory(&self.start(Job::Echo, own_cores)?, connections),
            Work::PingPong => self.warmed_up(Job::Echo, own_cores, |server, length| {
                let latencies = ping_pong(server, length)?;
                let time: Duration = latencies.iter().sum();
                Ok((latencies.len() as f64 / time.as_secs_f64()).into())
            }),
            Work::Flood => {
                let quiet = self.warmed_up(Job::Echo, own_cores, p99)?;
                let flooded = self.warmed_up(Job::FloodedEcho, own_cores, flooded_p99)?;
                Ok((flooded.figure - quiet.figure).into())
            }
            Work::Lopsided { connections } => {
                let any_core = Seat::Either(self.machine.loop_core, self.machine.other_core);
                let server = self.start(Job::LopsidedEcho, [any_core; 2])?;
                let mut clients =
                    Clients::connect(server.address()?, connections, || Echo::new(64))?;
                clients.run(TIME_TO_BALANCE / self.options.shrink as u32, Waiting::Sleep)?;
                let start = Instant::now();
                let count = clients.run(self.options.length, Waiting::Sleep)?.len();
                Ok((count as f64 / start.elapsed().as_secs_f64()).into())
            }
            Work::Inside(job) => self.warmed_up(job, own_cores, |contestant, length| {
                Ok(contestant.ask(length)?.into())
            }),
            Work::ConnectionGrowth(few) => {
                let [few, many] = [few, 10 * few].map(|connections| Work::Echo {
                    size: 64,
                    connections,
                });
                // These figures are efficiencies, the inverse of costs.
                Ok((self.sample_of(few)?.figure / self.sample_of(many)?.figure).into())
            }
            Work::Growth(job, few) => {
                let [few, many] = [few, 10 * few].map(|count| Work::Inside(job(count)));
                Ok((self.sample_of(many)?.figure / self.sample_of(few)?.figure).into())
            }
        }
    }

    /// `seats` are the contestant's and its client's.
    fn warmed_up(
        &mut self,
        job: Job,
        seats: [Seat; 2],
        measure: impl Fn(&mut Process, Duration) -> Result<Sample>,
    ) -> Result<Sample> {
        let length = self.options.length;
        let has_jit = self.contestant == Contestant::Netty;
        let (mut process, warm_up) = match self.kept.iter().position(|(it, _)| *it == job) {
            Some(position) => (self.kept.swap_remove(position).1, Duration::ZERO),
            None if has_jit => (self.start(job, seats)?, jit_warm_up(job)),
            None => (self.start(job, seats)?, Duration::ZERO),
        };
        // In many short rounds: a compiler starts anew when it first sees the end of one.
        let warm_at = Instant::now() + warm_up / self.options.shrink as u32;
        measure(&mut process, length / 8)?;
        while Instant::now() < warm_at {
            measure(&mut process, length.min(JIT_ROUND))?;
        }
        let sample = measure(&mut process, length)?;
        if has_jit || matches!(job, Job::Timers(_)) {
            self.kept.push((job, process));
        }
        Ok(sample)
    }

    fn start(&self, job: Job, [contestant, client]: [Seat; 2]) -> Result<Process> {
        client.assign(THIS_THREAD)?;
        if job == Job::File {
            load::create_file()?;
        }
        let command = self.contestant.command(job, &self.options.programs);
        let process = Process::start(command, contestant)?;
        if let Job::RemoteTasks(_) = job {
            process.move_thread(PRODUCER, client)?;
        }
        Ok(process)
    }
}

/// A server's compiler shares a core with the server and the client, and takes some 6 s to finish.
fn jit_warm_up(job: Job) -> Duration {
    Duration::from_secs(if job == Job::Echo { 8 } else { 2 })
}

/// The client's CPU time over the server's, for `work` that returns its count of operations.
///
/// The client does the same for every server, and on the same core. So it is a measuring rod that
/// shrinks and stretches with the machine's speed, which drifts by more than the servers differ.
fn efficiency(server: &Process, work: impl FnOnce() -> Result<usize>) -> Result<Sample> {
    let client_time = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let (server_before, client_before, start) =
        (server.cpu_time()?, client_time()?, Instant::now());
    let count = work()?;
    let client = client_time()? - client_before;
    Ok(Sample {
        figure: client.div_duration_f64(server.cpu_time()? - server_before),
        rate: Some(count as f64 / start.elapsed().as_secs_f64()),
    })
}

fn sustained<D: Dialogue>(
    server: &Process,
    length: Duration,
    connections: usize,
    dialogue: impl Fn() -> D,
) -> Result<Sample> {
    let mut clients = Clients::connect(server.address()?, connections, dialogue)?;
    // Accepting, and a connection's first allocations, are not what is measured.
    clients.run(length / 16, Waiting::Sleep)?;
    efficiency(server, || Ok(clients.run(length, Waiting::Sleep)?.len()))
}

fn short_connections(server: &mut Process, length: Duration) -> Result<Sample> {
    let (address, start) = (server.address()?, Instant::now());
    efficiency(server, || {
        let mut count = 0;
        while count == 0 || (start.elapsed() < length && count < MAX_SHORT_CONNECTIONS) {
            load::close(load::open_and_echo(address, WAVE)?)?;
            count += WAVE;
        }
        Ok(count)
    })
}

/// The growth in bytes, for each connection that has echoed once and then stays idle.
fn memory(server: &Process, connections: usize) -> Result<Sample> {
    // A first wave pays for what a server needs however few its connections are.
    let _first = load::open_and_echo(server.address()?, WAVE)?;
    let (before, mut idle) = (server.memory()?, Vec::new());
    while idle.len() < connections {
        idle.extend(load::open_and_echo(server.address()?, WAVE)?);
    }
    Ok(((server.memory()? - before) / idle.len() as f64).into())
}

fn ping_pong(server: &Process, length: Duration) -> Result<Vec<Duration>> {
    let mut client = Clients::connect(server.address()?, 1, || Echo::new(64))?;
    // The first round trip includes the accept.
    client.run(Duration::ZERO, Waiting::Spin)?;
    client.run(length, Waiting::Spin)
}

/// In microseconds.
fn p99(server: &mut Process, length: Duration) -> Result<Sample> {
    let mut latencies = ping_pong(server, length)?;
    latencies.sort_unstable();
    Ok((latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e6).into())
}

fn flooded_p99(server: &mut Process, length: Duration) -> Result<Sample> {
    let tasks_before = server.ask(Duration::ZERO)?;
    let sample = p99(server, length)?;
    let has_flowed = server.ask(Duration::ZERO)? > tasks_before;
    ensure!(has_flowed, "no task of the flood ran meanwhile");
    Ok(sample)
}
