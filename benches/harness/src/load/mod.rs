//! The load generator. It shares no code with any contestant, and checks every reply.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

mod clients;
mod datagrams;
mod dialogue;
mod downloads;
mod relayed;
#[cfg(test)]
mod tests;

pub(crate) use clients::{Clients, Waiting};
pub(crate) use datagrams::{Burst, echo_datagrams};
pub(crate) use dialogue::{Dialogue, Echo, Hello};
pub(crate) use downloads::{create_file, download};
pub(crate) use relayed::{download_through, upstream_port};

/// How long a server may leave every client without a reply.
const PATIENCE: Duration = Duration::from_secs(10);
/// The message of a connection that is used once.
const SHORT_MESSAGE: usize = 64;

/// Opens `count` connections, and echoes one short message on each.
pub(crate) fn open_and_echo(server: SocketAddr, count: usize) -> Result<Vec<TcpStream>> {
    let mut connections = Vec::new();
    for _ in 0..count {
        let (mut stream, echo) = (connect(server)?, Echo::new(SHORT_MESSAGE));
        stream.write_all(echo.request())?;
        connections.push((stream, echo));
    }
    let mut reply = [0; SHORT_MESSAGE];
    for (stream, echo) in &mut connections {
        stream.read_exact(&mut reply).context("no whole reply")?;
        echo.hear(&reply)?;
    }
    Ok(connections.into_iter().map(|(stream, _)| stream).collect())
}

/// Ends each connection, and waits until the server has done so too.
pub(crate) fn close(streams: Vec<TcpStream>) -> Result<()> {
    for stream in &streams {
        stream.shutdown(Shutdown::Write)?;
    }
    for mut stream in streams {
        let surplus = stream.read(&mut [0]).context("the server did not close")?;
        ensure!(surplus == 0, "the server sent more than it was sent");
    }
    Ok(())
}

fn connect(server: SocketAddr) -> Result<TcpStream> {
    ensure!(server.ip().is_loopback(), "{server} is not on loopback");
    let stream = TcpStream::connect(server).context("cannot connect")?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}
