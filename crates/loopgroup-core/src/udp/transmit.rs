use std::net::{IpAddr, SocketAddr};

/// One datagram to send, or a train of them.
#[derive(Clone, Copy, Debug)]
pub struct Transmit<'a> {
    /// The datagrams, back to back.
    pub bytes: &'a [u8],
    /// For a train, the size of each datagram but the last, which may be shorter.
    pub segment_size: Option<u16>,
    /// Where it leaves from, unless the system is to choose.
    pub local_ip: Option<IpAddr>,
    /// Where it goes.
    pub peer: SocketAddr,
}
