//! Where connections come from: servers and clients. Also datagrams, and the readiness of any
//! other descriptor.

mod acceptor;
mod adoption;
mod client;
mod contained;
mod dial;
mod happy_eyeballs;
mod listener;
mod listening;
mod server;
mod server_bootstrap;
#[cfg(unix)]
mod socket_file;
mod udp;
mod waiters;
mod watch;

pub use client::Bootstrap;
pub(crate) use dial::Dialer;
pub use server::Server;
pub use server_bootstrap::{Incoming, ServerBootstrap};
pub use udp::{Datagram, DatagramBatch, DatagramRef, UdpOptions, UdpSocket};
pub use watch::Watch;
