//! What splicing takes of the whole process.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::{iter, thread};

use loopgroup::{EventLoopGroup, Promise, Source, Stream, copy_bidirectional};
use loopgroup_faulty::{Faulty, Sabotage};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};
use socket2::Socket;
use support::{PATIENCE, TestBackend, alone, eventually, on_every_backend, value};

use super::rig::{LONG, stream_of};

on_every_backend!(
    idle_pairs_hold_no_pipe_and_stalled_ones_leave_one_for_the_rest,
    without_descriptors_for_a_pipe_the_bytes_are_copied,
    a_vanished_reader_raises_no_sigpipe,
    unix_sockets_and_tcp_can_be_joined,
);

struct Relays(EventLoopGroup, Sabotage);

/// The peers of a relay, and its result.
struct Pair {
    writer: Socket,
    reader: Socket,
    relayed: Promise<std::io::Result<(u64, u64)>>,
}

fn tcp() -> [Socket; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    [client.into(), listener.accept().unwrap().0.into()]
}

fn unix() -> [Socket; 2] {
    <[_; 2]>::from(UnixStream::pair().unwrap()).map(Socket::from)
}

fn open_pipes() -> usize {
    let entries = fs::read_dir("/proc/self/fd").unwrap();
    let targets = entries.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok());
    targets
        .filter(|it| it.to_string_lossy().starts_with("pipe:"))
        .count()
}

impl Relays {
    fn new(backend: &TestBackend) -> Self {
        let provider = Faulty::calm(backend.provider());
        let sabotage = provider.sabotage();
        let group = backend.builder().provider(provider).threads(1).build();
        Self(group.unwrap(), sabotage)
    }

    fn join(&self, [writer, front]: [Socket; 2], [reader, back]: [Socket; 2]) -> Pair {
        for socket in [&writer, &front, &back, &reader] {
            socket.set_send_buffer_size(96 << 10).unwrap();
            socket.set_recv_buffer_size(96 << 10).unwrap();
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            socket.set_write_timeout(Some(PATIENCE)).unwrap();
        }
        let adopt = |socket: Socket| {
            socket.set_nonblocking(true)?;
            Stream::adopt(Source::new(socket))
        };
        let relay = async move || copy_bidirectional(&mut adopt(front)?, &mut adopt(back)?).await;
        let relayed = self.0.next().spawn_with(relay).unwrap();
        Pair {
            writer,
            reader,
            relayed,
        }
    }

    /// Whether any of a transfer through `pair` is spliced.
    fn splices(&self, pair: &Pair) -> bool {
        let before = self.1.spliced();
        thread::scope(|scope| {
            scope.spawn(|| (&pair.writer).write_all(&stream_of(LONG)).unwrap());
            pair.expect(LONG);
        });
        self.1.spliced() > before
    }
}

impl Pair {
    fn expect(&self, len: usize) {
        let mut received = vec![0; len];
        (&self.reader).read_exact(&mut received).unwrap();
        assert!(received == stream_of(len), "bytes were changed");
    }

    /// Writes as much as the socket takes at once, behind `written` bytes.
    fn write_more(&self, written: usize) -> usize {
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        let result = self
            .writer
            .send_with_flags(&stream_of(LONG)[written..], flags);
        written + result.unwrap_or(0)
    }
}

fn idle_pairs_hold_no_pipe_and_stalled_ones_leave_one_for_the_rest(backend: &TestBackend) {
    alone(|| {
        let relays = Relays::new(backend);
        let before = open_pipes();
        let new_pair = || (relays.join(tcp(), tcp()), 0);
        let mut stalled: Vec<_> = iter::repeat_with(new_pair).take(80).collect();
        let mut most_pipes = 0;
        for _ in 0..16 {
            for (pair, written) in &mut stalled {
                *written = pair.write_more(*written);
                value(relays.0.next().submit(|| ()).unwrap());
            }
            most_pipes = most_pipes.max(open_pipes() - before);
        }
        assert!(
            (2..=2 * 32).contains(&most_pipes),
            "{most_pipes} descriptors"
        );
        assert!(relays.splices(&relays.join(tcp(), tcp())));
        for (pair, written) in &stalled {
            pair.expect(*written);
        }
        eventually("the pipes to close", || open_pipes() == before);
        assert_eq!(relays.0.metrics().bytes_queued(), 0);
    });
}

fn without_descriptors_for_a_pipe_the_bytes_are_copied(backend: &TestBackend) {
    alone(|| {
        let relays = Relays::new(backend);
        let pair = relays.join(tcp(), tcp());
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, 64, hard).unwrap();
        let files: Vec<_> = iter::from_fn(|| File::open("/dev/null").ok()).collect();
        assert!(!relays.splices(&pair));
        drop(files);
        eventually("splicing to begin", || relays.splices(&pair));
    });
}

fn a_vanished_reader_raises_no_sigpipe(backend: &TestBackend) {
    alone(|| {
        // SAFETY: It installs no handler.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }.unwrap();
        let relays = Relays::new(backend);
        // The fault injector turns some splices into copies.
        for _ in 0..4 {
            let pair = relays.join(tcp(), unix());
            assert!(relays.splices(&pair));
            // Unlike a close, this shows only when the relay next writes.
            pair.reader.shutdown(Shutdown::Read).unwrap();
            pair.write_more(0);
            let error = value(pair.relayed).unwrap_err();
            assert_eq!(error.kind(), std::io::ErrorKind::BrokenPipe);
        }
    });
}

fn unix_sockets_and_tcp_can_be_joined(backend: &TestBackend) {
    let relays = Relays::new(backend);
    for (front, back) in [(unix(), unix()), (unix(), tcp()), (tcp(), unix())] {
        let pair = relays.join(front, back);
        assert!(relays.splices(&pair));
        pair.writer.shutdown(Shutdown::Write).unwrap();
        pair.reader.shutdown(Shutdown::Write).unwrap();
        assert_eq!(value(pair.relayed).unwrap(), (LONG as u64, 0));
    }
}
