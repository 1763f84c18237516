//! Clients, listeners, streams, datagrams and watched descriptors; on sockets and in memory.

mod adopting;
mod connecting;
mod kit;
mod limits;
mod manual;
mod memory;
mod relay;
mod simulation;
mod stream_adapters;
mod stream_frames;
mod stream_handles;
mod streams;
mod udp;
#[cfg(unix)]
mod unix;
mod wakers;
#[cfg(unix)]
mod watch;
