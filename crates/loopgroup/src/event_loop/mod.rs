//! One loop. It knows tasks, timers, futures and sources, but nothing of what a source is for.
//!
//! [`EventLoop`] is its face to every thread, [`Reactor`] is the state on its own thread, and
//! [`Runner`] takes the turns.

mod balancer;
mod budget;
mod futures;
mod handle;
mod lanes;
mod loop_local;
mod reactor;
mod rejected;
mod runner;
mod schedule;
mod shared;
mod sleep;
mod sources;
mod spawn;
mod timers;
mod waker;

pub(crate) use self::reactor::Reactor;
pub(crate) use balancer::Balancer;
pub use handle::EventLoop;
pub use loop_local::LoopLocal;
pub use rejected::Rejected;
pub(crate) use runner::{Progress, Runner};
pub(crate) use shared::{Arrival, LoopShared, PanicHook, Settings};
pub use sleep::{Elapsed, Sleep, Timeout, now, sleep, sleep_until, timeout};
pub(crate) use sources::{Driver, Pass};
pub use spawn::{spawn_local, yield_now};
pub(crate) use timers::Alarm;
pub(crate) use waker::LoopWaker;
