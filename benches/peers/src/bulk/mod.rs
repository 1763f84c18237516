//! The peers of the `bulk/*` benchmarks: tokio as its users write it, and floors that block.

use std::net::UdpSocket;

use anyhow::Result;
use bench_jobs::ANY_LOOPBACK_PORT;

pub(crate) mod file;
pub(crate) mod offload;
pub(crate) mod on_tokio;
pub(crate) mod relay;

/// Any datagram, or train of them, fits.
const DATAGRAM_ROOM: usize = 64 * 1024;

fn bind_udp() -> Result<UdpSocket> {
    let socket = UdpSocket::bind(ANY_LOOPBACK_PORT)?;
    bench_jobs::announce(socket.local_addr()?);
    Ok(socket)
}
