use std::io;
use std::net::{self, SocketAddr};

use socket2::{Domain, Socket, Type};

use crate::address::Address;
use crate::error::context;
use crate::transport::listening::{first_that_binds, share_port};

/// Holds the largest datagram and the system's bookkeeping. The default buffers of macOS and the
/// BSDs can be smaller, and a datagram that exceeds one is refused or dropped.
const SMALLEST_DEFAULT_BUFFER: usize = 128 * 1024;

/// Binds a UDP socket on any thread, for [`UdpSocket::adopt`](crate::UdpSocket::adopt) to take
/// over on a loop.
///
/// Broadcast, multicast and the time to live can change at any time, and are set on the socket.
///
/// ```
/// use loopgroup::{EventLoopGroup, UdpOptions, UdpSocket};
///
/// let group = EventLoopGroup::new(1)?;
/// let bound = UdpOptions::new().receive_buffer_size(1 << 20).bind("127.0.0.1:0")?;
/// let first = group.next().spawn_with(async || UdpSocket::adopt(bound)?.recv().await)?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct UdpOptions {
    reuse_address: bool,
    reuse_port: bool,
    only_v6: Option<bool>,
    send_buffer: Option<usize>,
    receive_buffer: Option<usize>,
}

impl UdpOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets other sockets bind the same address, as members of a multicast group do. Off by default.
    #[doc(alias = "SO_REUSEADDR")]
    pub fn reuse_address(mut self, reuse_address: bool) -> Self {
        self.reuse_address = reuse_address;
        self
    }

    /// Has the system spread peers over the sockets that share the port, such as one for each loop.
    /// It works on Linux and FreeBSD, and is off by default.
    #[doc(alias = "SO_REUSEPORT")]
    pub fn reuse_port(mut self, reuse_port: bool) -> Self {
        self.reuse_port = reuse_port;
        self
    }

    /// Whether an IPv6 socket ignores IPv4 peers. The default is the system's.
    #[doc(alias = "IPV6_V6ONLY")]
    pub fn only_v6(mut self, only_v6: bool) -> Self {
        self.only_v6 = Some(only_v6);
        self
    }

    /// Sets `SO_SNDBUF`. The default is the system's, raised if need be to fit any datagram.
    #[doc(alias = "SO_SNDBUF")]
    pub fn send_buffer_size(mut self, bytes: usize) -> Self {
        self.send_buffer = Some(bytes.min(i32::MAX as usize));
        self
    }

    /// Sets `SO_RCVBUF`. The system drops datagrams that find it full. The default is the
    /// system's, raised if need be to fit any datagram.
    #[doc(alias = "SO_RCVBUF")]
    pub fn receive_buffer_size(mut self, bytes: usize) -> Self {
        self.receive_buffer = Some(bytes.min(i32::MAX as usize));
        self
    }

    /// Binds `address`. A name is looked up on this thread.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound, or the system refuses an option.
    pub fn bind(&self, address: impl Into<Address>) -> io::Result<net::UdpSocket> {
        let address = address.into();
        first_that_binds(&address, |candidate| self.bind_to(candidate))
            .map_err(|error| context(error, format_args!("cannot bind {address} for UDP")))
    }

    fn bind_to(&self, address: SocketAddr) -> io::Result<net::UdpSocket> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        socket.set_reuse_address(self.reuse_address)?;
        if self.reuse_port {
            share_port(&socket)?;
        }
        if let Some(only_v6) = self.only_v6.filter(|_| address.is_ipv6()) {
            socket.set_only_v6(only_v6)?;
        }
        let raise = |size| (size < SMALLEST_DEFAULT_BUFFER).then_some(SMALLEST_DEFAULT_BUFFER);
        if let Some(bytes) = self.send_buffer.or(raise(socket.send_buffer_size()?)) {
            let set = socket.set_send_buffer_size(bytes);
            set.map_err(|error| context(error, "SO_SNDBUF"))?;
        }
        if let Some(bytes) = self.receive_buffer.or(raise(socket.recv_buffer_size()?)) {
            let set = socket.set_recv_buffer_size(bytes);
            set.map_err(|error| context(error, "SO_RCVBUF"))?;
        }
        socket.bind(&address.into())?;
        Ok(socket.into())
    }
}
