use std::rc::Rc;
use std::sync::Arc;
use std::{fmt, io};

use loopgroup_core::Source;
use socket2::SockRef;

use super::acceptor::{Acceptor, ChildSetup, OpenChild, State};
use super::adoption;
use super::contained::Contained;
use super::listener::{Listener, ServerSocket};
use super::listening::{ListenOptions, Listening};
use super::server::Server;
use crate::address::Address;
use crate::channel::ChannelOptions;
use crate::driver::Opening;
use crate::error::context;
use crate::event_loop::{EventLoop, Reactor};
use crate::group::GroupHandle;
use crate::memory::Socketless;
use crate::pipeline::{Pipeline, PipelineDriver};
use crate::sync::gate::Posted;
use crate::telemetry::activity::Activity;

/// Sets up a server. A loop of the boss group accepts, and the workers' chooser places each
/// connection. One group may play both parts.
///
/// ```
/// use loopgroup::{BytesMut, ChannelContext, EventLoopGroup, Handler, Pipeline, ServerBootstrap};
/// # struct Echo;
/// # impl Handler for Echo {
/// #     type In = BytesMut;
/// #     type Out = BytesMut;
/// #     fn on_read(&mut self, ctx: &mut ChannelContext<Self>, it: BytesMut) -> std::io::Result<()> {
/// #         ctx.write(it)
/// #     }
/// # }
///
/// let (boss, workers) = (EventLoopGroup::new(1)?, EventLoopGroup::new(2)?);
/// let server = ServerBootstrap::new(&boss, &workers)
///     .child_handler(|_| Ok(Pipeline::new().handler(Echo)))
///     .bind("127.0.0.1:0")?;
/// println!("listening on {}", server.local_addr());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a bootstrap does nothing until `bind` is called"]
pub struct ServerBootstrap {
    boss: GroupHandle,
    workers: GroupHandle,
    open_child: Option<Arc<OpenChild>>,
    child_options: ChannelOptions,
    listen: ListenOptions,
    max_connections: Option<usize>,
}

impl ServerBootstrap {
    /// A server with every default. It needs a [`child_handler`](Self::child_handler) or a
    /// [`child_stream`](Self::child_stream).
    pub fn new(boss: &GroupHandle, workers: &GroupHandle) -> Self {
        Self {
            boss: boss.clone(),
            workers: workers.clone(),
            open_child: None,
            child_options: ChannelOptions::new(),
            listen: ListenOptions {
                backlog: i32::MAX,
                reuse_port: false,
                only_v6: None,
            },
            max_connections: None,
        }
    }

    /// Has `pipeline` called for each connection, on its worker. An error refuses the connection.
    #[doc(alias("childHandler", "ChannelInitializer"))]
    pub fn child_handler<Out>(
        self,
        pipeline: impl Fn(&Incoming<'_>) -> io::Result<Pipeline<Out>> + Send + Sync + 'static,
    ) -> Self {
        self.open_children_with(move |reactor, opening| {
            let culprit = || Activity::other("the child handler");
            // The error's text and its destructor are user code too.
            let refuse = |error: io::Error| {
                tracing::debug!(error = error.to_string(), "refused a connection");
            };
            let make = || pipeline(&Incoming(&opening)).map_err(refuse);
            if let Ok(Ok(pipeline)) = reactor.contain(culprit, make) {
                PipelineDriver::open(reactor, opening, pipeline).start();
            }
        })
    }

    pub(crate) fn open_children_with(
        mut self,
        open: impl Fn(&Rc<Reactor>, Opening) + Send + Sync + 'static,
    ) -> Self {
        self.open_child = Some(Arc::new(open));
        self
    }

    /// The limits and socket options of each connection.
    #[doc(alias = "childOption")]
    pub fn child_options(mut self, options: ChannelOptions) -> Self {
        self.child_options = options;
        self
    }

    /// How many connections the system holds until they are accepted. The default is its largest.
    #[doc(alias = "SO_BACKLOG")]
    pub fn backlog(mut self, connections: u32) -> Self {
        self.listen.backlog = connections.try_into().unwrap_or(i32::MAX);
        self
    }

    /// Stops accepting while this many connections, at least 1, are open. Further clients wait in
    /// the backlog. By default only the process's descriptor limit applies.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.max_connections = Some(connections.max(1));
        self
    }

    /// Gives every worker a socket of its own on the port, so that the system places connections,
    /// and the boss and the chooser play no part. It works for TCP, on Linux and FreeBSD.
    #[doc(alias = "SO_REUSEPORT")]
    pub fn reuse_port(mut self, reuse_port: bool) -> Self {
        self.listen.reuse_port = reuse_port;
        self
    }

    /// Whether an IPv6 listener refuses IPv4 clients. The default is the system's.
    #[doc(alias = "IPV6_V6ONLY")]
    pub fn only_v6(mut self, only_v6: bool) -> Self {
        self.listen.only_v6 = Some(only_v6);
        self
    }

    /// Listens on `address`. Clients can connect once it returns. A name is looked up on this
    /// thread. A Unix socket replaces the file of a dead server, and removes its own on closing.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound, an option is wrong, or a group is shutting down.
    pub fn bind(&self, address: impl Into<Address>) -> io::Result<Server> {
        let address = address.into();
        let bound = self.bind_to(&address);
        bound.map_err(|error| context(error, format_args!("cannot listen on {address}")))
    }

    /// Serves on a socket that is listening already, such as an inherited one.
    ///
    /// ```
    /// # let group = loopgroup::EventLoopGroup::new(1)?;
    /// # let bootstrap = loopgroup::ServerBootstrap::new(&group, &group).child_stream(async |_| Ok(()));
    /// let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    /// let server = bootstrap.adopt(loopgroup::Source::new(listener))?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it is no listening stream socket, an option is wrong, or a group is shutting down.
    pub fn adopt(&self, listener: Source) -> io::Result<Server> {
        let adopt = || {
            adoption::require_listener(&listener)?;
            let socket = Listening::of(listener.clone());
            let is_tcp = socket.address()?.as_ip().is_some();
            SockRef::from(&listener).set_nonblocking(true)?;
            self.child_options
                .apply(&SockRef::from(&listener), is_tcp)?;
            // Clients may be waiting that came before the options were set.
            self.serve(
                vec![(self.boss.next(), socket)],
                Some(&self.workers),
                ChildSetup::Applied,
            )
        };
        adopt().map_err(|error| context(error, "cannot adopt a listener"))
    }

    fn bind_to(&self, address: &Address) -> io::Result<Server> {
        let group = self.workers.loops()[0].0.settings.number;
        let listen = |address: &Address| self.listen.listen(address, &self.child_options, group);
        let first = listen(address)?;
        let bound = first.address()?;
        let inherits = cfg!(target_os = "linux") && bound.as_ip().is_some();
        let setup = if inherits {
            ChildSetup::Inherited
        } else {
            ChildSetup::Applied
        };
        if !self.listen.reuse_port {
            return self.serve(vec![(self.boss.next(), first)], Some(&self.workers), setup);
        }
        if bound.as_ip().is_none() {
            return Err(invalid("`reuse_port` needs an IP address"));
        }
        let mut first = Some(first);
        let live = self.workers.loops().iter().filter(|it| !it.is_shut_down());
        let sockets = live.map(|it| Ok((it, first.take().map_or_else(|| listen(&bound), Ok)?)));
        self.serve(sockets.collect::<io::Result<_>>()?, None, setup)
    }

    fn serve(
        &self,
        sockets: Vec<(&EventLoop, Listening)>,
        workers: Option<&GroupHandle>,
        setup: ChildSetup,
    ) -> io::Result<Server> {
        self.child_options.check()?;
        let missing = || invalid("the server needs a `child_handler` or a `child_stream`");
        let open_child = self.open_child.clone().ok_or_else(missing)?;
        let is_usable = |it: &EventLoop| !it.is_shutting_down() && !self.workers.is_shutting_down();
        let Some((_, first)) = sockets.first().filter(|(it, _)| is_usable(it)) else {
            return Err(io::Error::other("the group is shutting down"));
        };
        if !matches!(first, Listening::Memory(_))
            && (self.boss.is_simulated() || self.workers.is_simulated())
        {
            return Err(Socketless::refusal());
        }
        let acceptor = Arc::new(Acceptor {
            address: first.address()?,
            workers: workers.cloned().map(Contained::new),
            open_child: Contained::new(open_child),
            options: Arc::new(self.child_options.clone()),
            setup,
            max_connections: self.max_connections,
            state: State::new(sockets.len(), &self.boss.loops()[0].0),
        });
        for (event_loop, socket) in sockets {
            let server_socket = ServerSocket::new(socket, acceptor.clone());
            event_loop.0.post(Posted::CONTROL, |reactor| {
                Listener::start(reactor, server_socket);
            });
        }
        let (server, workers_end) = (Server(acceptor), self.workers.shutdown_requested());
        let acceptor = Arc::downgrade(&server.0);
        workers_end.add_listener(move |_| acceptor.upgrade().iter().for_each(|it| it.close()));
        server
            .closed()
            .on_complete(move |_| _ = workers_end.cancel());
        Ok(server)
    }
}

fn invalid(why: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

impl fmt::Debug for ServerBootstrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBootstrap")
            .field("listen", &self.listen)
            .field("child_options", &self.child_options)
            .finish_non_exhaustive()
    }
}

/// A connection that has been accepted, and has no pipeline yet.
pub struct Incoming<'a>(&'a Opening);

impl Incoming<'_> {
    /// The peer's address, unless it was gone before the system could tell.
    pub fn peer_addr(&self) -> Option<Address> {
        self.0
            .peer
            .map(Address::Ip)
            .or_else(|| self.0.wire.peer_addr())
    }

    /// The address that the peer connected to.
    pub fn local_addr(&self) -> Option<Address> {
        self.0.wire.local_addr()
    }
}

impl fmt::Debug for Incoming<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Incoming").field(&self.0.peer).finish()
    }
}
