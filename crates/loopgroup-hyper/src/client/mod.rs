//! Sends requests. With the feature `pool`, `Client` does so on pooled connections, and is what most
//! programs want.
//!
//! [`http1()`] and [`http2()`] speak on one stream. Each runs as a task of the current loop, and ends
//! when its sender has been dropped and its responses have been read. A graceful shutdown fails the
//! requests in flight once the group's accepted connections have ended, unless
//! [`Stream::outlast_shutdown`] was called first.
//!
//! ```
//! use axum::{Router, routing::get};
//! use loopgroup::{EventLoopGroup, Stream};
//!
//! # let group = EventLoopGroup::new(1)?;
//! # let app = Router::new().route("/", get(async || "hello"));
//! # let server = loopgroup_hyper::serve(&group, "127.0.0.1:0", app)?;
//! let response = loopgroup::block_on(async {
//!     let stream = Stream::connect(server.local_addr()).await?;
//!     let mut sender = loopgroup_hyper::client::http1(stream).await?;
//!     let request = hyper::Request::get("/").header("host", "localhost");
//!     let response = sender.send_request(request.body(String::new())?).await?;
//!     Ok::<_, Box<dyn std::error::Error>>(response)
//! })??;
//! assert_eq!(response.status(), 200);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "pool")]
mod connector;
#[cfg(feature = "pool")]
mod pooled;

use hyper::body::Body;
use hyper::client::conn::{http1, http2};
use loopgroup::Stream;

use crate::{BoxError, Executor, Io, Timer};
#[cfg(feature = "pool")]
pub use {connector::Connector, pooled::Client};

/// Speaks HTTP/1.1 on `stream`, with upgrades.
///
/// # Errors
///
/// If hyper cannot set the connection up. Later failures go to the requests.
pub async fn http1<B>(stream: Stream) -> hyper::Result<http1::SendRequest<B>>
where
    B: Body<Data: Send, Error: Into<BoxError>> + 'static,
{
    let (sender, connection) = http1::handshake(Io::new(stream)).await?;
    run(connection.with_upgrades());
    Ok(sender)
}

/// Speaks HTTP/2 on `stream`: in the clear, or over TLS that has agreed on `h2`.
///
/// # Errors
///
/// If the preface cannot be sent. Later failures go to the requests.
pub async fn http2<B>(stream: Stream) -> hyper::Result<http2::SendRequest<B>>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Unpin + 'static,
{
    let mut builder = http2::Builder::new(Executor);
    let (sender, connection) = builder.timer(Timer).handshake(Io::new(stream)).await?;
    run(connection);
    Ok(sender)
}

fn run(connection: impl Future<Output = hyper::Result<()>> + 'static) {
    loopgroup::spawn_local(async {
        if let Err(error) = connection.await {
            tracing::debug!(%error, "a client connection ended with an error");
        }
    });
}
