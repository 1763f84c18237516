//! The benchmarks: the work, who does it, and what loopgroup aims for.

use bench_jobs::Job;

use crate::bulk::Bulk;
use crate::contestant::Contestant::{self, Netty, Ours, Peer};
use crate::contestant::Form;
use crate::load::Burst;

const TOKIO: Contestant = Peer("tokio");
const TOKIO_SHARED_BUFFER: Contestant = Peer("tokio-shared-buffer");
const TOKIO_CHANNEL: Contestant = Peer("tokio-channel");
const MONOIO: Contestant = Peer("monoio");
const COMPIO: Contestant = Peer("compio");
const COMPIO_MULTISHOT: Contestant = Peer("compio-multishot");
const URING_FLOOR: Contestant = Peer("floor-io_uring");
const PACKED_FLOOR: Contestant = Peer("floor-io_uring-packed");
const EPOLL_FLOOR: Contestant = Peer("floor-epoll");
const URING: Contestant = Ours("io_uring", Form::Plain);
const EPOLL: Contestant = Ours("epoll", Form::Plain);
const URING_ASYNC: Contestant = Ours("io_uring", Form::Async);
const EPOLL_ASYNC: Contestant = Ours("epoll", Form::Async);
const URING_DRESSED: Contestant = Ours("io_uring", Form::Dressed);
const EPOLL_DRESSED: Contestant = Ours("epoll", Form::Dressed);
const URING_SPINNING: Contestant = Ours("io_uring", Form::Spinning);
const EPOLL_SPINNING: Contestant = Ours("epoll", Form::Spinning);
const URING_BALANCING: Contestant = Ours("io_uring", Form::Balancing);
const EPOLL_BALANCING: Contestant = Ours("epoll", Form::Balancing);
const URING_VIA_TOKIO: Contestant = Ours("io_uring", Form::ViaTokio);
const EPOLL_VIA_TOKIO: Contestant = Ours("epoll", Form::ViaTokio);

const ECHO_PEERS: [Contestant; 5] = [TOKIO, TOKIO_SHARED_BUFFER, MONOIO, COMPIO, COMPIO_MULTISHOT];

pub(crate) struct Benchmark {
    pub(crate) name: String,
    pub(crate) work: Work,
    /// The first is the one that the others are compared to.
    pub(crate) contestants: Vec<Contestant>,
    pub(crate) goals: Vec<Goal>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    Echo {
        size: usize,
        connections: usize,
    },
    Http {
        connections: usize,
    },
    /// As `Http`, with the contestant as a proxy in front of tokio's server.
    Proxy {
        connections: usize,
    },
    /// Much data, with a core for each end.
    Bulk(Bulk),
    /// Connect, echo once, close.
    Connect,
    Memory {
        connections: usize,
    },
    /// One connection, with a core for each end.
    PingPong,
    /// What a flood of tasks adds to the latency of `PingPong`.
    Flood,
    /// Connections that keep a loop busy, all placed on one loop of two.
    Lopsided {
        connections: usize,
    },
    /// A job that the contestant measures itself.
    Inside(Job),
    /// The cost of an echo with ten times this many connections, over the cost with this many.
    ConnectionGrowth(usize),
    /// The same, for the count that a job takes.
    Growth(fn(usize) -> Job, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Better {
    Higher,
    Lower,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    /// The first is at least so many times as good as the second.
    Times(Contestant, f64, Contestant),
    AtMost(Contestant, f64),
}

impl Work {
    pub(crate) fn figure(self) -> (&'static str, Better) {
        match self {
            Self::Echo { .. } | Self::Http { .. } | Self::Proxy { .. } | Self::Connect => {
                ("CPU efficiency", Better::Higher)
            }
            Self::Bulk(bulk) => (bulk.figure(), Better::Lower),
            Self::PingPong | Self::Lopsided { .. } => ("round trips a second", Better::Higher),
            Self::Memory { .. } => ("bytes for an idle connection", Better::Lower),
            Self::Flood => ("µs added to the p99 latency", Better::Lower),
            Self::Inside(Job::Lateness) => ("µs late", Better::Lower),
            Self::Inside(Job::Timers(_) | Job::Sleeps(_)) => {
                ("ns for a set and a cancel", Better::Lower)
            }
            Self::Inside(_) => ("ns for a task", Better::Lower),
            Self::ConnectionGrowth(_) | Self::Growth(..) => {
                ("growth of the cost at 10 times the count", Better::Lower)
            }
        }
    }

    pub(crate) fn useful_rounds(self) -> usize {
        match self {
            // It does not drift.
            Self::Memory { .. } => 3,
            _ => usize::MAX,
        }
    }
}

impl Benchmark {
    fn new(name: &str, work: Work, peers: &[Contestant]) -> Self {
        Self {
            name: name.to_owned(),
            work,
            contestants: [peers, &[URING, EPOLL]].concat(),
            goals: Vec::new(),
        }
    }

    /// Enters whoever the goal names.
    fn goal(mut self, ours: Contestant, times: f64, other: Contestant) -> Self {
        self.enter(&[other, ours]);
        self.goals.push(Goal::Times(ours, times, other));
        self
    }

    fn both_beat(self, other: Contestant, times: f64) -> Self {
        self.goal(URING, times, other).goal(EPOLL, times, other)
    }

    fn both_within(self, limit: f64) -> Self {
        self.each_within(&[URING, EPOLL], limit)
    }

    fn each_within(mut self, ours: &[Contestant], limit: f64) -> Self {
        self.enter(ours);
        (self.goals).extend(ours.iter().map(|&it| Goal::AtMost(it, limit)));
        self
    }

    fn enter(&mut self, contestants: &[Contestant]) {
        for contestant in contestants {
            if !self.contestants.contains(contestant) {
                self.contestants.push(*contestant);
            }
        }
    }
}

/// Large counts are divided by `shrink`.
pub(crate) fn all(shrink: usize) -> Vec<Benchmark> {
    let new = Benchmark::new;
    let loops = [TOKIO, MONOIO, COMPIO, Netty];
    let idle = Work::Memory {
        connections: 9000 / shrink,
    };
    let remote = Work::Inside(Job::RemoteTasks(100_000 / shrink));
    // Netty has no futures to spawn or to drop.
    let runtimes = [TOKIO, MONOIO, COMPIO];
    let futures = Work::Inside(Job::LocalFutures(1000));
    let sleeps = Work::Inside(Job::Sleeps(1_000_000 / shrink));
    let timers = Work::Inside(Job::Timers(1_000_000 / shrink));
    let growth = |name, work| new(name, work, &[TOKIO]).both_beat(TOKIO, 1.0);
    vec![
        echo(64, 256),
        echo(1024, 256),
        echo(16384, 64),
        echo(65536, 16),
        new("http", Work::Http { connections: 64 }, &[TOKIO]).goal(URING, 1.05, TOKIO),
        new("proxy", Work::Proxy { connections: 64 }, &[TOKIO]).both_beat(TOKIO, 1.0),
        tokio_socket(1),
        tokio_socket(64),
        bulk("bulk/file", Bulk::File),
        bulk("bulk/relay", Bulk::Relay),
        bulk("bulk/relay-handlers", Bulk::CopyingRelay).both_beat(TOKIO, 1.0),
        bulk("bulk/datagrams", Bulk::Datagrams(Burst::OneByOne)),
        bulk("bulk/trains", Bulk::Datagrams(Burst::Train)),
        new("connect", Work::Connect, &loops).both_beat(TOKIO, 1.0),
        // Without Netty: the size of a collected heap says little of what is in it.
        new("memory", idle, &ECHO_PEERS)
            .both_within(400.0)
            .each_within(
                &[URING_ASYNC, EPOLL_ASYNC, URING_DRESSED, EPOLL_DRESSED],
                800.0,
            ),
        // Without monoio, which is built to be woken by its own thread alone.
        new(
            "tasks/remote",
            remote,
            &[TOKIO_CHANNEL, TOKIO, COMPIO, Netty],
        )
        .both_beat(TOKIO_CHANNEL, 4.0)
        .both_beat(Netty, 1.0),
        new("tasks/local", Work::Inside(Job::LocalTasks(1000)), &loops).both_beat(MONOIO, 2.0),
        new("tasks/futures", futures, &runtimes).both_beat(MONOIO, 1.0),
        new("timers/sleeps", sleeps, &runtimes).both_beat(TOKIO, 1.5),
        new("timers/churn", timers, &loops).both_beat(TOKIO, 1.5),
        new("timers/lateness", Work::Inside(Job::Lateness), &loops).both_beat(COMPIO, 1.0 / 1.5),
        new("spin", Work::PingPong, &[TOKIO])
            .goal(URING_SPINNING, 1.5, URING)
            .goal(EPOLL_SPINNING, 1.5, EPOLL),
        new("flood", Work::Flood, &[TOKIO]).both_within(2000.0),
        new("balancer", Work::Lopsided { connections: 16 }, &[])
            .goal(URING_BALANCING, 1.5, URING)
            .goal(EPOLL_BALANCING, 1.5, EPOLL),
        growth("growth/connections", Work::ConnectionGrowth(256 / shrink)),
        growth("growth/timers", Work::Growth(Job::Timers, 100_000 / shrink)),
        growth(
            "growth/tasks",
            Work::Growth(Job::LocalTasks, 10_000 / shrink),
        ),
    ]
}

/// It has no goal: it shows what a call costs when it has to cross to tokio's thread and back.
fn tokio_socket(connections: usize) -> Benchmark {
    let name = format!("tokio-socket/{connections}");
    let others = [TOKIO, URING_VIA_TOKIO, EPOLL_VIA_TOKIO];
    Benchmark::new(&name, Work::Proxy { connections }, &others)
}

fn bulk(name: &str, bulk: Bulk) -> Benchmark {
    Benchmark::new(name, Work::Bulk(bulk), &[TOKIO, bulk.floor()]).both_beat(bulk.floor(), 0.85)
}

fn echo(size: usize, connections: usize) -> Benchmark {
    let name = format!("echo/{size}x{connections}");
    let floors = [URING_FLOOR, PACKED_FLOOR, EPOLL_FLOOR];
    let peers = [&ECHO_PEERS[..], &[Netty], &floors].concat();
    let benchmark = Benchmark::new(&name, Work::Echo { size, connections }, &peers);
    let benchmark = (ECHO_PEERS.into_iter()).fold(benchmark, |it, peer| it.goal(URING, 1.0, peer));
    (floors.into_iter())
        .fold(benchmark, |it, floor| it.goal(URING_ASYNC, 0.94, floor))
        .goal(URING, 0.97, URING_FLOOR)
        .goal(URING, 0.97, PACKED_FLOOR)
        .goal(EPOLL, 1.0, TOKIO)
        .goal(EPOLL, 0.97, EPOLL_FLOOR)
        .goal(URING_ASYNC, 0.97, URING)
        .goal(EPOLL_ASYNC, 0.97, EPOLL)
        .goal(URING_DRESSED, 0.97, URING)
        .goal(EPOLL_DRESSED, 0.97, EPOLL)
}
