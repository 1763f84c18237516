//! Clients, listeners, streams, datagrams and watched descriptors; on sockets and in memory.

mod address_forms;
mod adopting;
mod connecting;
mod containment;
mod datagram_batches;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod datagram_offload;
mod files;
#[cfg(target_os = "linux")]
mod happy_eyeballs;
pub(crate) mod kit;
mod limits;
mod manual;
mod many_waiters;
mod memory;
mod relay;
mod simulation;
mod stream_adapters;
mod stream_failures;
mod stream_frames;
mod stream_handles;
mod streams;
mod udp;
#[cfg(unix)]
mod unix;
mod wakers;
#[cfg(unix)]
mod watch;
