use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use loopgroup_core::Role;

use crate::support::{GLANCE, Rig, Subject};

const DAY: Duration = Duration::from_secs(86_400);

/// Waits as a loop does for a timer, and counts the turns.
fn turns_to_sleep(rig: &mut Rig, delay: Duration) -> usize {
    let end = Instant::now() + delay;
    let mut turns = 0;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        rig.select(Some(left));
        rig.drain();
        turns += 1;
    }
    turns
}

/// Selects until another thread wakes the selector, a while later, and counts the turns.
fn turns_until_woken(rig: &mut Rig, timeout: Option<Duration>) -> usize {
    let waker = rig.waker();
    let (woken, was_woken) = mpsc::channel();
    thread::spawn(move || {
        thread::sleep(GLANCE / 5);
        let _ = woken.send(());
        waker.wake();
    });
    let mut turns = 0;
    while was_woken.try_recv().is_err() {
        rig.select(timeout);
        rig.drain();
        turns += 1;
    }
    turns
}

pub(crate) fn a_zero_timeout_never_blocks(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, _peer) = subject.connection();
    rig.read(&ours, Role::Stream);
    let timed_poll = |_| {
        let start = Instant::now();
        rig.poll();
        start.elapsed()
    };
    // A busy machine slows some of them down, never all.
    let fastest = (0..1000).map(timed_poll).min().unwrap();
    assert!(
        fastest < Duration::from_micros(900),
        "the fastest of 1000 took {fastest:?}"
    );
}

pub(crate) fn select_sleeps_until_its_timeout(subject: &Subject) {
    let mut rig = subject.rig();
    let turns: usize = (0..4).map(|_| turns_to_sleep(&mut rig, GLANCE / 2)).sum();
    assert!(turns <= 32, "4 timeouts took {turns} turns");
}

pub(crate) fn a_short_timeout_is_never_rounded_down_to_zero(subject: &Subject) {
    let mut rig = subject.rig();
    for micros in [300, 999, 1900] {
        let delay = Duration::from_micros(micros);
        let turns: usize = (0..12).map(|_| turns_to_sleep(&mut rig, delay)).sum();
        assert!(
            turns <= 12 * 5,
            "12 timeouts of {delay:?} took {turns} turns: it spins"
        );
    }
}

pub(crate) fn the_shortest_timeouts_still_end(subject: &Subject) {
    let mut rig = subject.rig();
    for nanos in [1, 999, 1000, 999_999] {
        let deadline = subject.deadline();
        rig.select(Some(Duration::from_nanos(nanos)));
        deadline.left("a timeout of less than 1 ms");
    }
}

pub(crate) fn a_timeout_of_any_length_is_taken(subject: &Subject) {
    let mut rig = subject.rig();
    let wraps_to_zero = [Duration::from_millis(1 << 32), Duration::from_secs(1 << 32)];
    let long = [
        DAY * 25 / 24,
        DAY * 25,
        DAY * 36_500,
        Duration::from_secs(i64::MAX as u64),
        Duration::MAX,
    ];
    for timeout in long
        .into_iter()
        .chain(wraps_to_zero)
        .map(Some)
        .chain([None])
    {
        let turns = turns_until_woken(&mut rig, timeout);
        assert!(
            turns <= 16,
            "`select({timeout:?})` returned {turns} times with no cause"
        );
    }
    let deadline = subject.deadline();
    turns_to_sleep(&mut rig, Duration::from_millis(10));
    deadline.left("a short timeout after a long one");
}

pub(crate) fn an_expired_timeout_leaves_the_selector_idle(subject: &Subject) {
    let mut rig = subject.rig();
    turns_to_sleep(&mut rig, Duration::from_micros(200));
    rig.waker().wake();
    rig.select(Some(Duration::from_micros(500)));
    let turns = turns_until_woken(&mut rig, None);
    assert!(
        turns <= 16,
        "`select(None)` returned {turns} times with no cause"
    );
}

#[cfg(unix)]
pub(crate) fn a_signal_neither_fails_select_nor_restarts_its_timeout(subject: &Subject) {
    subject.in_own_process(|| {
        let mut rig = subject.rig();
        subject.with_signals_at(crate::support::process::SignalTarget::this_thread(), || {
            turns_to_sleep(&mut rig, 4 * GLANCE);
        });
    });
}
