//! The bytes that cross the seam, and the pool that they return to.

mod batch;
mod chunk;
mod panics;
mod pool;
mod small;

pub use batch::Batch;
pub use chunk::Chunk;
pub use pool::BufferPool;
