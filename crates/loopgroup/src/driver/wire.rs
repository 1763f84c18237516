//! What a channel's bytes travel on.

use std::io;
use std::net::{Shutdown, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::{Op, Refused, Role, Source, Token};
use socket2::SockRef;

use crate::address::Address;
use crate::event_loop::Reactor;
use crate::memory::{End, Switch, Tail};

#[derive(Clone)]
pub(crate) enum Wire {
    Socket(Source),
    Memory(Arc<End>),
}

/// How a reset is found while the selector does not read.
pub(crate) enum ResetSign {
    /// The connection gets a run.
    Event,
    /// Its socket has to be asked.
    Query,
    None,
}

impl Wire {
    pub(super) fn attach(&self, reactor: &Reactor, token: Token) -> Result<(), Refused> {
        match self {
            Self::Socket(source) => {
                reactor.submit(token, Op::Attach(source.clone(), Role::Stream))?;
            }
            Self::Memory(end) => Switch::attach_stream(reactor, token, end.clone()),
        }
        Ok(())
    }

    pub(super) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        match self {
            Self::Socket(source) => SockRef::from(source).shutdown(how)?,
            Self::Memory(end) if how == Shutdown::Write => end.shutdown_output(),
            Self::Memory(end) => end.close(),
        }
        Ok(())
    }

    /// Makes the close a reset, so that the peer cannot take a cut stream for a whole one.
    pub(crate) fn reset_on_close(&self) {
        match self {
            // It fails only on a socket that is dead already.
            Self::Socket(source) => _ = SockRef::from(source).set_linger(Some(Duration::ZERO)),
            Self::Memory(end) => end.reset_on_close(),
        }
    }

    /// Whether the connection is dead. Its error is left for the next read.
    pub(super) fn is_disconnected(&self) -> bool {
        match self {
            Self::Socket(source) => source.is_disconnected(),
            Self::Memory(end) => end.tail() == Tail::Reset,
        }
    }

    /// The bytes that were sent and that the peer has not acknowledged, if the system can tell.
    pub(super) fn unacknowledged(&self) -> Option<usize> {
        match self {
            Self::Socket(source) => source.unacknowledged(),
            Self::Memory(_) => None,
        }
    }

    pub(crate) fn local_addr(&self) -> Option<Address> {
        Some(match self {
            Self::Socket(source) => Address::of_socket(&SockRef::from(source).local_addr().ok()?),
            Self::Memory(end) => end.local_addr(),
        })
    }

    pub(crate) fn peer_addr(&self) -> Option<Address> {
        Some(match self {
            Self::Socket(source) => Address::of_socket(&SockRef::from(source).peer_addr().ok()?),
            Self::Memory(end) => end.peer_addr(),
        })
    }
}

/// For after a `sendfile` or a `splice` that fell short. Such a call drops an error that comes after
/// its first bytes, and the next read would take the dead connection for a finished one.
pub(super) fn check_short_send(socket: &Source) -> io::Result<()> {
    if !socket.is_disconnected() {
        return Ok(());
    }
    let error = SockRef::from(socket).take_error()?;
    Err(error.unwrap_or(io::ErrorKind::ConnectionReset.into()))
}

/// A wire and its peer's IP address. The commonest kind takes two words, and no allocation.
pub(super) enum PackedWire {
    Ipv4(Option<Source>, SocketAddrV4),
    Other(Option<Box<(Option<Wire>, Option<SocketAddr>)>>),
}

impl PackedWire {
    pub(super) fn new(wire: Wire, peer: Option<SocketAddr>) -> Self {
        match (wire, peer) {
            (Wire::Socket(source), Some(SocketAddr::V4(peer))) => Self::Ipv4(Some(source), peer),
            (wire, peer) => Self::Other(Some(Box::new((Some(wire), peer)))),
        }
    }

    /// `None` once it has been taken.
    pub(super) fn wire(&self) -> Option<Wire> {
        match self {
            Self::Ipv4(source, _) => source.clone().map(Wire::Socket),
            Self::Other(boxed) => boxed.as_ref()?.0.clone(),
        }
    }

    /// The peer's address stays.
    pub(super) fn take_wire(&mut self) -> Option<Wire> {
        match self {
            Self::Ipv4(source, _) => source.take().map(Wire::Socket),
            Self::Other(boxed) => boxed.as_mut()?.0.take(),
        }
    }

    pub(super) fn peer(&self) -> Option<SocketAddr> {
        match self {
            Self::Ipv4(_, peer) => Some((*peer).into()),
            Self::Other(boxed) => boxed.as_ref()?.1,
        }
    }
}

impl Default for PackedWire {
    fn default() -> Self {
        Self::Other(None)
    }
}
