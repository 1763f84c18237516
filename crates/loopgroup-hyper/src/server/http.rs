use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use hyper::body::{Body, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::{Request, Response};
use loopgroup::{Address, GroupHandle, Server, ServerBootstrap, Stream};
use tower_service::Service;

use super::LONGEST_TIMEOUT;
use super::peer::Registration;
use super::preface::{self, Protocol};
use super::tower::{AddConnectInfo, PeerAddr, Tower};
use crate::{BoxError, Executor};

const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(30);
const BODY_READ_TIMEOUT: Duration = Duration::from_secs(60);

/// Serves `service`, such as an axum `Router`, on `address`. It is [`Http`] with every default.
///
/// # Errors
///
/// If the address cannot be bound, or the group is shutting down.
#[track_caller]
pub fn serve<S, B>(
    group: &GroupHandle,
    address: impl Into<Address>,
    service: S,
) -> io::Result<Server>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>>,
    S: Clone + Send + Sync + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    Http::new(service).bind(group, address)
}

/// An HTTP server's service and settings. It speaks HTTP/1.1, with upgrades, and HTTP/2, and tells
/// them apart by a client's first bytes.
///
/// Each connection gets a clone of the service. Its futures and bodies need not be `Send`. An axum
/// `Router` is fastest after `with_state`, even `with_state(())`, which builds its routes once.
/// axum itself demands `Send` handlers: one that needs a [`Stream`] awaits a
/// [`spawn_local`](loopgroup::spawn_local) that uses it.
///
/// A timeout counts only a client's own silence: not the time in which it is still taking our
/// output, in which we do not read, or in which the loop is held up. A handler is dropped when its
/// client resets the connection. An answer that is cut off never ends as a whole one does.
///
/// The group's graceful shutdown closes idle connections at once, and lets requests in flight
/// finish. An idle HTTP/2 client is first sent GOAWAY, and has 300 ms to confirm it. On an upgraded
/// connection, the shutdown fails the next read that would wait.
///
/// ```
/// use axum::{Extension, Router, routing::get};
/// use loopgroup::{EventLoopGroup, ServerBootstrap};
/// use loopgroup_hyper::{Http, PeerAddr};
///
/// async fn who(Extension(PeerAddr(peer)): Extension<PeerAddr>) -> String {
///     format!("you are {peer}")
/// }
///
/// let http = Http::new(Router::new().route("/", get(who))).with_peer_addr();
/// let (boss, workers) = (EventLoopGroup::new(1)?, EventLoopGroup::new(2)?);
/// let server = ServerBootstrap::new(&boss, &workers)
///     .max_connections(10_000)
///     .child_stream(async move |stream| http.serve_connection(stream).await)
///     .bind("127.0.0.1:0")?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is served until `bind` or `serve_connection` is called"]
#[doc(alias = "HttpServerCodec")]
pub struct Http<S> {
    service: S,
    http1: http1::Builder,
    http2: http2::Builder<Executor>,
    header_read_timeout: Duration,
    body_read_timeout: Duration,
    tells_peer_addr: bool,
    add_connect_info: Option<AddConnectInfo>,
}

impl<S> Http<S> {
    /// Every default, for `service`.
    pub fn new(service: S) -> Self {
        let http = Self {
            service,
            http1: http1::Builder::new(),
            http2: http2::Builder::new(Executor),
            header_read_timeout: HEADER_READ_TIMEOUT,
            body_read_timeout: BODY_READ_TIMEOUT,
            tells_peer_addr: false,
            add_connect_info: None,
        };
        http.http1(|it| it.half_close(true))
            .header_read_timeout(HEADER_READ_TIMEOUT)
    }

    /// How long a client has for its first bytes, and on HTTP/1.1 for the head of each request,
    /// which also ends idle connections. An HTTP/2 client that has been silent for this long is
    /// pinged, and has as long again to answer. The default is 30 s; `Duration::MAX` means never.
    pub fn header_read_timeout(mut self, timeout: Duration) -> Self {
        let timeout = timeout.min(LONGEST_TIMEOUT);
        self.header_read_timeout = timeout;
        self.http1(|it| it.header_read_timeout(timeout))
            .http2(|it| it.keep_alive_interval(timeout).keep_alive_timeout(timeout))
    }

    /// How long a client may send nothing in the middle of a request's body. Then HTTP/1.1's
    /// connection is closed, or HTTP/2's stream is reset, and the handler is dropped. The default is
    /// 60 s; `Duration::MAX` means never.
    ///
    /// gRPC calls and `CONNECT` tunnels may rest for any time, so an HTTP/2 connection that has
    /// carried one is left to the pings.
    pub fn body_read_timeout(mut self, timeout: Duration) -> Self {
        self.body_read_timeout = timeout.min(LONGEST_TIMEOUT);
        self
    }

    /// Gives each request the extension that `wrap` makes of the client's IP address and port. A
    /// client that has none, as on a Unix socket, gets no extension.
    ///
    /// ```
    /// use std::net::SocketAddr;
    /// use axum::{Router, extract::ConnectInfo, routing::get};
    ///
    /// let who = async |ConnectInfo(client): ConnectInfo<SocketAddr>| client.to_string();
    /// let app = Router::<()>::new().route("/", get(who));
    /// let http = loopgroup_hyper::Http::new(app).with_connect_info(ConnectInfo);
    /// ```
    #[doc(alias("ConnectInfo", "into_make_service_with_connect_info"))]
    pub fn with_connect_info<T: Clone + Send + Sync + 'static>(
        mut self,
        wrap: impl Fn(SocketAddr) -> T + Send + Sync + 'static,
    ) -> Self {
        self.add_connect_info = Some(Arc::new(move |extensions, address| {
            extensions.insert(wrap(address));
        }));
        self
    }

    /// Gives each request the extension [`PeerAddr`], at the price of an allocation.
    pub fn with_peer_addr(mut self) -> Self {
        self.tells_peer_addr = true;
        self
    }

    /// Changes hyper's settings for HTTP/1.1, such as its limits. The timer stays this crate's.
    ///
    /// One default differs from hyper's: a client that ends its output after a request still gets
    /// the answer. That cannot be told from a client that has left, so `half_close(false)` is for
    /// handlers that should be dropped then too, and not only on a reset, such as long polls.
    pub fn http1(mut self, set: impl FnOnce(&mut http1::Builder) -> &mut http1::Builder) -> Self {
        set(&mut self.http1);
        self
    }

    /// Changes hyper's settings for HTTP/2, such as its windows and limits. The timer stays this
    /// crate's.
    pub fn http2(
        mut self,
        set: impl FnOnce(&mut http2::Builder<Executor>) -> &mut http2::Builder<Executor>,
    ) -> Self {
        set(&mut self.http2);
        self
    }
}

impl<S, B> Http<S>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + Clone + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    /// Listens on `address`, with `group` as both boss and workers.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound, or the group is shutting down.
    #[track_caller]
    pub fn bind(self, group: &GroupHandle, address: impl Into<Address>) -> io::Result<Server>
    where
        S: Send + Sync,
    {
        ServerBootstrap::new(group, group)
            .child_stream(async move |stream| self.serve_connection(stream).await)
            .bind(address)
    }

    /// Serves `stream`, which may have stages such as TLS, until it ends or is upgraded.
    ///
    /// # Errors
    ///
    /// If the connection, the client's HTTP or the service fails, or a timeout passes.
    pub async fn serve_connection(&self, stream: Stream) -> io::Result<()> {
        let client = Registration::new(stream.control());
        let (protocol, opened) = preface::detect(stream, &client, self.header_read_timeout).await?;
        let (service, limit) = (self.service_for(&opened.stream), self.body_read_timeout);
        match protocol {
            Protocol::Http1 => super::http1::serve(&self.http1, limit, opened, service).await,
            Protocol::Http2 => super::http2::serve(&self.http2, limit, opened, service).await,
        }
    }

    fn service_for(&self, stream: &Stream) -> Tower<S> {
        let peer = self.tells_peer_addr.then(|| stream.peer_addr());
        let connect_info = self.add_connect_info.clone();
        Tower {
            service: self.service.clone().into(),
            peer: peer.flatten().map(PeerAddr),
            connect_info: connect_info.and_then(|add| Some((add, stream.peer_addr()?.as_ip()?))),
        }
    }
}

impl<S> fmt::Debug for Http<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http")
            .field("http1", &self.http1)
            .field("http2", &self.http2)
            .finish_non_exhaustive()
    }
}
