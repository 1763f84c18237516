//! The protocols between threads.
//!
//! Each file here imports only `std` and its neighbours, so that the loom models in `tests/loom`
//! compile the same text against loom's primitives.

pub(crate) mod gate;
pub(crate) mod mailbox;
pub(crate) mod pressure;
pub(crate) mod primitives;
pub(crate) mod promise_cell;
pub(crate) mod quiescence;
pub(crate) mod swap_queue;
