//! Makes an outgoing connection, on the current loop.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::{Ready, Source};
use socket2::{SockAddr, SockRef, Socket, Type};

use super::adoption;
use super::watch::Watch;
use crate::address::Address;
use crate::channel::ChannelOptions;
use crate::driver::{Opening, Side, Wire};
use crate::error::context;
use crate::event_loop::{EventLoop, Reactor, now, timeout};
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
            let peer = socket.peer_addr()?.as_socket();
            socket.set_nonblocking(true)?;
            #[cfg(target_vendor = "apple")]
            socket.set_nosigpipe(true)?;
            self.options.apply(&socket, peer.is_some()).map(|()| peer)
        };
        let peer = adopt().map_err(|error| context(error, "cannot adopt a socket"))?;
        Ok(self.opening(Wire::Socket(source), peer))
    }

    fn opening(&self, wire: Wire, peer: Option<SocketAddr>) -> Opening {
        Opening {
            wire,
            peer,
            side: Side::Client,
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
            Address::Unix(path) => self.connect(SockAddr::unix(path)?, self.timeout).await,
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
        let (mut kind, mut failures) = (io::ErrorKind::NotFound, Vec::new());
        for (tried, address) in addresses.iter().enumerate() {
            // An address that never answers must leave time for the rest.
            let left = self.timeout.saturating_sub(now() - began);
            let share = left / (addresses.len() - tried).try_into().unwrap_or(u32::MAX);
            match self.connect((*address).into(), share).await {
                Ok(opening) => return Ok(opening),
                Err(error) => {
                    kind = error.kind();
                    failures.push(format!("{address}: {error}"));
                }
            }
        }
        if failures.is_empty() {
            failures.push("the name has no address".to_owned());
        }
        Err(io::Error::new(kind, failures.join("; ")))
    }

    async fn connect(&self, address: SockAddr, patience: Duration) -> io::Result<Opening> {
        let peer = address.as_socket();
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        self.options.apply(&socket, peer.is_some())?;
        let source = match socket.connect(&address) {
            Ok(()) => Source::new(socket),
            Err(error) if is_in_progress(&error) => {
                let no_answer = |_| {
                    io::Error::new(
                        io::ErrorKind::TimedOut,
                        format!("no answer in {patience:?}"),
                    )
                };
                let connected = timeout(patience, complete(Source::new(socket)));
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

/// Being writable proves nothing: only a socket that has a peer is connected.
async fn complete(source: Source) -> io::Result<Source> {
    let watch = Watch::new(source)?;
    loop {
        let ready = watch.writable().await?;
        let socket = SockRef::from(watch.source());
        if socket.peer_addr().is_ok() {
            return Ok(watch.into_source().await);
        }
        if let Some(error) = socket.take_error()? {
            return Err(error);
        }
        if ready.intersects(Ready::HANG_UP | Ready::ERROR) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
    }
}
