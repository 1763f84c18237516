//! TLS for loopgroup, with [rustls](https://docs.rs/rustls). One stage, [`Tls`], serves pipelines,
//! streams and, through streams, hyper. An [`Acceptor`] makes it for a server, and a [`Connector`]
//! for a client.
//!
//! Certificates, ALPN, the choice of a certificate by SNI and client authentication are set in the
//! rustls config. So is the crypto provider: this crate enables none.
//!
//! ```
//! use loopgroup::{GroupHandle, Server, ServerBootstrap};
//! use loopgroup_rustls::Acceptor;
//!
//! fn serve_echo(group: &GroupHandle, config: rustls::ServerConfig) -> std::io::Result<Server> {
//!     let tls = Acceptor::new(config);
//!     ServerBootstrap::new(group, group)
//!         .child_stream(async move |mut stream| {
//!             tls.accept(&mut stream).await?;
//!             while let Some(bytes) = stream.recv().await? {
//!                 stream.send(bytes).await?;
//!             }
//!             Ok(())
//!         })
//!         .bind("127.0.0.1:7878")
//! }
//! ```

#![forbid(unsafe_code)]

mod deadline;
mod endpoint;
mod failure;
mod handshake;
mod session;
mod stage;

pub use endpoint::{Acceptor, Connector};
pub use handshake::Handshake;
pub use stage::Tls;
