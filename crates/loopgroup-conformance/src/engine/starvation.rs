//! However much there is of one kind of work, the other kinds get their turns.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use loopgroup::{Bootstrap, EventLoop};

use crate::support::{Group, Script, Subject};

const DELAY: Duration = Duration::from_millis(10);

fn assert_all_else_goes_on(subject: &Subject, group: &Group) {
    let (record, peer) = subject.accepted(group, Script::echo());
    (0..3).for_each(|_| peer.ping());
    subject.value("a timer", &group.first().schedule(DELAY, || ()).unwrap());
    subject.run_on(group.first(), || ());
    drop(peer);
    record.wait_clean_end();
}

/// Endless work holds a graceful shutdown until its timeout, and no longer.
fn assert_shuts_down(subject: &Subject, group: &Group) {
    let terminated = group.shutdown_within(Duration::ZERO, DELAY);
    subject.value("the group to end", &terminated);
}

pub(crate) fn a_task_that_resubmits_itself_starves_nothing(subject: &Subject) {
    fn again() {
        let _ = EventLoop::current().unwrap().execute(again);
    }
    let group = subject.group(1);
    group.first().execute(again).unwrap();
    assert_all_else_goes_on(subject, &group);
    assert_shuts_down(subject, &group);
}

pub(crate) fn a_timer_that_is_always_due_starves_nothing(subject: &Subject) {
    fn again() {
        let _ = EventLoop::current()
            .unwrap()
            .schedule(Duration::ZERO, again);
    }
    let group = subject.group(1);
    group.first().execute(again).unwrap();
    assert_all_else_goes_on(subject, &group);
    assert_shuts_down(subject, &group);
}

pub(crate) fn a_flood_of_tasks_from_other_threads_starves_nothing(subject: &Subject) {
    /// It keeps the queue from running dry, and its memory bounded.
    const BACKLOG: usize = 2000;
    let group = subject.group(1);
    let queued = Arc::new(AtomicUsize::new(0));
    let flood = |_| {
        let (event_loop, queued) = (group.first().clone(), queued.clone());
        thread::spawn(move || {
            while !event_loop.is_shut_down() {
                if queued.load(SeqCst) >= BACKLOG {
                    thread::sleep(Duration::from_micros(50));
                    continue;
                }
                queued.fetch_add(1, SeqCst);
                let queued = queued.clone();
                let _ = event_loop.execute(move || _ = queued.fetch_sub(1, SeqCst));
            }
        })
    };
    let threads: Vec<_> = (0..4).map(flood).collect();
    assert_all_else_goes_on(subject, &group);
    assert_shuts_down(subject, &group);
    threads.into_iter().for_each(crate::support::join);
}

pub(crate) fn endless_ping_pong_delays_a_task_or_a_timer_by_a_few_turns(subject: &Subject) {
    const MAX_TURNS: usize = 4;
    subject.with_many_descriptors(|| {
        let group = subject.group(1);
        let [task, _] = turns_waited_in_ping_pong(subject, &group);
        assert!(task <= MAX_TURNS, "a task waited for {task} turns");
        assert_all_else_goes_on(subject, &group);
        drop(group);

        // A loop that a slow machine has held up serves every connection before it fires a timer.
        // On a clock that stands still, it is never held up.
        let (group, _clock) = subject.frozen_group(1);
        let [task, timer] = turns_waited_in_ping_pong(subject, &group);
        assert!(task <= MAX_TURNS, "a task waited for {task} turns");
        assert!(timer <= MAX_TURNS, "a timer waited for {timer} turns");
    });
}

/// Starts connections that echo to each other until the group ends. Returns how many turns a task
/// waits among them, and how many a timer that is due.
fn turns_waited_in_ping_pong(subject: &Subject, group: &Group) -> [usize; 2] {
    const PAIRS: usize = 100;
    let site = subject.site(group, Script::echo());
    let script = Script::echo();
    let dial = |_| subject.dial(Bootstrap::new(group), site.address, &script);
    let clients: Vec<_> = (0..PAIRS).map(dial).collect();
    for (connected, _) in &clients {
        subject.value("a connect", connected).write("x").unwrap();
    }
    clients.iter().for_each(|(_, it)| _ = it.wait_bytes(3));

    let counts = group.counts.clone();
    let (task, timer) = subject.run_on(group.first(), move || {
        let (event_loop, start) = (EventLoop::current().unwrap(), counts.turns());
        let waited = move || counts.turns() - start;
        let task = event_loop.submit(waited.clone()).unwrap();
        (task, event_loop.schedule(Duration::ZERO, waited).unwrap())
    });
    [("a task", task), ("a timer", timer)].map(|(what, promise)| subject.value(what, &promise))
}
