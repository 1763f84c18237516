//! Clients that send bursts of datagrams, and check the echo of each.

use std::io::{IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bench_jobs::ANY_LOOPBACK_PORT;
use nix::sys::socket::{MsgFlags, MultiHeaders, recvmmsg, sendmmsg, setsockopt, sockopt};

use super::PATIENCE;

const CLIENTS: usize = 4;
/// All the bursts in flight fit into a default receive buffer, so no datagram may be lost.
const BURST: usize = 16;
/// QUIC's usual size.
const SIZE: usize = 1200;

/// How a burst is handed to the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Burst {
    OneByOne,
    /// As one packet, which only a receiver without GRO has split up.
    Train,
}

/// Keeps a burst of each client in flight for `length`. Returns the count of echoed datagrams.
pub(crate) fn echo_datagrams(server: SocketAddr, burst: Burst, length: Duration) -> Result<usize> {
    ensure!(server.ip().is_loopback(), "{server} is not on loopback");
    let clients = (0..CLIENTS).map(|_| Client::connect(server, burst));
    let mut clients = clients.collect::<Result<Vec<_>>>()?;
    let (end, mut count) = (Instant::now() + length, 0);
    clients.iter_mut().try_for_each(Client::send)?;
    loop {
        let is_last_round = Instant::now() >= end;
        for client in &mut clients {
            client.expect_echoes()?;
            count += BURST;
            if !is_last_round {
                client.send()?;
            }
        }
        if is_last_round {
            return Ok(count);
        }
    }
}

struct Client {
    socket: UdpSocket,
    burst: Burst,
    /// The datagrams of the burst in flight.
    sent: Vec<u8>,
    /// With a byte to spare for each datagram, so that a longer echo shows.
    echoes: Vec<u8>,
    headers: MultiHeaders<()>,
}

impl Client {
    fn connect(server: SocketAddr, burst: Burst) -> Result<Self> {
        let socket = UdpSocket::bind(ANY_LOOPBACK_PORT)?;
        socket.connect(server)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        if burst == Burst::Train {
            setsockopt(&socket, sockopt::UdpGsoSegment, &(SIZE as i32))?;
        }
        let mut sent = vec![0; BURST * SIZE];
        fastrand::fill(&mut sent);
        Ok(Self {
            socket,
            burst,
            sent,
            echoes: vec![0; BURST * (SIZE + 1)],
            headers: MultiHeaders::preallocate(BURST, None),
        })
    }

    fn send(&mut self) -> Result<()> {
        // No datagram is like an earlier one.
        (self.sent.chunks_mut(SIZE)).for_each(|datagram| fastrand::fill(&mut datagram[..8]));
        if self.burst == Burst::Train {
            self.socket.send(&self.sent)?;
            return Ok(());
        }
        let datagrams = Vec::from_iter(self.sent.chunks(SIZE).map(|it| [IoSlice::new(it)]));
        let (fd, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
        // A datagram that is not sent is missed among the echoes.
        sendmmsg(fd, &mut self.headers, &datagrams, [None; BURST], [], flags)?;
        Ok(())
    }

    fn expect_echoes(&mut self) -> Result<()> {
        let mut lengths = Vec::with_capacity(BURST);
        while lengths.len() < BURST {
            let rooms = self.echoes.chunks_mut(SIZE + 1).skip(lengths.len());
            let mut rooms = Vec::from_iter(rooms.map(|it| [IoSliceMut::new(it)]));
            let (fd, flags) = (self.socket.as_raw_fd(), MsgFlags::MSG_WAITFORONE);
            let received = recvmmsg(fd, &mut self.headers, &mut rooms, flags, None);
            lengths.extend(received.context("a datagram was lost")?.map(|it| it.bytes));
        }
        let echoes = self.echoes.chunks(SIZE + 1).zip(lengths);
        let echoes = echoes.map(|(room, length)| &room[..length]);
        ensure!(echoes.eq(self.sent.chunks(SIZE)), "an echo is wrong");
        Ok(())
    }
}
