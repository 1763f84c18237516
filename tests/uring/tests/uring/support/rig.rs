//! A selector with a record of what it reported, and loopback peers for it.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Index;
use std::time::{Duration, Instant};

use loopgroup_core::{
    Batch, BufferPool, Event, Op, Role, Selector, SelectorConfig, SelectorProvider, Source, Token,
};
use loopgroup_uring::UringProvider;
use socket2::SockRef;

use super::KIB;

/// How long to wait for something that must happen.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Rig {
    pub(crate) selector: Box<dyn Selector>,
    pool: BufferPool,
    records: Vec<Record>,
    door: TcpListener,
    pub(crate) turns: usize,
}

/// What has been reported of one source.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) received: Vec<u8>,
    /// What the received buffers would cost if they were kept.
    pub(crate) capacity: usize,
    /// The count of `Received` events.
    pub(crate) reads: usize,
    pub(crate) accepted: Vec<Source>,
    pub(crate) sent: usize,
    pub(crate) detached: bool,
}

/// A stream that the selector alone owns and is reading, and its blocking peer.
pub(crate) struct Link {
    pub(crate) token: Token,
    pub(crate) peer: TcpStream,
}

impl Rig {
    pub(crate) fn open(provider: &UringProvider) -> Self {
        let config = SelectorConfig::default();
        Self {
            selector: provider.open(&config).unwrap(),
            pool: config.pool().clone(),
            records: Vec::new(),
            door: TcpListener::bind("127.0.0.1:0").unwrap(),
            turns: 0,
        }
    }

    /// Two ends that are not attached: the non-blocking one, then its peer.
    pub(crate) fn pair(&self) -> (TcpStream, TcpStream) {
        let peer = connect(self.door.local_addr().unwrap());
        let (ours, _) = self.door.accept().unwrap();
        ours.set_nonblocking(true).unwrap();
        ours.set_nodelay(true).unwrap();
        (ours, peer)
    }

    pub(crate) fn link(&mut self) -> Link {
        let (ours, peer) = self.pair();
        let token = self.read(Source::new(ours), Role::Stream);
        Link { token, peer }
    }

    pub(crate) fn links(&mut self, count: usize) -> Vec<Link> {
        (0..count).map(|_| self.link()).collect()
    }

    /// A link whose send buffer is 4 KiB. It and a peer that does not read take under 512 KiB.
    pub(crate) fn narrow_link(&mut self) -> Link {
        let (ours, peer) = self.pair();
        SockRef::from(&ours).set_send_buffer_size(4 * KIB).unwrap();
        let token = self.read(Source::new(ours), Role::Stream);
        Link { token, peer }
    }

    /// An accepting listener, and a way to connect to it.
    pub(crate) fn listen(&mut self) -> (Token, impl Fn() -> TcpStream + use<>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let token = self.read(Source::new(listener), Role::Listener);
        (token, move || connect(address))
    }

    pub(crate) fn read(&mut self, source: Source, role: Role) -> Token {
        let token = Token::new(self.records.len() as u32, 0);
        self.records.push(Record::default());
        self.submit(token, Op::Attach(source, role));
        self.submit(token, Op::Read(true));
        token
    }

    #[track_caller]
    pub(crate) fn submit(&mut self, token: Token, op: Op) {
        self.selector.submit(token, op).unwrap();
    }

    /// Sends `batch`, and then whatever a short send leaves, until the stream is detached.
    pub(crate) fn send(&mut self, token: Token, batch: Batch) {
        self.submit(token, Op::Send(batch));
    }

    pub(crate) fn poll(&mut self) {
        self.turn(Duration::ZERO);
    }

    pub(crate) fn turn(&mut self, timeout: Duration) {
        self.turns += 1;
        self.selector.select(Some(timeout)).unwrap();
        while let Some((token, event)) = self.selector.next_event() {
            self.note(token, event);
        }
    }

    /// Takes turns until `done`. Nothing but the selector's own events wakes it for that.
    #[track_caller]
    pub(crate) fn until(&mut self, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !done(self) {
            self.turn(deadline.saturating_duration_since(Instant::now()));
            assert!(Instant::now() < deadline, "waited {PATIENCE:?} in vain");
        }
    }

    /// Has every peer send `bytes`, and waits until they have arrived.
    #[track_caller]
    pub(crate) fn receive_on_all(&mut self, links: &[Link], bytes: &[u8]) {
        for link in links {
            self.records[link.token.index() as usize].received.clear();
            (&link.peer).write_all(bytes).unwrap();
        }
        self.until(|rig| links.iter().all(|link| rig[link.token].received == bytes));
    }

    pub(crate) fn take_accepted(&mut self, listener: Token) -> Vec<Source> {
        std::mem::take(&mut self.records[listener.index() as usize].accepted)
    }

    fn note(&mut self, token: Token, event: Event) {
        let record = &mut self.records[token.index() as usize];
        assert!(!record.detached, "{event:?} came after `Detached`");
        match event {
            Event::Received(received) => {
                let bytes = received.into_bytes();
                record.received.extend_from_slice(&bytes);
                record.reads += 1;
                record.capacity += bytes.capacity();
            }
            Event::Sent(sent) => {
                let (mut batch, result) = sent.into_parts();
                let count = result.unwrap();
                record.sent += count;
                batch.advance(count, &self.pool);
                if !batch.is_empty() {
                    // It is refused once the stream is detaching.
                    let _ = self.selector.submit(token, Op::Send(batch));
                }
            }
            Event::Accepted(accepted) => record.accepted.push(accepted.into_source()),
            Event::Detached => record.detached = true,
            Event::Eof => {}
            other => panic!("{token:?} reported {other:?}"),
        }
    }
}

impl Index<Token> for Rig {
    type Output = Record;

    fn index(&self, token: Token) -> &Record {
        &self.records[token.index() as usize]
    }
}

fn connect(address: SocketAddr) -> TcpStream {
    let peer = TcpStream::connect(address).unwrap();
    peer.set_read_timeout(Some(PATIENCE)).unwrap();
    peer.set_write_timeout(Some(PATIENCE)).unwrap();
    peer.set_nodelay(true).unwrap();
    // Thousands of ports in TIME_WAIT would slow the tests that follow.
    SockRef::from(&peer)
        .set_linger(Some(Duration::ZERO))
        .unwrap();
    peer
}

/// All that `peer` gets until the other end closes, which is a reset if it left input unread.
#[track_caller]
pub(crate) fn read_to_end(mut peer: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Err(error) = peer.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "no close came");
    }
    bytes
}
