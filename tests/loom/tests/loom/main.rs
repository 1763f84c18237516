//! Runs the protocols of `crates/loopgroup/src/sync`, and core's `future_cell`, under loom. It tries
//! the interleavings of their threads, and the stale reads that the memory model allows.
//!
//! Each model is also run with one ordering weakened, and must then fail. That shows both that
//! the ordering is needed and that the model can see it.

mod bell;
mod promise;
mod quiescence;
mod shared_future;
mod submit_and_shutdown;
mod submit_and_sleep;
mod swap_queue;
mod sync;
mod write_and_close;
