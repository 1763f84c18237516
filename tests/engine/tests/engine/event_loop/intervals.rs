//! `interval`, and `Sleep::reset`.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use loopgroup::MissedTickBehavior::{self, Burst, Delay, Skip};
use loopgroup::{ManualLoop, interval, now, sleep, spawn_local, timeout};
use support::value;

use crate::props::{HOUR, MS, Simulation, ZERO};

fn simulate<T>(future: impl Future<Output = T>) -> T {
    ManualLoop::simulation(0).run_until(future).unwrap()
}

/// When each tick was due, and when it came, if the second is taken at 35 ms.
fn ticks(behavior: MissedTickBehavior) -> Vec<(u128, u128)> {
    simulate(async {
        let (mut interval, began, mut ticks) = (interval(10 * MS), now(), Vec::new());
        interval.set_missed_tick_behavior(behavior);
        for pause in [35 * MS, ZERO, ZERO, ZERO, ZERO] {
            let due = interval.tick().await;
            ticks.push(((due - began).as_millis(), (now() - began).as_millis()));
            sleep(pause).await;
        }
        ticks
    })
}

#[test]
fn missed_ticks_come_in_a_burst_or_are_delayed_or_skipped() {
    let expected = [
        (Burst, [(0, 0), (10, 35), (20, 35), (30, 35), (40, 40)]),
        (Delay, [(0, 0), (10, 35), (45, 45), (55, 55), (65, 65)]),
        (Skip, [(0, 0), (10, 35), (40, 40), (50, 50), (60, 60)]),
    ];
    for (behavior, expected) in expected {
        assert_eq!(ticks(behavior), expected, "{behavior:?}");
    }
}

#[test]
fn a_dropped_tick_is_not_lost_and_a_reset_starts_a_whole_period() {
    simulate(async {
        let (mut interval, began) = (interval(10 * MS), now());
        interval.tick().await;
        assert!(timeout(4 * MS, interval.tick()).await.is_err());
        assert_eq!(interval.tick().await, began + 10 * MS);
        assert!(timeout(4 * MS, interval.tick()).await.is_err());
        interval.reset();
        assert_eq!(interval.tick().await, began + 24 * MS);
    });
}

#[test]
fn the_shortest_and_the_longest_period_neither_panic_nor_hang() {
    simulate(async {
        let (mut shortest, mut longest) = (interval(ZERO), interval(Duration::MAX));
        shortest.set_missed_tick_behavior(Skip);
        longest.set_missed_tick_behavior(Skip);
        let first = shortest.tick().await;
        assert_eq!(shortest.tick().await - first, Duration::from_nanos(1));
        longest.tick().await;
        assert!(timeout(HOUR, longest.tick()).await.is_err());
    });
}

#[test]
fn a_reset_moves_a_sleep_either_way_without_a_new_poll() {
    for (first, second) in [(HOUR, MS), (MS, HOUR)] {
        simulate(async {
            let (nap, began) = (Arc::new(Mutex::new(sleep(first))), now());
            let shared = nap.clone();
            let waiter = spawn_local(poll_fn(move |cx| {
                Pin::new(&mut *shared.lock().unwrap()).poll(cx)
            }));
            sleep(MS / 2).await;
            nap.lock().unwrap().reset(began + second);
            waiter.await.unwrap();
            assert_eq!(now() - began, second);
        });
    }
}

#[test]
fn a_sleep_that_has_ended_can_be_reset() {
    simulate(async {
        let (mut nap, began) = (sleep(MS), now());
        (&mut nap).await;
        nap.reset(began + HOUR);
        nap.await;
        assert_eq!(now() - began, HOUR);
    });
}

#[test]
fn a_reset_from_outside_the_loop_reaches_the_future_that_waits() {
    let (mut sim, nap) = (Simulation::new(), Arc::new(Mutex::new(sleep(HOUR))));
    let shared = nap.clone();
    let wait = poll_fn(move |cx| Pin::new(&mut *shared.lock().unwrap()).poll(cx));
    let waiter = sim.event_loop.spawn(wait).unwrap();
    sim.settle();
    nap.lock().unwrap().reset(sim.clock.now() + 2 * MS);
    sim.advance(MS);
    assert!(!waiter.is_done());
    sim.advance(MS);
    value(waiter);
    assert_eq!(sim.event_loop.metrics().timers(), 0);
}
