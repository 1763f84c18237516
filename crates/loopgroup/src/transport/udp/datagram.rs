use std::net::{IpAddr, SocketAddr};

use loopgroup_core::BytesMut;

/// What a [`UdpSocket`](crate::UdpSocket) has received. An empty one is a message like any other.
#[doc(alias = "DatagramPacket")]
#[derive(Clone, Debug)]
pub struct Datagram {
    bytes: BytesMut,
    route: Route,
    is_truncated: bool,
}

/// A datagram inside a [`DatagramBatch`](crate::DatagramBatch).
#[derive(Clone, Copy, Debug)]
pub struct DatagramRef<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) route: Route,
    pub(super) is_truncated: bool,
}

/// The two ends of a datagram, whichever way it travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) local_ip: Option<IpAddr>,
    pub(super) peer: SocketAddr,
}

impl Datagram {
    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its bytes, owned.
    pub fn into_bytes(self) -> BytesMut {
        self.bytes
    }

    /// Who sent it.
    pub fn peer(&self) -> SocketAddr {
        self.route.peer
    }

    /// The address that it was sent to, unless the system does not tell. Give it to
    /// [`send_from`](crate::UdpSocket::send_from), so that the reply comes from where the peer
    /// expects it.
    #[doc(alias("recipient", "IP_PKTINFO"))]
    pub fn local_ip(&self) -> Option<IpAddr> {
        self.route.local_ip
    }

    /// Whether its end was dropped, for [the limit](crate::UdpSocket::set_max_datagram_size).
    pub fn is_truncated(&self) -> bool {
        self.is_truncated
    }

    pub(super) fn borrow(&self) -> DatagramRef<'_> {
        DatagramRef {
            bytes: &self.bytes,
            route: self.route,
            is_truncated: self.is_truncated,
        }
    }

    /// At most `limit` bytes of it, in an allocation of that size.
    pub(super) fn cut_to(self, limit: usize) -> Self {
        if self.bytes.len() <= limit {
            return self;
        }
        self.borrow().cut_to(limit).into()
    }
}

impl<'a> DatagramRef<'a> {
    /// Its bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Who sent it, or is to get it.
    pub fn peer(&self) -> SocketAddr {
        self.route.peer
    }

    /// As [`Datagram::local_ip`].
    pub fn local_ip(&self) -> Option<IpAddr> {
        self.route.local_ip
    }

    /// As [`Datagram::is_truncated`].
    pub fn is_truncated(&self) -> bool {
        self.is_truncated
    }

    pub(super) fn cut_to(self, limit: usize) -> Self {
        Self {
            bytes: &self.bytes[..limit.min(self.bytes.len())],
            route: self.route,
            is_truncated: self.is_truncated || self.bytes.len() > limit,
        }
    }
}

/// Copies the bytes, so that the datagram can outlive its batch.
impl From<DatagramRef<'_>> for Datagram {
    fn from(datagram: DatagramRef<'_>) -> Self {
        Self {
            bytes: datagram.bytes.into(),
            route: datagram.route,
            is_truncated: datagram.is_truncated,
        }
    }
}
