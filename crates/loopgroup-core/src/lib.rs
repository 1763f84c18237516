//! The contracts of loopgroup. This crate has no loop: programs depend on `loopgroup`, and
//! backends and policies depend on this crate alone.
//!
//! | To change | Implement |
//! |---|---|
//! | how a loop waits, on a readiness interface | [`Poller`], lifted by [`PollingSelector`] |
//! | how a loop waits, on a completion interface | [`Selector`] |
//! | which selector a loop opens | [`SelectorProvider`] |
//! | whether a turn blocks | [`SelectStrategy`] |
//! | where tasks wait | [`TaskQueue`] |
//! | what happens to a refused task | [`RejectedExecutionHandler`] |
//! | which loop gets the next piece of work | [`Chooser`] |
//! | which threads run the loops | [`Executor`], [`ThreadFactory`] |

mod buffer;
#[doc(hidden)]
pub mod file;
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod future_cell;
pub mod policy;
mod readiness;
mod seam;
#[cfg(target_os = "linux")]
mod sigpipe;
mod task;
#[doc(hidden)]
pub mod udp;

/// The loom models compile `future_cell` against their own.
mod primitives {
    pub(crate) use std::sync::atomic::{AtomicU32, Ordering};
}

pub use buffer::{Batch, BufferPool, Chunk, Piped};
pub use bytes::{Bytes, BytesMut};
#[doc(no_inline)]
pub use policy::{
    Chooser, ChooserFactory, Executor, RejectedExecutionHandler, SelectStrategy,
    SelectStrategyFactory, TaskQueue, TaskQueueFactory, ThreadFactory,
};
pub use readiness::{BulkReads, PollEvents, Poller, PollingSelector, Trigger};
pub use seam::{
    Accepted, Capability, Event, Interest, Op, Ready, Received, Refused, Role, Selector,
    SelectorConfig, SelectorProvider, Sent, Source, Token, TokenMap,
};
pub use task::Task;
