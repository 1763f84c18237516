//! Makes an outgoing connection, on the current loop.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::{Ready, Source};
use socket2::{SockAddr, SockRef, Socket, Type};

use super::watch::Watch;
use super::{adoption, happy_eyeballs};
use crate::address::{Address, unix_socket_address};
use crate::channel::ChannelOptions;
use crate::driver::{Opening, Wire};
use crate::error::context;
use crate::event_loop::{Direction, EventLoop, Reactor, now, timeout};
use crate::memory;

pub(super) type Resolver = dyn Fn(&str) -> io::Result<Vec<SocketAddr>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Dialer {
    pub(super) options: Arc<ChannelOptions>,
    pub(super) timeout: Duration,
    pub(super) resolver: Arc<Resolver>,
}

impl Default for Dialer {
    fn default() -> Self {
        Self {
            options: Arc::default(),
            timeout: Duration::from_secs(30),
            resolver: Arc::new(|name| Ok(name.to_socket_addrs()?.collect())),
        }
    }
}

impl Dialer {
    pub(crate) async fn dial(&self, address: &Address) -> io::Result<Opening> {
        let dialed = self.reach(address).await;
        dialed.map_err(|error| context(error, format_args!("cannot connect to {address}")))
    }

    /// Takes a socket that is connected already.
    pub(crate) fn adopt(&self, source: Source) -> io::Result<Opening> {
        let adopt = || {
            self.options.check()?;
            adoption::require_type(&source, Type::STREAM)?;
            let socket = SockRef::from(&source);
            socket.set_nonblocking(true)?;
            match self.configure_connected(&socket) {
                // What the peer sent before it left can still be read.
                Err(error) if adoption::is_disconnected(&socket, &error) => Ok(None),
                configured => configured,
            }
        };
        let peer = adopt().map_err(|error| context(error, "cannot adopt a socket"))?;
        Ok(self.opening(Wire::Socket(source), peer))
    }

    /// Sets the options, and returns the peer's IP address if it has one.
    fn configure_connected(&self, socket: &Socket) -> io::Result<Option<SocketAddr>> {
        let peer = socket.peer_addr()?.as_socket();
        // `Socket::new` does this for the sockets that we dial.
        #[cfg(target_vendor = "apple")]
        socket.set_nosigpipe(true)?;
        self.options.apply(socket, peer.is_some()).map(|()| peer)
    }

    fn opening(&self, wire: Wire, peer: Option<SocketAddr>) -> Opening {
        Opening {
            wire,
            peer,
            direction: Direction::Outbound,
            options: self.options.clone(),
            permit: None,
        }
    }

    async fn reach(&self, address: &Address) -> io::Result<Opening> {
        self.options.check()?;
        let event_loop = EventLoop(Reactor::current()?.shared.clone());
        match address {
            Address::Ip(_) | Address::Unix(_) | Address::Name(_)
                if event_loop.0.settings.is_simulated =>
            {
                Err(memory::Socketless::refusal())
            }
            Address::Ip(address) => self.connect((*address).into(), self.timeout).await,
            Address::Unix(path) => self.connect(unix_socket_address(path)?, self.timeout).await,
            Address::Name(name) => self.reach_by_name(&event_loop, name.clone()).await,
            Address::Memory(address) => {
                let group = event_loop.0.settings.number;
                let end = memory::connect(address, group, self.options.memory_capacity())?;
                Ok(self.opening(Wire::Memory(Arc::new(end)), None))
            }
        }
    }

    async fn reach_by_name(&self, event_loop: &EventLoop, name: String) -> io::Result<Opening> {
        let began = now();
        let resolver = self.resolver.clone();
        let look_up = event_loop.spawn_look_up(move || resolver(&name))?;
        let looked_up = timeout(self.timeout, look_up).await;
        let addresses = looked_up.map_err(|error| context(error.into(), "the look-up"))???;
        let time_left = self.timeout.saturating_sub(now() - began);
        let connect = |address: SocketAddr, limit| self.connect(address.into(), limit);
        happy_eyeballs::first_to_connect(addresses, time_left, connect).await
    }

    async fn connect(&self, address: SockAddr, limit: Duration) -> io::Result<Opening> {
        let peer = address.as_socket();
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        self.options.apply(&socket, peer.is_some())?;
        let source = match socket.connect(&address) {
            Ok(()) => Source::new(socket),
            Err(error) if is_in_progress(&error) => {
                let no_answer =
                    |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {limit:?}"));
                let connected = timeout(limit, wait_until_connected(Source::new(socket)));
                connected.await.map_err(no_answer)??
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && peer.is_none() => {
                return Err(context(error, "the server's backlog is full"));
            }
            Err(error) => return Err(error),
        };
        Ok(self.opening(Wire::Socket(source), peer))
    }
}

/// On Unix, `WouldBlock` means that a Unix listener's backlog is full, and is a failure.
fn is_in_progress(error: &io::Error) -> bool {
    cfg_if::cfg_if! {
        if #[cfg(unix)] {
            matches!(error.raw_os_error(), Some(libc::EINPROGRESS | libc::EINTR))
        } else {
            error.kind() == io::ErrorKind::WouldBlock
        }
    }
}

/// Being writable proves nothing: only a socket that has a peer and no error is connected.
async fn wait_until_connected(source: Source) -> io::Result<Source> {
    let watch = Watch::new(source)?;
    loop {
        let ready = watch.writable().await?;
        let socket = SockRef::from(watch.source());
        // The error comes first: Windows names the peer even after a connect that failed.
        if let Some(error) = socket.take_error()? {
            return Err(error);
        }
        if socket.peer_addr().is_ok() {
            return Ok(watch.into_source().await);
        }
        if ready.intersects(Ready::HANG_UP | Ready::ERROR) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
    }
}
