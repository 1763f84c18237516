//! Echo servers with no runtime at all: what the kernel alone costs.
//!
//! They have no fairness, no back-pressure and no timers, and are fit for nothing but comparison.

mod buffers;
pub(crate) mod epoll;
pub(crate) mod uring;

pub(crate) use buffers::Layout;
