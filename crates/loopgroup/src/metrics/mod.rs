//! Snapshots of what loops have counted.

#[cfg(feature = "metrics")]
mod export;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::event_loop::{EventLoop, LoopShared};
use crate::group::GroupHandle;
use crate::time::clock::Clock;

/// Defines [`Metrics`] from its counts, each with a method of the same name.
macro_rules! metrics {
    ($($(#[$doc:meta])+ $count:ident,)+) => {
        /// The figures of one loop, or their sums over a group. Counts run from the group's start.
        ///
        /// Taking them locks nothing and wakes nobody, and works while a loop is stuck. They are
        /// read one by one, so on a running loop they are not all of the same instant.
        ///
        /// ```
        /// let group = loopgroup::EventLoopGroup::new(2)?;
        /// let before = group.metrics();
        /// group.next().submit(|| ())?.wait()?;
        /// let after = group.metrics();
        /// assert_eq!(after.tasks_run() - before.tasks_run(), 1);
        /// println!("{:.0}% busy", 100.0 * after.busy_share_since(&before));
        /// # Ok::<(), std::io::Error>(())
        /// ```
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Metrics {
            $($count: u64,)+
            busy_time: Duration,
            /// Summed over the loops, as the busy time is.
            age: Duration,
        }

        impl Metrics {
            $(
                $(#[$doc])+
                pub fn $count(&self) -> u64 {
                    self.$count
                }
            )+

            fn plus(self, other: Self) -> Self {
                Self {
                    $($count: self.$count.wrapping_add(other.$count),)+
                    busy_time: self.busy_time + other.busy_time,
                    age: self.age + other.age,
                }
            }
        }
    };
}

metrics! {
    /// Connections that are open now.
    connections,
    /// Bytes that connections and UDP sockets have received.
    bytes_received,
    /// Bytes that the system has taken for sending.
    bytes_sent,
    /// Bytes that have reached a connection's queue on its loop, and that the system has yet to take.
    bytes_queued,
    /// Tasks that have begun to run. A timer or a future from another thread arrives as a task.
    tasks_run,
    /// Tasks that were accepted and have not begun. One that a queue of your own has thrown away
    /// counts until the loop next finds that queue empty.
    tasks_pending,
    /// Tasks that were handed back to their submitter.
    tasks_rejected,
    /// Tasks that a queue of your own took and then [shed](crate::policy::TaskQueue::shed). One that
    /// it dropped by itself counts once the loop next finds that queue empty.
    tasks_shed,
    /// Timers that were set at the end of the last turn, the time limits of connections included.
    timers,
    /// Turns taken. It stands still while a loop is idle or stuck.
    turns,
    /// Returns from a wait in which the loop was allowed to sleep.
    wake_ups,
    /// Panics that were contained.
    panics,
    /// Stalls that the [watchdog](crate::GroupBuilder::watchdog) has seen; 0 without one.
    stalls,
    /// Failures to accept a connection, each of which made its listener back off.
    accept_errors,
}

impl Metrics {
    /// The real time spent at work or stuck, rather than asleep or polling for nothing.
    ///
    /// What the system does inside the loop's wait is not counted. On io_uring that includes the
    /// copying of received and sent bytes.
    pub fn busy_time(&self) -> Duration {
        self.busy_time
    }

    /// The [busy time](Self::busy_time) as a share, from 0 to 1, of the time since the start.
    /// For a group it is the mean of its loops.
    pub fn busy_share(&self) -> f64 {
        self.busy_share_since(&Self::default())
    }

    /// Like [`busy_share`](Self::busy_share), since an `earlier` snapshot of the same loop or group.
    pub fn busy_share_since(&self, earlier: &Self) -> f64 {
        let period = self.age.saturating_sub(earlier.age);
        if period.is_zero() {
            return 0.0;
        }
        let busy = self.busy_time.saturating_sub(earlier.busy_time);
        busy.div_duration_f64(period).min(1.0)
    }

    fn of(shared: &LoopShared) -> Self {
        let stats = &shared.stats;
        Self {
            connections: stats.connections.get(),
            bytes_received: stats.bytes_received.get(),
            bytes_sent: stats.bytes_sent.get(),
            bytes_queued: stats.bytes_queued.get(),
            tasks_run: stats.tasks_run.get(),
            tasks_pending: pending_tasks(shared),
            tasks_rejected: shared.rejected.load(Relaxed) as u64,
            tasks_shed: shared.inbox.tasks_shed() + stats.tasks_evicted.get(),
            timers: stats.timers.get(),
            turns: stats.turns.get(),
            wake_ups: stats.wake_ups.get(),
            panics: shared.panics.count(),
            stalls: shared.call_tracker.as_ref().map_or(0, |it| it.stalls.get()),
            accept_errors: stats.accept_errors.get(),
            busy_time: shared.busy_time(),
            age: Clock::System.now().since(shared.created),
        }
    }
}

fn pending_tasks(shared: &LoopShared) -> u64 {
    let stats = &shared.stats;
    let came = (shared.inbox.tasks_queued()).wrapping_add(stats.local_tasks.get() as u32);
    let went = stats
        .tasks_run
        .get()
        .wrapping_add(stats.tasks_dropped.get())
        .wrapping_add(stats.tasks_evicted.get());
    // Tasks that come and go between the two readings can take it below zero.
    u64::try_from(came.wrapping_sub(went as u32).cast_signed()).unwrap_or(0)
}

impl EventLoop {
    /// The loop's figures, as of now.
    pub fn metrics(&self) -> Metrics {
        Metrics::of(&self.0)
    }
}

impl GroupHandle {
    /// The sums of the loops' [figures](EventLoop::metrics), as of now.
    pub fn metrics(&self) -> Metrics {
        let of_loops = self.loops().iter().map(EventLoop::metrics);
        of_loops.fold(Metrics::default(), Metrics::plus)
    }
}
