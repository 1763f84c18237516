//! The system calls that move several datagrams at once, and that carry local addresses.

use std::cell::Cell;
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{IpAddr, UdpSocket};
use std::sync::OnceLock;

use loopgroup_core::Source;
use loopgroup_core::udp::{self, Transmit};
use quinn_udp::{RecvMeta, UdpSocketState};
use socket2::{Domain, Socket, Type};

/// `quinn-udp`'s knowledge of this system, or `None` if a sandbox forbids new sockets or batches.
///
/// It is learnt from a socket of its own, because `quinn-udp` sets that socket up for QUIC: no
/// fragmenting, and a timestamp on every packet. A user's socket must keep its options.
fn platform() -> Option<&'static Platform> {
    static PLATFORM: OnceLock<Platform> = OnceLock::new();
    if PLATFORM.get().is_none() {
        let open = |domain| Socket::new(domain, Type::DGRAM, None);
        let socket = open(Domain::IPV4).or_else(|_| open(Domain::IPV6)).ok()?;
        let calls = UdpSocketState::new((&socket).into()).ok()?;
        #[cfg(target_os = "linux")]
        if !allows_batches(&calls, &socket.into()) {
            return None;
        }
        let sends_trains = calls.max_gso_segments() > 1;
        let _ = PLATFORM.set(Platform {
            calls,
            sends_trains,
        });
    }
    PLATFORM.get()
}

/// Tries both calls on `unbound`, where they move nothing.
#[cfg(target_os = "linux")]
fn allows_batches(calls: &UdpSocketState, unbound: &UdpSocket) -> bool {
    let slots = &mut [IoSliceMut::new(&mut [])];
    let received = calls.recv(unbound.into(), slots, &mut [RecvMeta::default()]);
    received.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        && udp::send_many(unbound, std::iter::empty()).is_ok()
}

struct Platform {
    calls: UdpSocketState,
    sends_trains: bool,
}

/// A non-blocking UDP socket.
pub(super) struct SystemSocket {
    source: Source,
    /// Without it, each call moves one datagram, through the standard library.
    platform: Option<&'static Platform>,
    /// `None` if it is bound to every address. The system then names one for each datagram.
    bound_ip: Option<IpAddr>,
    has_asked_for_trains: Cell<bool>,
}

impl SystemSocket {
    pub(super) fn new(source: Source) -> io::Result<Self> {
        let socket = source.as_udp_socket();
        socket.set_nonblocking(true)?;
        // Windows has no address for a socket that is not bound yet.
        let local_ip = socket.local_addr().ok().map(|it| it.ip());
        let bound_ip = local_ip.filter(|it| !it.to_canonical().is_unspecified());
        if bound_ip.is_none() {
            udp::ask_for_local_ips(socket);
        }
        Ok(Self {
            source,
            platform: platform(),
            bound_ip,
            has_asked_for_trains: Cell::new(false),
        })
    }

    pub(super) fn as_std(&self) -> &UdpSocket {
        self.source.as_udp_socket()
    }

    /// Receives a train into each of the first slots, and returns how many it used.
    pub(super) fn receive(
        &self,
        slots: &mut [IoSliceMut<'_>],
        received: &mut [RecvMeta],
    ) -> io::Result<usize> {
        let socket = self.as_std();
        let count = if let Some(platform) = self.platform {
            platform.calls.recv(socket.into(), slots, received)?
        } else {
            let first = &mut received[0];
            (first.len, first.addr) = socket.recv_from(&mut slots[0])?;
            (first.stride, first.dst_ip) = (first.len, None);
            1
        };
        for train in &mut received[..count] {
            train.dst_ip = train.dst_ip.or(self.bound_ip);
        }
        Ok(count)
    }

    /// Lets the system join datagrams into trains, for every duplicate of the descriptor too.
    pub(super) fn ask_for_trains(&self) {
        if !self.has_asked_for_trains.replace(true) {
            udp::receive_trains(self.as_std(), true);
        }
    }

    /// Sends the first of `transmits` and perhaps more, and returns how many. An error is the first
    /// one's. A train fails as `Unsupported` if this system sends none.
    pub(super) fn send<'a>(
        &self,
        transmits: impl Iterator<Item = Transmit<'a>>,
    ) -> io::Result<usize> {
        let sends_trains = self.platform.is_some_and(|it| it.sends_trains);
        let mut transmits = transmits
            .take_while(|it| sends_trains || it.segment_size.is_none())
            .map(|it| Transmit {
                local_ip: it.local_ip.filter(|&ip| Some(ip) != self.bound_ip),
                ..it
            })
            .peekable();
        let first = *transmits.peek().ok_or(ErrorKind::Unsupported)?;
        let Some(platform) = self.platform else {
            return self.send_plainly(first);
        };
        match self.send_on(platform, transmits) {
            // A broadcast or multicast address takes datagrams, but none can leave from it.
            Err(error) if first.segment_size.is_none() && is_about_local_ip(&first, &error) => {
                self.send_plainly(first)
            }
            result => result,
        }
    }

    /// Sends one datagram, from the address that the system chooses.
    fn send_plainly(&self, transmit: Transmit<'_>) -> io::Result<usize> {
        let sent = self.as_std().send_to(transmit.bytes, transmit.peer);
        sent.map(|_| 1)
    }

    /// `quinn-udp` would make a call for each transmit, and clear the socket's traffic class.
    #[cfg(target_os = "linux")]
    fn send_on<'a>(
        &self,
        _: &Platform,
        transmits: impl Iterator<Item = Transmit<'a>>,
    ) -> io::Result<usize> {
        udp::send_many(self.as_std(), transmits)
    }

    #[cfg(not(target_os = "linux"))]
    fn send_on<'a>(
        &self,
        platform: &Platform,
        mut transmits: impl Iterator<Item = Transmit<'a>>,
    ) -> io::Result<usize> {
        let (socket, Some(first)) = (self.as_std(), transmits.next()) else {
            return Ok(0);
        };
        let transmit = quinn_udp::Transmit {
            destination: first.peer,
            ecn: None,
            contents: first.bytes,
            segment_size: first.segment_size.map(usize::from),
            src_ip: first.local_ip,
        };
        let sent = if first.segment_size.is_none() && first.local_ip.is_none() {
            socket.send_to(first.bytes, first.peer).map(drop)
        } else {
            platform.calls.try_send(socket.into(), &transmit)
        };
        match sent {
            // macOS and the BSDs let a connected socket name no peer, not even its own.
            #[cfg(unix)]
            Err(error)
                if error.raw_os_error() == Some(libc::EISCONN)
                    && socket.peer_addr()? == first.peer =>
            {
                socket.send(first.bytes).map(|_| 1)
            }
            sent => sent.map(|()| 1),
        }
    }
}

impl Drop for SystemSocket {
    fn drop(&mut self) {
        // Whoever holds a duplicate of the descriptor would take a train for one datagram.
        if self.has_asked_for_trains.get() {
            udp::receive_trains(self.as_std(), false);
        }
    }
}

/// Whether `error` may mean that `transmit` cannot leave from its local address.
fn is_about_local_ip(transmit: &Transmit<'_>, error: &io::Error) -> bool {
    use ErrorKind::{AddrNotAvailable, InvalidInput, NetworkUnreachable};
    let kind = error.kind();
    transmit.local_ip.is_some()
        && matches!(kind, AddrNotAvailable | InvalidInput | NetworkUnreachable)
}
