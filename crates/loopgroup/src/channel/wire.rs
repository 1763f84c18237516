//! What a channel's bytes travel on.

use std::io;
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::{Op, Refused, Role, Source, Token};
use socket2::SockRef;

use crate::address::Address;
use crate::event_loop::Reactor;
use crate::memory::{End, Switch};

pub(crate) enum Wire {
    Socket(Source),
    Memory(Arc<End>),
}

impl Wire {
    pub(super) fn attach(&self, reactor: &Reactor, token: Token) -> Result<(), Refused> {
        match self {
            Self::Socket(source) => {
                reactor.submit(token, Op::Attach(source.clone(), Role::Stream))?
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
