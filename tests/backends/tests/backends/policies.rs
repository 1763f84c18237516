//! What the engine tells a policy, and does with its answers. `docs/policies.md` has whole examples.

use std::collections::VecDeque;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use loopgroup::policy::{Select, TaskQueue, Turn};
use loopgroup::{EventLoop, EventLoopGroup, Task, VirtualClock};

#[test]
fn a_strategy_is_told_of_the_last_turn_and_the_next_timer() {
    const SOON: Duration = Duration::from_secs(5);
    let (clock, (seen, turns)) = (VirtualClock::new(), mpsc::channel());
    let strategy = move || {
        let seen = seen.clone();
        move |turn: &Turn| seen.send(*turn).map_or(Select::Block, |()| Select::Poll)
    };
    let builder = EventLoopGroup::builder()
        .clock(&clock)
        .select_strategy(strategy);
    let mut manual = builder.build_manual().unwrap();
    let event_loop = manual.next().clone();
    let mut next_turn = || {
        manual.run_once(Duration::ZERO);
        let turn = turns.try_recv().unwrap();
        (turn.last_handled(), turn.time_to_next_timer())
    };
    (0..3).for_each(|_| event_loop.execute(|| ()).unwrap());
    assert_eq!(next_turn(), (0, None));
    assert_eq!(next_turn(), (3, None));

    let _timer = event_loop.schedule(SOON, || ()).unwrap();
    next_turn();
    // With a task waiting, too.
    event_loop.execute(|| ()).unwrap();
    let time = next_turn().1.unwrap();
    assert!(SOON / 2 < time && time <= SOON, "{time:?}");
    clock.advance(SOON);
    assert_eq!(next_turn().1, Some(Duration::ZERO));
    assert_eq!(next_turn(), (1, None));
}

#[derive(Default)]
struct KeepsTheNewest(Mutex<VecDeque<Task>>);

impl TaskQueue for KeepsTheNewest {
    fn push(&self, task: Task) -> Result<(), Task> {
        self.0.lock().unwrap().push_back(task);
        Ok(())
    }

    fn pop(&self) -> Option<Task> {
        self.0.lock().unwrap().pop_front()
    }

    fn shed(&self) -> Option<Task> {
        let mut tasks = self.0.lock().unwrap();
        (tasks.len() > 1).then(|| tasks.pop_front()).flatten()
    }
}

#[test]
fn the_destructor_of_a_shed_task_may_submit_and_panic() {
    struct Unruly(EventLoop);
    impl Drop for Unruly {
        fn drop(&mut self) {
            self.0.execute(|| ()).unwrap();
            panic!("in a destructor");
        }
    }
    let (reported, reports) = mpsc::channel();
    let builder = EventLoopGroup::builder().task_queue(KeepsTheNewest::default);
    let builder = builder.on_panic(move |report| reported.send(report.to_string()).unwrap());
    let mut manual = builder.build_manual().unwrap();
    let unruly = Unruly(manual.next().clone());
    manual.next().execute(move || drop(unruly)).unwrap();
    manual.next().execute(|| ()).unwrap();
    assert!(reports.try_recv().unwrap().contains("in a destructor"));

    manual.run_once(Duration::ZERO);
    let metrics = manual.metrics();
    assert_eq!(
        (
            metrics.tasks_run(),
            metrics.tasks_shed(),
            metrics.tasks_pending()
        ),
        (1, 2, 0)
    );
}
