//! What reaches the recorder of the `metrics` crate, and gauges that must return to zero.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use ::metrics::{
    Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit,
    with_local_recorder,
};
use loopgroup::policy::TaskQueue;
use loopgroup::{EventLoopGroup, GroupHandle, Task};
use support::{TestBackend, eventually, on_every_backend, value};

use super::hold;
use crate::props::{HOUR, on};

on_every_backend!(tasks_that_a_users_queue_throws_away_do_not_stay_pending);

#[derive(Default)]
struct Series(Mutex<HashMap<Key, Arc<AtomicU64>>>);

impl Series {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let mut cells = self.0.lock().unwrap();
        cells.entry(key.clone()).or_default().clone()
    }

    fn record(&self, group: &GroupHandle, name: &str) {
        with_local_recorder(self, || group.record_metrics(name));
    }

    fn of_first_loop(&self, series: &'static str, group: &'static str) -> u64 {
        let key = Key::from_parts(series, &[("group", group), ("loop", "0")]);
        self.0.lock().unwrap()[&key].load(SeqCst)
    }
}

impl Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata) -> Histogram {
        Histogram::noop()
    }
}

const TASKS_RUN: &str = "loopgroup_tasks_run_total";

fn group_that_has_run(tasks: usize) -> EventLoopGroup {
    let group = EventLoopGroup::new(1).unwrap();
    (0..tasks).for_each(|_| on(group.next(), || ()));
    group
}

#[test]
fn a_counter_carries_on_across_groups_of_one_name() {
    let series = Series::default();
    let first = group_that_has_run(50);
    for name in ["workers", "workers", "alias"] {
        series.record(&first, name);
        assert_eq!(series.of_first_loop(TASKS_RUN, name), 50);
    }
    let ended = first.handle();
    drop(first);
    series.record(&group_that_has_run(10), "workers");
    series.record(&ended, "workers");
    assert_eq!(series.of_first_loop(TASKS_RUN, "workers"), 60);
}

#[test]
fn a_group_that_ends_leaves_its_last_counts_and_no_stale_gauge() {
    let (series, group) = (Series::default(), group_that_has_run(0));
    let timers = || f64::from_bits(series.of_first_loop("loopgroup_timers", "workers"));
    group.next().schedule(HOUR, || ()).unwrap();
    eventually("the timer", || group.metrics().timers() == 1);
    series.record(&group, "workers");
    let recorded = series.of_first_loop(TASKS_RUN, "workers");
    assert_eq!(timers(), 1.0);
    on(group.next(), || ());
    drop(group);
    assert_eq!(timers(), 0.0);
    assert_eq!(series.of_first_loop(TASKS_RUN, "workers"), recorded + 1);
}

#[derive(Default)]
struct KeepsTheNewestTwo(Mutex<VecDeque<Task>>);

impl TaskQueue for KeepsTheNewestTwo {
    fn push(&self, task: Task) -> Result<(), Task> {
        let mut tasks = self.0.lock().unwrap();
        if tasks.len() == 2 {
            tasks.pop_front();
        }
        tasks.push_back(task);
        Ok(())
    }

    fn pop(&self) -> Option<Task> {
        self.0.lock().unwrap().pop_front()
    }
}

fn tasks_that_a_users_queue_throws_away_do_not_stay_pending(backend: &TestBackend) {
    let builder = backend.builder().task_queue(KeepsTheNewestTwo::default);
    let group = builder.threads(1).build().unwrap();
    let overflow = |pending| {
        let held = hold(group.next());
        group.next().execute(|| ()).unwrap();
        assert_eq!(group.metrics().tasks_pending(), 1);
        (1..pending).for_each(|_| group.next().execute(|| ()).unwrap());
        held
    };
    drop(overflow(10));
    eventually("the gauge", || group.metrics().tasks_pending() == 0);

    let held = overflow(5);
    let terminated = group.shutdown_now();
    drop(held);
    value(terminated);
    assert_eq!(group.metrics().tasks_pending(), 0);
}
