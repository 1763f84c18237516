//! Opens the connections of hyper-util's pooled client.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::Uri;
use hyper_util::client::legacy::connect::{Connected, Connection};
use loopgroup::{Address, Bootstrap, EventLoop, Promise, Stream};

use crate::Io;

/// A connector for hyper-util's pooled client, on loopgroup's own sockets. Each connection is on
/// the loop that asked for it.
///
/// One pool that several loops share hands connections, and so requests, from loop to loop.
/// [`Client`](super::Client) has a pool for each.
///
/// ```
/// use hyper_util::client::legacy::Client;
/// use loopgroup_hyper::{Executor, Timer, client::Connector};
///
/// let client: Client<_, String> = Client::builder(Executor::new())
///     .pool_timer(Timer::new())
///     .build(Connector::new());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
#[doc(alias("HttpConnector", "HttpsConnector"))]
pub struct Connector(Arc<Settings>);

#[derive(Clone, Debug, Default)]
struct Settings {
    /// Where connections go, if not on the caller's loop.
    home: Option<EventLoop>,
    bootstrap: Option<Bootstrap>,
    #[cfg(feature = "rustls")]
    tls: Option<loopgroup_rustls::Connector>,
}

impl Connector {
    /// For `http` alone, with the defaults of [`Bootstrap`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the connect timeout, the resolver and the socket options from `bootstrap`.
    pub fn bootstrap(mut self, bootstrap: Bootstrap) -> Self {
        Arc::make_mut(&mut self.0).bootstrap = Some(bootstrap);
        self
    }

    /// Lets it connect to `https` too. If the rustls config offers `h2` by ALPN and the server
    /// agrees, the connection speaks HTTP/2.
    #[cfg(feature = "rustls")]
    pub fn tls(mut self, tls: loopgroup_rustls::Connector) -> Self {
        Arc::make_mut(&mut self.0).tls = Some(tls);
        self
    }

    /// Puts every connection on `home`, whichever thread asks.
    pub(super) fn on(mut self, home: &EventLoop) -> Self {
        Arc::make_mut(&mut self.0).home = Some(home.clone());
        self
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = Io;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Io>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The future must be `Send` and a stream is not, so the work is a task of the loop.
    fn call(&mut self, uri: Uri) -> Self::Future {
        let settings = self.0.clone();
        Box::pin(async move {
            let home = settings.home.clone().or_else(EventLoop::current);
            let home = home.ok_or_else(|| io::Error::other("this thread is running no loop"))?;
            let task = home.spawn_with(async move || settings.connect(&uri).await)?;
            (&mut CancelOnDrop(task).0).await?
        })
    }
}

impl Settings {
    async fn connect(&self, uri: &Uri) -> io::Result<Io> {
        let refuse = |why| {
            let text = format!("cannot connect to {uri}: {why}");
            io::Error::new(io::ErrorKind::InvalidInput, text)
        };
        let host = uri.host().ok_or_else(|| refuse("it names no host"))?;
        let port = |default| uri.port_u16().unwrap_or(default);
        match uri.scheme_str() {
            Some("http") => Ok(Io::new(self.dial(host, port(80)).await?)),
            #[cfg(feature = "rustls")]
            Some("https") => {
                let no_tls = || refuse("the connector has no TLS; see `Connector::tls`");
                let tls = self.tls.as_ref().ok_or_else(no_tls)?;
                let mut stream = self.dial(host, port(443)).await?;
                let name = host.trim_matches(['[', ']']);
                let handshake = tls.connect(name, &mut stream).await?;
                let mut io = Io::new(stream);
                io.has_negotiated_h2 = handshake.alpn_protocol() == Some(b"h2");
                Ok(io)
            }
            #[cfg(not(feature = "rustls"))]
            Some("https") => Err(refuse("TLS needs loopgroup-hyper's feature `rustls`")),
            _ => Err(refuse("its scheme is neither http nor https")),
        }
    }

    async fn dial(&self, host: &str, port: u16) -> io::Result<Stream> {
        // Not `Address::from`, to which a host named `unix` or `memory` is no host.
        let text = format!("{host}:{port}");
        let address = text.parse().map_or(Address::Name(text), Address::Ip);
        match &self.bootstrap {
            Some(bootstrap) => bootstrap.connect_stream(address).await,
            None => Stream::connect(address).await,
        }
    }
}

struct CancelOnDrop(Promise<io::Result<Io>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Connection for Io {
    fn connected(&self) -> Connected {
        match self.has_negotiated_h2 {
            true => Connected::new().negotiated_h2(),
            false => Connected::new(),
        }
    }
}
