//! Runs [hyper](https://hyper.rs), axum and any tower service on loopgroup's loops. It needs no
//! tokio runtime. Handlers that do, as for `tokio::time`, `reqwest` or axum's WebSockets, get one
//! from the group: see loopgroup's feature `tokio-runtime`.
//!
//! ```no_run
//! use axum::{Router, routing::get};
//!
//! fn main() -> std::io::Result<()> {
//!     let group = loopgroup::EventLoopGroup::new(0)?;
//!     let app = Router::new().route("/", get(async || "hello"));
//!     loopgroup_hyper::serve(&group, "127.0.0.1:7878", app)?.wait()
//! }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | serve with every default | [`serve`] |
//! | set timeouts and limits, learn the peer's address, or serve over TLS | [`Http`] |
//! | send requests | [`client`] |
//! | take a connection over, as a WebSocket does | [`Upgraded`] |
//! | use hyper's own builders | [`Io`], [`Executor`], [`Timer`] |
//!
//! | Feature | Gives |
//! |---|---|
//! | `pool` | `client::Client` and `client::Connector`, on hyper-util's pool |
//! | `rustls` | `https` for those, through `loopgroup-rustls` |

#![forbid(unsafe_code)]

pub mod client;
mod rt;
mod server;
mod upgraded;

pub use rt::{Executor, Io, Timer};
pub use server::{Http, PeerAddr, serve};
pub use upgraded::Upgraded;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
