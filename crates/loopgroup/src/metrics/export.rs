//! Hands snapshots to the recorder of the `metrics` crate.

use ::metrics::{counter, describe_counter, describe_gauge, gauge};

use super::Metrics;
use crate::group::GroupHandle;
use crate::sync::primitives::lock;
use crate::telemetry::exported::Exported;

/// A name, a description, and how to read it.
type Series<T> = (&'static str, &'static str, fn(&Metrics) -> T);

#[rustfmt::skip]
const COUNTERS: [Series<u64>; 10] = [
    ("loopgroup_received_bytes_total", "Bytes received.", Metrics::bytes_received),
    ("loopgroup_sent_bytes_total", "Bytes sent.", Metrics::bytes_sent),
    ("loopgroup_tasks_run_total", "Tasks that have begun to run.", Metrics::tasks_run),
    ("loopgroup_tasks_rejected_total", "Tasks handed back.", Metrics::tasks_rejected),
    ("loopgroup_tasks_shed_total", "Tasks that a queue took and then gave up.", Metrics::tasks_shed),
    ("loopgroup_turns_total", "Turns of the loop.", Metrics::turns),
    ("loopgroup_wake_ups_total", "Returns from waiting.", Metrics::wake_ups),
    ("loopgroup_panics_total", "Panics contained.", Metrics::panics),
    ("loopgroup_stalls_total", "Stalls seen by the watchdog.", Metrics::stalls),
    ("loopgroup_accept_errors_total", "Failures to accept.", Metrics::accept_errors),
];

/// The busy time only grows, but the crate's counters take no fractions.
#[rustfmt::skip]
const GAUGES: [Series<f64>; 5] = [
    ("loopgroup_connections", "Open connections.", |it| it.connections as f64),
    ("loopgroup_queued_bytes", "Bytes waiting to be sent.", |it| it.bytes_queued as f64),
    ("loopgroup_tasks_pending", "Tasks waiting to run.", |it| it.tasks_pending as f64),
    ("loopgroup_timers", "Timers that are set.", |it| it.timers as f64),
    ("loopgroup_busy_seconds", "Time at work. Its rate is the busy share.", |it| it.busy_time.as_secs_f64()),
];

impl GroupHandle {
    /// Gives each loop's [`Metrics`] to the recorder of the [`metrics`](::metrics) crate, labelled
    /// with `group` = `name` and `loop` = its index. It needs the feature `metrics`.
    ///
    /// Call it before each scrape or on a timer. The group records itself only once more, at its
    /// end, so that no gauge keeps a stale value. A counter grows by what is new, so it carries on
    /// when a later group is recorded under the same name.
    pub fn record_metrics(&self, name: &str) {
        for (series, description, _) in COUNTERS {
            describe_counter!(series, description);
        }
        for (series, description, _) in GAUGES {
            describe_gauge!(series, description);
        }
        let mut exports = lock(self.exports());
        let is_first_time = !exports.contains_key(name);
        let of_loops = exports.entry(name.to_owned()).or_default();
        of_loops.resize_with(self.loops().len(), Exported::default);
        for (index, exported) in of_loops.iter_mut().enumerate() {
            // Asked for each time, since a recorder may forget a series that stands still.
            let labels = [("group", name.to_owned()), ("loop", index.to_string())];
            exported.counters = COUNTERS
                .map(|(series, ..)| counter!(series, &labels))
                .into();
            exported.gauges = GAUGES.map(|(series, ..)| gauge!(series, &labels)).into();
        }
        drop(exports);
        self.update_series(name);
        if is_first_time {
            let (group, name) = (self.clone(), name.to_owned());
            self.terminated()
                .on_complete(move |_| group.update_series(&name));
        }
    }

    fn update_series(&self, name: &str) {
        let mut exports = lock(self.exports());
        let of_loops = exports.get_mut(name).into_iter().flatten();
        for (exported, event_loop) in of_loops.zip(self.loops()) {
            // Taken under the lock, so that no snapshot is applied after a newer one.
            let snapshot = event_loop.metrics();
            exported.totals.resize(COUNTERS.len(), 0);
            let counters = exported.counters.iter().zip(&mut exported.totals);
            for ((counter, total), (_, _, read)) in counters.zip(COUNTERS) {
                let before = std::mem::replace(total, read(&snapshot));
                counter.increment(total.saturating_sub(before));
            }
            for (gauge, (_, _, read)) in exported.gauges.iter().zip(GAUGES) {
                gauge.set(read(&snapshot));
            }
        }
    }
}
