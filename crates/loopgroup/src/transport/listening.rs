//! Makes listening sockets.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use loopgroup_core::{Op, Role, Source, Token};
use socket2::{Domain, SockRef, Socket, Type};

#[cfg(unix)]
use super::socket_file::SocketFile;
use crate::address::Address;
use crate::channel::ChannelOptions;
use crate::event_loop::Reactor;
use crate::memory::{Registration, Switch};

pub(super) enum Listening {
    Socket {
        /// Dropped first: while the socket is open, no other file can have this one's inode.
        #[cfg(unix)]
        _file: Option<SocketFile>,
        source: Source,
    },
    Memory(Registration),
}

impl Listening {
    pub(super) fn of(source: Source) -> Self {
        Self::Socket {
            #[cfg(unix)]
            _file: None,
            source,
        }
    }

    pub(super) fn address(&self) -> io::Result<Address> {
        Ok(match self {
            Self::Socket { source, .. } => Address::of_socket(&SockRef::from(source).local_addr()?),
            Self::Memory(name) => Address::Memory(name.backlog.address().clone()),
        })
    }

    pub(super) fn attach(&self, reactor: &Reactor, token: Token) -> io::Result<()> {
        match self {
            Self::Socket { source, .. } => {
                reactor.submit(token, Op::Attach(source.clone(), Role::Listener))?;
            }
            Self::Memory(name) => Switch::attach_listener(reactor, token, name.backlog.clone()),
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(super) struct ListenOptions {
    pub(super) backlog: i32,
    pub(super) reuse_port: bool,
    pub(super) only_v6: Option<bool>,
}

impl ListenOptions {
    /// For a name, it takes the first of its addresses that can be bound.
    pub(super) fn listen(
        &self,
        address: &Address,
        child: &ChannelOptions,
        group: u64,
    ) -> io::Result<Listening> {
        if let Address::Memory(address) = address {
            let (limit, capacity) = (self.backlog as usize, child.memory_capacity());
            return Registration::new(address, group, limit, capacity).map(Listening::Memory);
        }
        #[cfg(unix)]
        if let Address::Unix(path) = address {
            let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            child.apply(&socket, false)?;
            let _file = SocketFile::bind(&socket, path)?;
            let source = self.start(socket)?;
            return Ok(Listening::Socket { _file, source });
        }
        first_that_binds(address, |candidate| self.listen_on_ip(candidate, child))
    }

    fn listen_on_ip(&self, address: SocketAddr, child: &ChannelOptions) -> io::Result<Listening> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        child.apply(&socket, true)?;
        // On Windows this option would let another process take the port.
        socket.set_reuse_address(cfg!(unix))?;
        if self.reuse_port {
            share_port(&socket)?;
        }
        if let Some(only_v6) = self.only_v6.filter(|_| address.is_ipv6()) {
            socket.set_only_v6(only_v6)?;
        }
        socket.bind(&address.into())?;
        Ok(Listening::of(self.start(socket)?))
    }

    fn start(&self, socket: Socket) -> io::Result<Source> {
        socket.listen(self.backlog)?;
        socket.set_nonblocking(true)?;
        Ok(Source::new(socket))
    }
}

pub(super) fn first_that_binds<T>(
    address: &Address,
    bind: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut result = Err(io::Error::new(io::ErrorKind::NotFound, "it has no address"));
    for candidate in address.to_socket_addrs()? {
        result = result.or_else(|_| bind(candidate));
    }
    result
}

pub(super) fn share_port(socket: &Socket) -> io::Result<()> {
    cfg_if::cfg_if! {
        if #[cfg(any(target_os = "linux", target_os = "android"))] {
            socket.set_reuse_port(true)
        } else if #[cfg(target_os = "freebsd")] {
            socket.set_reuse_port_lb(true)
        } else {
            let _ = socket;
            let why = "this system does not spread peers over the sockets that share a port";
            Err(io::Error::new(io::ErrorKind::Unsupported, why))
        }
    }
}
