//! Loopback sockets. Our end is a non-blocking `Source`; the peer's end blocks, with a timeout.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use loopgroup_core::Source;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use super::{GLANCE, Skip, Subject, pattern};

pub(crate) const ANY_PORT: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// The far end of a connection.
pub(crate) struct Peer(Socket);

impl Subject {
    /// Both ends of a new TCP connection.
    pub(crate) fn connection(&self) -> (Source, Peer) {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let peer = self.connect(listener.local_addr().unwrap());
        let ours = listener.accept().unwrap().0;
        ours.set_nodelay(true).unwrap();
        (source(ours), peer)
    }

    /// Both ends of a new Unix stream connection.
    #[cfg(unix)]
    pub(crate) fn unix_connection(&self) -> (Source, Peer) {
        let (ours, peer) = Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap();
        (source(ours), self.peer(peer))
    }

    pub(crate) fn connect(&self, address: SocketAddr) -> Peer {
        let stream = TcpStream::connect(address).expect("cannot connect");
        stream.set_nodelay(true).unwrap();
        self.peer(stream)
    }

    pub(crate) fn peer(&self, socket: impl Into<Socket>) -> Peer {
        let socket = socket.into();
        socket.set_read_timeout(Some(self.patience)).unwrap();
        socket.set_write_timeout(Some(self.patience)).unwrap();
        Peer(socket)
    }
}

impl Peer {
    pub(crate) fn socket(&self) -> &Socket {
        &self.0
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }

    pub(crate) fn try_clone(&self) -> Self {
        Self(self.0.try_clone().unwrap())
    }

    #[track_caller]
    pub(crate) fn write(&self, bytes: &[u8]) {
        (&self.0)
            .write_all(bytes)
            .expect("the peer could not write");
    }

    #[track_caller]
    pub(crate) fn read(&self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        (&self.0)
            .read_exact(&mut bytes)
            .expect("the peer did not get its bytes");
        bytes
    }

    #[track_caller]
    pub(crate) fn read_to_end(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        (&self.0)
            .read_to_end(&mut bytes)
            .expect("the peer saw no clean end of input");
        bytes
    }

    /// Waits until our end is closed, in order or by a reset, and returns what came first.
    #[track_caller]
    pub(crate) fn read_until_closed(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = (&self.0).read_to_end(&mut bytes) {
            assert!(
                !is_timeout(&error),
                "the socket was never closed: something still holds it"
            );
        }
        bytes
    }

    /// Whether our end of a Unix connection is closed already. It does not wait.
    #[cfg(unix)]
    pub(crate) fn sees_a_close(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        !(&self.0)
            .read_to_end(&mut Vec::new())
            .is_err_and(|error| is_timeout(&error))
    }

    /// Reads until our end resets the connection, and returns what came first.
    #[track_caller]
    pub(crate) fn read_until_reset(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let error = (&self.0).read_to_end(&mut bytes).err();
        assert!(
            error.as_ref().is_some_and(is_reset),
            "a stream that was cut must end in a reset, but its error is {error:?}"
        );
        bytes
    }

    /// Checks that our end echoes.
    #[track_caller]
    pub(crate) fn ping(&self) {
        self.write(b"ping");
        assert_eq!(self.read(4), b"ping");
    }

    /// Sends a FIN.
    pub(crate) fn finish(&self) {
        self.0.shutdown(Shutdown::Write).unwrap();
    }

    pub(crate) fn reset(self) {
        self.0.set_linger(Some(Duration::ZERO)).unwrap();
    }

    /// Sends `bytes`, and resets once they have arrived. Even on the loopback a reset can overtake
    /// them, if this thread moves to another CPU in between.
    #[cfg(target_os = "linux")]
    pub(crate) fn write_and_reset(self, subject: &Subject, bytes: &[u8]) {
        self.write(bytes);
        let socket = Source::new(self.0.try_clone().unwrap());
        let has_arrived = || socket.unacknowledged().is_none_or(|count| count == 0);
        (subject.deadline()).poll("the peer's bytes to be acknowledged", has_arrived);
        self.reset();
    }

    /// Plays the peer's part on another thread.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        part: impl FnOnce(Peer) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let peer = self.try_clone();
        thread::spawn(|| part(peer))
    }

    /// Sends `count` bytes of the pattern and a FIN, on another thread.
    pub(crate) fn stream(&self, count: usize) -> JoinHandle<()> {
        self.spawn(move |peer| {
            peer.write(&pattern(0..count));
            peer.finish();
        })
    }
}

pub(crate) fn is_timeout(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut
    )
}

pub(crate) fn is_reset(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::ConnectionReset | io::ErrorKind::ConnectionAborted
    )
}

/// The count of a non-blocking call, which is 0 if it would block.
#[track_caller]
pub(crate) fn count_or_zero(result: io::Result<usize>) -> usize {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
        result => result.unwrap(),
    }
}

pub(crate) fn source(socket: impl Into<Socket>) -> Source {
    let socket = socket.into();
    socket.set_nonblocking(true).unwrap();
    Source::new(socket)
}

pub(crate) fn listener() -> (Source, SocketAddr) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let address = listener.local_addr().unwrap();
    (source(listener), address)
}

/// Whether nothing listens at `address`.
#[cfg(unix)]
pub(crate) fn is_free(address: SocketAddr) -> bool {
    TcpListener::bind(address).is_ok()
}

/// A socket whose connect has been started, or the error if it failed at once.
pub(crate) fn connecting(address: SocketAddr) -> io::Result<Source> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Err(error),
        _ => Ok(Source::new(socket)),
    }
}

/// A port that refuses connections, and that nobody else can take while this lives: it belongs to
/// the client's end of a connection.
pub(crate) struct ClosedPort {
    pub(crate) address: SocketAddr,
    _holders: (Socket, TcpListener),
}

impl ClosedPort {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let client = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        client.bind(&ANY_PORT.into()).unwrap();
        client
            .connect(&SockAddr::from(listener.local_addr().unwrap()))
            .unwrap();
        Self {
            address: client.local_addr().unwrap().as_socket().unwrap(),
            _holders: (client, listener),
        }
    }
}

/// A port that never answers a connect, because its listener's backlog is full.
pub(crate) struct SilentPort {
    pub(crate) address: SocketAddr,
    _holders: Vec<Socket>,
}

impl SilentPort {
    pub(crate) fn new() -> Self {
        let listener = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        listener.bind(&ANY_PORT.into()).unwrap();
        listener.listen(1).unwrap();
        let address = listener.local_addr().unwrap().as_socket().unwrap();
        let mut holders = vec![listener];
        // On a busy machine, one connect may time out though there was room.
        let mut unanswered = 0;
        while unanswered < 2 {
            match TcpStream::connect_timeout(&address, GLANCE) {
                Ok(client) if holders.len() < 16 => holders.push(client.into()),
                Err(error) if is_timeout(&error) => unanswered += 1,
                _ => Skip::because("this system answers a connect to a full backlog"),
            }
        }
        Self {
            address,
            _holders: holders,
        }
    }
}

/// Makes sends on `source` block early, and come out short.
pub(crate) fn shrink_send_buffer(source: &Source, size: usize) {
    SockRef::from(source).set_send_buffer_size(size).unwrap();
}
