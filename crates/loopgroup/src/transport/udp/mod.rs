//! Datagrams, on top of a [`Watch`](super::Watch), so that they work on every backend.
//!
//! A *train* is a run of datagrams between the same two addresses that lie back to back in memory,
//! all of one size but for a shorter last one. With offload (GRO and GSO), a train passes through
//! the system's network stack as one packet.

mod batch;
mod datagram;
mod options;
mod socket;
mod system;

pub use batch::DatagramBatch;
pub use datagram::{Datagram, DatagramRef};
pub use options::UdpOptions;
pub use socket::UdpSocket;

/// No UDP header can state a greater length.
const MAX_DATAGRAM: usize = u16::MAX as usize;
