//! The bytes that cross the seam, and the pool that they return to.

mod aligned;
mod batch;
mod chunk;
mod panics;
mod pipe;
mod piped;
mod pipes;
mod pool;
mod small;

pub use batch::Batch;
pub use chunk::Chunk;
pub use piped::Piped;
pub use pool::BufferPool;
