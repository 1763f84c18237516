//! The contestants that loopgroup is measured against. Each runs one loop on one thread.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Result, bail};
use bench_jobs::{ANY_LOOPBACK_PORT, Job};
use socket2::{Domain, Socket, Type};

mod bulk;
mod floor;
mod on_compio;
mod on_monoio;
mod on_tokio;

/// The size of a read, as in loopgroup's pool.
const BUFFER_SIZE: usize = 32 * 1024;
/// Entries in a submission queue: more than one turn of any benchmark fills.
const RING_ENTRIES: u32 = 4096;
/// Tasks between two looks at I/O. The default of 61 costs tokio and compio system calls.
const EVENT_INTERVAL: u32 = 1024;

fn main() -> Result<()> {
    let (form, job) = bench_jobs::assignment()?;
    match (form.as_str(), job) {
        ("tokio", Job::File) => bulk::file::on_tokio(),
        ("floor-sendfile", Job::File) => bulk::file::floor(),
        ("tokio", Job::UdpEcho) => bulk::on_tokio::echo_datagrams(),
        ("floor-offload", Job::UdpEcho) => bulk::offload::echo_datagrams(),
        ("tokio", Job::Relay(port) | Job::CopyingRelay(port)) => bulk::relay::on_tokio(port),
        ("floor-splice", Job::Relay(port)) => bulk::relay::floor(port, bulk::relay::splice),
        ("floor-copy", Job::CopyingRelay(port)) => bulk::relay::floor(port, bulk::relay::copy),
        ("tokio", _) => on_tokio::run(job),
        ("tokio-shared-buffer", Job::Echo) => on_tokio::echo_with_shared_buffer(),
        ("tokio-channel", Job::RemoteTasks(burst)) => on_tokio::tasks_by_channel(burst),
        ("monoio", _) => on_monoio::run(job),
        ("compio", _) => on_compio::run(job),
        ("compio-multishot", Job::Echo) => on_compio::multishot_echo(),
        ("floor-io_uring", Job::Echo) => floor::uring::echo(&listen()?, floor::Layout::Whole),
        ("floor-io_uring-packed", Job::Echo) => {
            floor::uring::echo(&listen()?, floor::Layout::Packed)
        }
        ("floor-epoll", Job::Echo) => floor::epoll::echo(&listen()?),
        _ => bail!("there is no peer {form:?} for the job {job}"),
    }
}

/// Accepted sockets inherit `TCP_NODELAY`, so no peer pays a system call for it.
fn listen() -> Result<TcpListener> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&ANY_LOOPBACK_PORT.parse::<SocketAddr>()?.into())?;
    socket.listen(i32::MAX)?;
    let listener = TcpListener::from(socket);
    bench_jobs::announce(listener.local_addr()?);
    Ok(listener)
}
