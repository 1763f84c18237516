//! One loop. It knows tasks, timers, futures and sources, but nothing of what a source is for.
//!
//! [`EventLoop`] is its face to every thread, [`Reactor`] is the state on its own thread, and
//! [`Runner`] takes the turns. The files that `reactor` imports hold plain state; those that
//! import it hold the steps of a turn, and the public API.

mod backlogs;
mod balancer;
mod blocking;
mod budget;
mod catch_up;
mod dispatch;
mod future_table;
mod futures;
mod handle;
mod interval;
mod loop_local;
mod panic_reporter;
mod reactor;
mod rejected;
mod run_queues;
mod runner;
mod schedule;
mod send_watch;
mod shared;
mod shutdown_notices;
mod sleep;
mod sources;
mod spawn;
mod timers;
mod waker;

pub(crate) use backlogs::Backlogs;
pub(crate) use balancer::Balancer;
pub(crate) use future_table::LoopWaker;
pub use handle::EventLoop;
pub use interval::{Interval, MissedTickBehavior, interval};
pub use loop_local::LoopLocal;
pub(crate) use panic_reporter::PanicHook;
pub(crate) use reactor::{Alarm, Reactor, TimerJob};
pub use rejected::Rejected;
pub(crate) use runner::{Progress, Runner};
pub use schedule::schedule_local;
pub(crate) use send_watch::SendTicket;
pub(crate) use shared::{Arrival, LoopShared, Settings};
pub use sleep::{Elapsed, Sleep, Timeout, lateness, now, sleep, sleep_until, timeout};
pub(crate) use sources::{Direction, Driver, Pass};
pub use spawn::{spawn_local, yield_now};
