//! Work that a server can do several times more cheaply by batching, or by not copying.
//!
//! The figure is the server's CPU time for each unit of work. Its clients have another core.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use bench_jobs::Job;

use crate::contestant::Contestant;
use crate::load::{self, Burst};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Bulk {
    File,
    Datagrams(Burst),
    Relay,
    /// A relay that sees the bytes, and so has to copy them.
    CopyingRelay,
}

impl Bulk {
    pub(crate) fn job(self) -> Job {
        match self {
            Self::File => Job::File,
            Self::Datagrams(_) => Job::UdpEcho,
            Self::Relay => Job::Relay(load::upstream_port()),
            Self::CopyingRelay => Job::CopyingRelay(load::upstream_port()),
        }
    }

    /// The server with no runtime that does the job in the kernel's cheapest way.
    pub(crate) fn floor(self) -> Contestant {
        match self {
            Self::File => Contestant::Peer("floor-sendfile"),
            Self::Datagrams(_) => Contestant::Peer("floor-offload"),
            Self::Relay => Contestant::Peer("floor-splice"),
            Self::CopyingRelay => Contestant::Peer("floor-copy"),
        }
    }

    pub(crate) fn figure(self) -> &'static str {
        match self {
            Self::File => "ns of CPU for a MiB of a file",
            Self::Datagrams(_) => "ns of CPU for a datagram",
            Self::Relay | Self::CopyingRelay => "ns of CPU for a KiB",
        }
    }

    /// Keeps `server` busy for `length`, checks its answers, and returns the units of work done.
    pub(crate) fn load(self, server: SocketAddr, length: Duration) -> Result<usize> {
        match self {
            Self::File => load::download(server, length),
            Self::Datagrams(burst) => load::echo_datagrams(server, burst, length),
            Self::Relay | Self::CopyingRelay => Ok(load::download_through(server, length)? >> 10),
        }
    }
}
