//! Who competes, and how each is started.

use std::path::PathBuf;
use std::process::Command;

use bench_jobs::{ANY_LOOPBACK_PORT, Job};

use crate::machine::Machine;

/// Netty's own advice for speed, and a collector that suits one core.
const JAVA_OPTIONS: &[&str] = &[
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "-Dio.netty.buffer.checkAccessible=false",
    "-Dio.netty.buffer.checkBounds=false",
    "-Dio.netty.leakDetection.level=disabled",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "-XX:+AlwaysPreTouch",
    "-XX:+UseSerialGC",
];

/// What xtask has built.
pub(crate) struct Programs {
    /// The directory of `bench-ours` and `examples`.
    pub(crate) ours: PathBuf,
    pub(crate) peers: PathBuf,
    pub(crate) netty_class_path: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contestant {
    /// A form that `bench-peers` knows.
    Peer(&'static str),
    Netty,
    /// loopgroup, on the backend of this name.
    Ours(&'static str, Form),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Closures and handlers, with default settings.
    Plain,
    /// Futures.
    Async,
    /// A handler with a cap on connections, an `Idle` stage, and its channel in a group.
    Dressed,
    /// The strategy `spin_then_block`.
    Spinning,
    /// The balancer.
    Balancing,
    /// Upstream calls go through sockets that a thread of tokio's drives.
    ViaTokio,
}

impl Contestant {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Peer(form) => form.to_owned(),
            Self::Netty => "Netty".to_owned(),
            Self::Ours(backend, Form::Plain) => format!("loopgroup-{backend}"),
            Self::Ours(backend, form) => format!("loopgroup-{}-{backend}", form.name()),
        }
    }

    /// Why it cannot run here.
    pub(crate) fn obstacle(self, programs: &Programs, machine: &Machine) -> Option<&'static str> {
        let name = self.name();
        let needs_io_uring = ["io_uring", "monoio", "compio"].map(|it| name.contains(it));
        if self == Self::Netty && programs.netty_class_path.is_none() {
            Some("it needs a JDK, 17 or later, and Debian's libnetty-java")
        } else if needs_io_uring.contains(&true) && !machine.has_io_uring {
            Some("io_uring is denied here, or the kernel is older than 6.1")
        } else if name.ends_with("packed") && !machine.has_packed_buffers {
            Some("the kernel is older than 6.12")
        } else {
            None
        }
    }

    pub(crate) fn command(self, job: Job, programs: &Programs) -> Command {
        let with_job = |mut command: Command, form: &str| {
            command.arg(form).arg(job.to_string());
            command
        };
        match self {
            Self::Peer(form) => with_job(Command::new(&programs.peers), form),
            Self::Netty => {
                let mut java = Command::new("java");
                // A server's young generation should fit the cache; a million timers need room.
                let young = if job == Job::Echo { "16m" } else { "256m" };
                java.args(JAVA_OPTIONS).arg(format!("-Xmn{young}"));
                java.arg("-cp").args(&programs.netty_class_path).arg("Peer");
                with_job(java, "netty")
            }
            Self::Ours(backend, form) => {
                let mut command = match example(job, form) {
                    Some(name) => {
                        let mut example = Command::new(programs.ours.join("examples").join(name));
                        example.arg(ANY_LOOPBACK_PORT);
                        example.args((job == Job::File).then(bench_jobs::file::directory));
                        if let Job::Relay(port) | Job::CopyingRelay(port) = job {
                            example.arg(format!("127.0.0.1:{port}"));
                        }
                        example
                    }
                    None => with_job(Command::new(programs.ours.join("bench-ours")), form.name()),
                };
                command.envs([("LOOPGROUP_BACKEND", backend), ("LOOPGROUP_THREADS", "1")]);
                command
            }
        }
    }
}

impl Form {
    fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Async => "async",
            Self::Dressed => "dressed",
            Self::Spinning => "spinning",
            Self::Balancing => "balancing",
            Self::ViaTokio => "via-tokio",
        }
    }
}

/// Where an example does the job, the example is what is measured.
fn example(job: Job, form: Form) -> Option<&'static str> {
    match (job, form) {
        (Job::Echo, Form::Plain) => Some("echo"),
        (Job::Echo, Form::Async) => Some("echo_async"),
        (Job::Echo, Form::Dressed) => Some("echo_dressed"),
        (Job::File, _) => Some("file_server"),
        (Job::Http, _) => Some("http"),
        (Job::Relay(_), _) => Some("proxy"),
        (Job::CopyingRelay(_), _) => Some("proxy_handlers"),
        (Job::UdpEcho, _) => Some("udp_echo"),
        _ => None,
    }
}
