use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use loopgroup::{EventLoop, Promise};

use crate::support::{Subject, seed};

const MS: Duration = Duration::from_millis(1);
const DAY: Duration = Duration::from_secs(86_400);

#[track_caller]
fn assert_fires_no_earlier(subject: &Subject, event_loop: &EventLoop, delay: Duration) {
    let start = Instant::now();
    let timer = event_loop.schedule(delay, move || start.elapsed()).unwrap();
    let elapsed = subject.value("a timer", &timer);
    assert!(elapsed >= delay, "{delay:?} ended after {elapsed:?}");
}

type Tick = Box<dyn FnMut() + Send>;

/// When, in virtual milliseconds, a periodic timer starts each run, if they take `work`.
/// It is then cancelled, and must not run again.
fn starts_of_runs(
    subject: &Subject,
    work: &[u32],
    start: impl FnOnce(&EventLoop, Tick) -> Promise<()>,
) -> Vec<u128> {
    let (group, clock) = subject.frozen_group(1);
    let (origin, work_clock) = (clock.now(), clock.clone());
    let (started, starts) = mpsc::channel();
    let mut durations = Vec::from(work).into_iter();
    let tick = move || {
        let _ = started.send((work_clock.now() - origin).as_millis());
        work_clock.advance(MS * durations.next().unwrap_or(0));
    };
    let timer = start(group.first(), Box::new(tick));
    let mut seen = Vec::new();
    loop {
        // After a task, a loop sleeps only once no timer is due.
        subject.run_on(group.first(), || ());
        group.wait_asleep();
        seen.extend(starts.try_iter());
        if seen.len() >= work.len() || clock.now() - origin > 2000 * MS {
            break;
        }
        clock.advance(10 * MS);
    }
    assert!(timer.cancel());
    clock.advance(DAY);
    group.assert_idle();
    assert_eq!(
        starts.recv_timeout(subject.patience),
        Err(mpsc::RecvTimeoutError::Disconnected),
        "a cancelled timer must be dropped unrun"
    );
    seen
}

fn at_fixed_rate(event_loop: &EventLoop, tick: Tick) -> Promise<()> {
    let timer = event_loop.schedule_at_fixed_rate(Duration::ZERO, 100 * MS, tick);
    timer.unwrap()
}

pub(crate) fn a_timer_never_fires_early(subject: &Subject) {
    let group = subject.group(1);
    for micros in [0, 1, 50, 999, 1000, 1001, 1500, 20_000] {
        assert_fires_no_earlier(subject, group.first(), Duration::from_micros(micros));
    }
    group.assert_idle();
}

pub(crate) fn an_earlier_timer_from_another_thread_shortens_the_sleep(subject: &Subject) {
    let group = subject.group(1);
    let late = group.first().schedule(DAY, || ()).unwrap();
    group.assert_idle();
    assert_fires_no_earlier(subject, group.first(), 2 * MS);
    assert!(!late.is_done());
}

pub(crate) fn timers_below_a_millisecond_take_few_turns_each(subject: &Subject) {
    const TIMERS: usize = 60;
    fn chain(left: usize, done: Sender<()>) {
        let Some(left) = left.checked_sub(1) else {
            return done.send(()).unwrap();
        };
        let (event_loop, delay) = (EventLoop::current().unwrap(), Duration::from_micros(300));
        event_loop
            .schedule(delay, move || chain(left, done))
            .unwrap();
    }
    let group = subject.group(1);
    let (done, is_done) = mpsc::channel();
    group.first().execute(|| chain(TIMERS, done)).unwrap();
    subject.next("the last timer of a chain", &is_done);
    let turns = group.counts.turns();
    assert!(turns <= 5 * TIMERS, "{TIMERS} timers took {turns} turns");
}

pub(crate) fn a_fixed_rate_does_not_drift(subject: &Subject) {
    let starts = starts_of_runs(subject, &[50; 5], at_fixed_rate);
    assert_eq!(starts, [0, 100, 200, 300, 400]);
}

pub(crate) fn a_fixed_rate_catches_up_after_a_long_run(subject: &Subject) {
    let starts = starts_of_runs(subject, &[410, 0, 0, 0, 0, 0], at_fixed_rate);
    assert_eq!(starts, [0, 410, 410, 410, 410, 500]);
}

pub(crate) fn a_fixed_delay_counts_from_the_end_of_a_run(subject: &Subject) {
    let starts = starts_of_runs(subject, &[50; 3], |event_loop, tick| {
        let timer = event_loop.schedule_with_fixed_delay(Duration::ZERO, 100 * MS, tick);
        timer.unwrap()
    });
    assert_eq!(starts, [0, 150, 300]);
}

pub(crate) fn the_longest_timers_wait_quietly_and_can_be_cancelled(subject: &Subject) {
    let group = subject.group(1);
    // Each is in its turn the earliest, and so the timeout of a `select`.
    let timers = [Duration::MAX, DAY * 36_500, DAY * 25, DAY * 25 / 24].map(|delay| {
        let timer = group.first().schedule(delay, || ()).unwrap();
        subject.run_on(group.first(), || ());
        group.wait_asleep();
        timer
    });
    group.assert_idle();
    assert_fires_no_earlier(subject, group.first(), 2 * MS);
    for timer in timers {
        assert!(timer.cancel(), "a long timer has fired");
        subject.assert_cancelled("a long timer", &timer);
    }
}

pub(crate) fn thousands_of_periodic_timers_can_be_cancelled_as_they_run(subject: &Subject) {
    let group = subject.group(1);
    let (ticked, ticks) = mpsc::sync_channel(1);
    let start = |_| {
        let ticked = ticked.clone();
        let tick = move || _ = ticked.try_send(());
        group.first().schedule_at_fixed_rate(MS, MS, tick).unwrap()
    };
    let mut timers: Vec<_> = (0..2000).map(start).collect();
    fastrand::Rng::with_seed(seed()).shuffle(&mut timers);
    for some in timers.chunks(200) {
        subject.next("a tick", &ticks);
        assert!(some.iter().all(Promise::cancel), "a timer ended by itself");
    }
    for timer in &timers {
        subject.assert_cancelled("a periodic timer", timer);
    }
    group.assert_idle();
    drop(ticked);
    subject.deadline().poll("cancelled timers to be freed", || {
        ticks.try_recv() == Err(mpsc::TryRecvError::Disconnected)
    });
}

#[cfg(unix)]
pub(crate) fn signals_neither_hasten_nor_hold_up_a_timer(subject: &Subject) {
    subject.in_own_process(|| {
        let group = subject.group(1);
        let thread = subject.run_on(
            group.first(),
            crate::support::process::SignalTarget::this_thread,
        );
        subject.with_signals_at(thread, || {
            assert_fires_no_earlier(subject, group.first(), 50 * MS);
        });
    });
}
