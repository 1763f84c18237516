//! Groups of loops: building, using and ending them.

mod builder;
mod ending;
mod environment;
mod handle;
mod manual;
mod opening;
mod owner;
mod shortcuts;
#[cfg(any(unix, windows))]
mod signals;
mod simulation;
mod threads;
#[cfg(feature = "tokio-runtime")]
mod tokio_runtime;

pub use builder::GroupBuilder;
pub use handle::GroupHandle;
pub use manual::ManualLoop;
pub use owner::EventLoopGroup;
pub use shortcuts::block_on;
