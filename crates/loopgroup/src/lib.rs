//! A group of single-threaded loops that run tasks, timers and connections, in the manner of
//! Netty's. The backend, such as io_uring or epoll, is chosen when the group starts.
//!
//! ```no_run
//! use loopgroup::{EventLoopGroup, ServerBootstrap};
//!
//! fn main() -> std::io::Result<()> {
//!     let group = EventLoopGroup::new(0)?;
//!     ServerBootstrap::new(&group, &group)
//!         .child_stream(async |mut stream| {
//!             while let Some(bytes) = stream.recv().await? {
//!                 stream.send(bytes).await?;
//!             }
//!             Ok(())
//!         })
//!         .bind("127.0.0.1:7878")?
//!         .wait()
//! }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | run tasks, timers and futures | [`EventLoopGroup`], [`EventLoop`], [`Promise`] |
//! | serve or connect | [`ServerBootstrap`], [`Bootstrap`] |
//! | handle a connection in callbacks | [`Handler`], [`Pipeline`], [`Channel`] |
//! | read lines or frames, or notice silence | [`codec`] |
//! | handle it in `async` code | [`Stream`] |
//! | join two connections, as a proxy does | [`copy_bidirectional`] |
//! | send and receive datagrams | [`UdpSocket`] |
//! | change how a group works | [`GroupBuilder`], [`policy`], [`provider()`] |
//! | use crates that need a tokio runtime | `GroupBuilder::own_tokio`, with the feature `tokio-runtime` |
//! | stop on SIGINT or SIGTERM | [`GroupHandle::shutdown_on_signal`] |
//! | watch it in production | [`Metrics`], [`GroupBuilder::watchdog`] |
//! | test, or drive a loop yourself | [`EmbeddedChannel`], [`ManualLoop`], [`VirtualClock`] |

#![forbid(unsafe_code)]

mod address;
mod blocking;
mod channel;
pub mod codec;
mod connection;
mod driver;
mod embedded;
mod error;
mod event_loop;
mod group;
mod inbox;
mod memory;
mod metrics;
mod paged_slab;
mod panics;
mod pipeline;
mod promise;
mod providers;
mod shutdown;
mod stream;
mod sync;
mod telemetry;
mod thread_hooks;
mod time;
mod transport;

pub use address::{Address, MemoryAddress};
pub use channel::{
    Channel, ChannelEvent, ChannelGroup, ChannelId, ChannelOptions, LagPolicy, Pause, WriteError,
};
pub use connection::CloseReason;
pub use embedded::{EmbeddedChannel, EmbeddedStages};
pub use event_loop::{
    Elapsed, EventLoop, Interval, LoopLocal, MissedTickBehavior, Rejected, Sleep, Timeout,
    interval, lateness, now, schedule_local, sleep, sleep_until, spawn_local, timeout, yield_now,
};
pub use group::{EventLoopGroup, GroupBuilder, GroupHandle, ManualLoop, block_on};
pub use loopgroup_core::{
    Bytes, BytesMut, Capability, Chunk, Ready, SelectorProvider, Source, Task, policy,
};
pub use metrics::Metrics;
pub use pipeline::{
    Base, ChannelContext, ChannelTimer, Handler, Leftover, Pipeline, PipelineBuilder, StackOn,
    Stacked, Stage, StageContext, Stages,
};
pub use promise::{Completer, Promise, PromiseError};
pub use providers::{Backend, Providers, provider};
pub use shutdown::{ShutdownGuard, ShutdownReport};
pub use stream::{
    Framed, ReadHalf, SendStream, Stream, StreamControl, WriteHalf, copy_bidirectional,
};
pub use telemetry::activity::{Activity, PanicReport};
pub use telemetry::watchdog::StallReport;
pub use time::clock::VirtualClock;
pub use transport::{
    Bootstrap, Datagram, DatagramBatch, DatagramRef, Incoming, Server, ServerBootstrap, UdpOptions,
    UdpSocket, Watch,
};
