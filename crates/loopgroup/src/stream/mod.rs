//! Connections for `async` code. A stream reads its connection's own input, and writes its output.
//!
//! The loop, not the future, owns every operation in the kernel. So dropping a future loses no
//! byte, on any backend.

mod abroad;
mod consumer;
mod control;
mod framed;
mod halves;
mod io_traits;
mod layer;
mod opening;
mod owner;
mod reading;
mod relay;
mod route;
mod sendable;
mod whole;

pub use control::StreamControl;
pub use framed::Framed;
pub use halves::{ReadHalf, WriteHalf};
pub use relay::copy_bidirectional;
pub use sendable::SendStream;
pub use whole::Stream;
