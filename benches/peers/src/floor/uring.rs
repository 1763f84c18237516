//! io_uring with all that helps: multishot accept and receive, a small ring of buffers that are sent
//! from where they were filled, registered descriptors, and one system call for a turn.

use std::collections::VecDeque;
use std::io;
use std::net::TcpListener;
use std::os::fd::AsRawFd;

use anyhow::Result;
use io_uring::types::{Fd, Fixed};
use io_uring::{IoUring, SubmissionQueue, Submitter, cqueue, opcode, squeue};

use super::buffers::{self, Buffers, Layout, Piece};
use crate::RING_ENTRIES;

const MAX_CONNECTIONS: u32 = 10_000;

// The low byte of a request's `user_data`. The rest is the connection's index.
const ACCEPT: u8 = 0;
const RECEIVE: u8 = 1;
const SEND: u8 = 2;
const CLOSE: u8 = 3;

#[derive(Clone, Default)]
struct Connection {
    /// The first is being sent.
    unsent: VecDeque<Piece>,
    has_ended: bool,
}

struct Server<'ring> {
    kernel: Submitter<'ring>,
    requests: SubmissionQueue<'ring>,
    listener: Fd,
    buffers: Buffers,
    connections: Vec<Connection>,
    /// Connections whose receive ended for want of a buffer.
    starved: VecDeque<u32>,
}

pub(crate) fn echo(listener: &TcpListener, layout: Layout) -> Result<()> {
    let mut ring: IoUring = IoUring::builder()
        .setup_single_issuer()
        .setup_defer_taskrun()
        .setup_submit_all()
        .build(RING_ENTRIES)?;
    let (mut kernel, requests, mut completions) = ring.split();
    kernel.register_ring_fd()?;
    kernel.register_files_sparse(MAX_CONNECTIONS)?;
    let mut server = Server {
        buffers: Buffers::register(&kernel, layout)?,
        kernel,
        requests,
        listener: Fd(listener.as_raw_fd()),
        connections: vec![Connection::default(); MAX_CONNECTIONS as usize],
        starved: VecDeque::new(),
    };
    server.accept()?;
    loop {
        server.resume_starved()?;
        completions.sync();
        server.enter(1)?;
        completions.sync();
        for completion in &mut completions {
            server.complete(&completion)?;
        }
    }
}

impl Server<'_> {
    fn complete(&mut self, completion: &cqueue::Entry) -> io::Result<()> {
        let index = (completion.user_data() >> 8) as u32;
        let (result, flags) = (completion.result(), completion.flags());
        match completion.user_data() as u8 {
            ACCEPT => self.on_accepted(result, flags),
            RECEIVE => self.on_received(index, result, flags),
            SEND => self.on_sent(index),
            _ => Ok(()),
        }
    }

    fn on_accepted(&mut self, result: i32, flags: u32) -> io::Result<()> {
        let index = u32::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))?;
        self.connections[index as usize].has_ended = false;
        if !cqueue::more(flags) {
            self.accept()?;
        }
        self.receive(index)
    }

    fn on_received(&mut self, index: u32, result: i32, flags: u32) -> io::Result<()> {
        if result == -libc::ENOBUFS {
            self.starved.push_back(index);
            return Ok(());
        }
        let connection = &mut self.connections[index as usize];
        let was_idle = connection.unsent.is_empty();
        connection.has_ended = result <= 0;
        connection
            .unsent
            .extend(self.buffers.take(result.max(0) as u32, flags));
        if was_idle {
            self.send_or_close(index)?;
        }
        if result > 0 && !cqueue::more(flags) {
            self.receive(index)?;
        }
        Ok(())
    }

    /// With `MSG_WAITALL`, a send falls short only on an error, which ends the receive as well.
    fn on_sent(&mut self, index: u32) -> io::Result<()> {
        if let Some(piece) = self.connections[index as usize].unsent.pop_front() {
            self.buffers.give_back(piece);
        }
        self.send_or_close(index)
    }

    fn resume_starved(&mut self) -> io::Result<()> {
        for _ in 0..self.buffers.reads_on_offer() {
            let Some(index) = self.starved.pop_front() else {
                break;
            };
            self.receive(index)?;
        }
        Ok(())
    }

    fn accept(&mut self) -> io::Result<()> {
        let accept = opcode::AcceptMulti::new(self.listener).allocate_file_index(true);
        self.push(ACCEPT, 0, accept.build())
    }

    fn receive(&mut self, index: u32) -> io::Result<()> {
        let receive = opcode::RecvMulti::new(Fixed(index), buffers::GROUP);
        self.push(RECEIVE, index, receive.build())
    }

    fn send_or_close(&mut self, index: u32) -> io::Result<()> {
        let connection = &self.connections[index as usize];
        if let Some(piece) = connection.unsent.front() {
            let send = opcode::Send::new(Fixed(index), piece.start, piece.length);
            let send = send.flags(libc::MSG_NOSIGNAL | libc::MSG_WAITALL);
            self.push(SEND, index, send.build())
        } else if connection.has_ended {
            self.push(CLOSE, index, opcode::Close::new(Fixed(index)).build())
        } else {
            Ok(())
        }
    }

    fn push(&mut self, kind: u8, index: u32, request: squeue::Entry) -> io::Result<()> {
        let request = request.user_data(u64::from(index) << 8 | u64::from(kind));
        // SAFETY: The only memory that a request names is in `buffers`, which is never freed.
        while unsafe { self.requests.push(&request) }.is_err() {
            self.enter(0)?;
        }
        Ok(())
    }

    fn enter(&mut self, awaited: usize) -> io::Result<()> {
        self.requests.sync();
        let outcome = self.kernel.submit_and_wait(awaited);
        self.requests.sync();
        match outcome {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }
}
