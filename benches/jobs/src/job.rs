//! The jobs, and their names on a command line.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};

/// What a contestant's process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// Serves an echo.
    Echo,
    /// Serves an echo, on a loop that also runs [`flood`](crate::flood).
    FloodedEcho,
    /// Serves an echo that computes for each message, on two loops, of which one gets every connection.
    LopsidedEcho,
    /// Serves the files of [`file::directory`](crate::file::directory).
    File,
    /// Serves [`GREETING`](crate::GREETING) through axum.
    Http,
    /// Serves [`proxy::router`](crate::proxy::router), for an upstream on this port.
    Proxy(u16),
    /// Joins each client to an upstream on this port.
    Relay(u16),
    /// The same, with code that sees the bytes.
    CopyingRelay(u16),
    /// Sends each datagram back to its sender.
    UdpEcho,
    /// Runs [`tasks::remote`](crate::tasks::remote) with bursts of this size.
    RemoteTasks(usize),
    /// Runs [`tasks::local`](crate::tasks::local) with bursts of this size.
    LocalTasks(usize),
    /// Runs [`tasks::futures`](crate::tasks::futures) with bursts of this size.
    LocalFutures(usize),
    /// Runs [`timers::set_and_drop`](crate::timers::set_and_drop) with this many at a time.
    Sleeps(usize),
    /// Runs [`timers::churn`](crate::timers::churn) with this many pending.
    Timers(usize),
    /// Runs [`timers::lateness`](crate::timers::lateness).
    Lateness,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Echo => f.write_str("echo"),
            Self::FloodedEcho => f.write_str("flooded-echo"),
            Self::LopsidedEcho => f.write_str("lopsided-echo"),
            Self::File => f.write_str("file"),
            Self::Http => f.write_str("http"),
            Self::Proxy(port) => write!(f, "proxy={port}"),
            Self::Relay(port) => write!(f, "relay={port}"),
            Self::CopyingRelay(port) => write!(f, "copying-relay={port}"),
            Self::UdpEcho => f.write_str("udp-echo"),
            Self::RemoteTasks(burst) => write!(f, "remote-tasks={burst}"),
            Self::LocalTasks(burst) => write!(f, "local-tasks={burst}"),
            Self::LocalFutures(burst) => write!(f, "local-futures={burst}"),
            Self::Sleeps(count) => write!(f, "sleeps={count}"),
            Self::Timers(pending) => write!(f, "timers={pending}"),
            Self::Lateness => f.write_str("lateness"),
        }
    }
}

impl FromStr for Job {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, count) = text.split_once('=').unwrap_or((text, ""));
        Ok(match (name, count.parse()) {
            ("echo", _) => Self::Echo,
            ("flooded-echo", _) => Self::FloodedEcho,
            ("lopsided-echo", _) => Self::LopsidedEcho,
            ("file", _) => Self::File,
            ("http", _) => Self::Http,
            ("proxy", _) => Self::Proxy(count.parse()?),
            ("relay", _) => Self::Relay(count.parse()?),
            ("copying-relay", _) => Self::CopyingRelay(count.parse()?),
            ("udp-echo", _) => Self::UdpEcho,
            ("remote-tasks", Ok(burst @ 1..)) => Self::RemoteTasks(burst),
            ("local-tasks", Ok(burst @ 1..)) => Self::LocalTasks(burst),
            ("local-futures", Ok(burst @ 1..)) => Self::LocalFutures(burst),
            ("sleeps", Ok(count @ 1..)) => Self::Sleeps(count),
            ("timers", Ok(pending @ 1..)) => Self::Timers(pending),
            ("lateness", _) => Self::Lateness,
            _ => bail!("there is no job {text:?}"),
        })
    }
}
