//! What futures allocate, and what a loop keeps after a burst. The loop runs on the test's thread.

use std::time::Duration;

use loopgroup::{EventLoop, ManualLoop, Promise, schedule_local, sleep, spawn_local, yield_now};

use crate::counter::{allocations, bytes_held};

const HOUR: Duration = Duration::from_secs(3600);
const BURST: usize = 100_000;

#[test]
fn a_future_with_its_promise_and_waker_is_one_allocation() {
    let spawners: [fn(&EventLoop) -> Promise<()>; 3] = [
        |_| spawn_local(yield_now()),
        |here| here.spawn(yield_now()).unwrap(),
        |here| here.spawn_with(yield_now).unwrap(),
    ];
    let run = ManualLoop::simulation(0).run_until(async {
        let here = EventLoop::current().unwrap();
        spawners[0](&here).await.unwrap();
        // A promise that is kept keeps its cell from being used again.
        let mut kept = Vec::with_capacity(400);
        for spawn in spawners {
            let mut spawn_and_await = async || {
                let mut promise = spawn(&here);
                (&mut promise).await.unwrap();
                kept.push(promise);
            };
            spawn_and_await().await;
            let before = allocations();
            for _ in 0..100 {
                spawn_and_await().await;
            }
            assert_eq!(allocations() - before, 100);
        }
        kept.clear();
        let before = allocations();
        for spawn in spawners.into_iter().cycle().take(300) {
            spawn(&here).await.unwrap();
        }
        assert_eq!(allocations(), before, "cells were not used again");
    });
    run.unwrap();
}

/// A timer and a future from the height of the burst stay, as a server's would.
#[track_caller]
fn assert_gives_back(one_of_burst: fn(&EventLoop)) {
    let mut simulation = ManualLoop::simulation(0);
    let before = bytes_held();
    let peak = simulation.run_until(async {
        let here = EventLoop::current().unwrap();
        (0..BURST).for_each(|_| one_of_burst(&here));
        spawn_local(sleep(HOUR));
        schedule_local(HOUR, || ());
        let peak = bytes_held() - before;
        sleep(Duration::from_secs(1)).await;
        peak
    });
    let (peak, kept) = (peak.unwrap(), bytes_held() - before);
    assert!(peak > 8 << 20 && kept < 2 << 20, "{kept} of {peak} bytes");
}

#[test]
fn a_burst_of_timers_is_given_back() {
    assert_gives_back(|_| drop(schedule_local(Duration::from_millis(1), || ())));
}

#[test]
fn a_burst_of_sleeping_futures_is_given_back() {
    assert_gives_back(|_| drop(spawn_local(sleep(Duration::from_millis(1)))));
}

#[test]
fn a_burst_of_tasks_is_given_back() {
    assert_gives_back(|here| here.execute(|| ()).unwrap());
}
