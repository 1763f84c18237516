use std::io::{self, Write};
use std::panic::Location;
use std::time::{Duration, Instant};

use loopgroup::{
    BytesMut, ChannelContext, EventLoop, GroupBuilder, Handler, Pipeline, ServerBootstrap,
    StallReport, VirtualClock,
};
use support::{Journal, TestBackend, connect, eventually, on_every_backend, outcome, value};

use super::hold;
use crate::props::on_drop;

on_every_backend!(
    a_stuck_task_is_reported_once_with_its_origin_while_it_is_stuck,
    timers_and_futures_are_reported_with_their_origins,
    a_stuck_handler_is_reported_with_its_type_and_peer,
    after_an_upgrade_the_new_handler_is_named,
    short_calls_inside_a_long_one_neither_hide_it_nor_take_the_blame,
    a_call_that_sticks_inside_a_reported_one_is_reported_too,
    work_below_the_threshold_is_no_stall,
    a_panic_in_the_hook_or_in_a_task_does_not_blind_it,
    a_manual_loop_on_a_virtual_clock_is_watched_in_real_time,
);

const THRESHOLD: Duration = Duration::from_millis(10);
const TASK: &str = "stall: the task";

/// On a busy machine any call may stall, so a test picks out the reports that it is after.
#[derive(Clone, Default)]
struct Stalls(Journal<StallReport>);

impl Stalls {
    fn watch(&self, backend: &TestBackend) -> GroupBuilder {
        let reports = self.0.clone();
        let builder = backend.builder().threads(2).watchdog(THRESHOLD);
        builder.on_stall(move |report| reports.note(report.clone()))
    }

    /// Blocks until such a report comes.
    fn next(&self, wanted: impl Fn(&StallReport) -> bool) -> StallReport {
        let mut reports = std::iter::repeat_with(|| self.0.await_entry());
        reports.find(wanted).unwrap()
    }

    /// Blocks until a report begins with `text` and names the line that calls this. That line is to
    /// hand the loop the work. The task that carries a timer or a future there has the same line.
    #[track_caller]
    fn of_this_line(&self, text: &'static str) -> impl Fn() -> StallReport + Send + use<> {
        let (stalls, here) = (self.clone(), Location::caller());
        let is_here = move |it: &Location<'_>| (it.file(), it.line()) == (here.file(), here.line());
        move || {
            stalls.next(|report| {
                report.activity().location().is_some_and(is_here)
                    && report.to_string().starts_with(text)
            })
        }
    }
}

fn a_stuck_task_is_reported_once_with_its_origin_while_it_is_stuck(backend: &TestBackend) {
    let stalls = Stalls::default();
    let group = stalls.watch(backend).build().unwrap();
    let [other, stuck] = group.loops() else {
        unreachable!()
    };
    let (_held, line) = (hold(stuck), line!());
    let report = stalls.next(|_| true);
    let origin = report.activity().location().unwrap();
    assert_eq!(
        (report.loop_index(), origin.file(), origin.line()),
        (1, file!(), line)
    );
    assert!(report.thread().name().unwrap().ends_with("-2"));
    assert!(report.duration() >= THRESHOLD);
    // Each of these takes a threshold, and has the watchdog look at both loops.
    for _ in 0..3 {
        value(other.submit(stalls.of_this_line(TASK)).unwrap());
    }
    assert_eq!((stuck.metrics().stalls(), other.metrics().stalls()), (1, 3));
}

fn timers_and_futures_are_reported_with_their_origins(backend: &TestBackend) {
    let stalls = Stalls::default();
    let group = stalls.watch(backend).build().unwrap();
    let event_loop = group.next();
    let text = "stall: the timer set at ";
    let timer = event_loop.schedule(Duration::ZERO, stalls.of_this_line(text));
    assert!(value(timer.unwrap()).duration() >= THRESHOLD);
    let text = "stall: the future spawned at ";
    let future = event_loop.spawn(call(stalls.of_this_line(text)));
    assert!(value(future.unwrap()).duration() >= THRESHOLD);
}

async fn call<T>(work: impl Fn() -> T) -> T {
    work()
}

/// Blocks until it has been reported, and passes the report on.
struct Blocker(Stalls, Journal<StallReport>);

impl Handler for Blocker {
    type In = BytesMut;
    type Out = BytesMut;

    fn on_read(&mut self, _: &mut ChannelContext<'_, Self>, _: BytesMut) -> io::Result<()> {
        Ok(())
    }

    fn on_active(&mut self, _: &mut ChannelContext<'_, Self>) -> io::Result<()> {
        let name = Some(std::any::type_name::<Self>());
        self.1
            .note(self.0.next(|it| it.activity().handler() == name));
        Ok(())
    }
}

struct Upgrader(Option<Blocker>);

impl Handler for Upgrader {
    type In = BytesMut;
    type Out = BytesMut;

    fn on_read(&mut self, ctx: &mut ChannelContext<'_, Self>, _: BytesMut) -> io::Result<()> {
        ctx.upgrade(Pipeline::new().handler(self.0.take().unwrap()));
        Ok(())
    }
}

fn reports_the_blocker(backend: &TestBackend, pipeline: fn(Blocker) -> Pipeline<BytesMut>) {
    let (stalls, seen) = (Stalls::default(), Journal::new());
    let (group, reports) = (stalls.watch(backend).build().unwrap(), seen.clone());
    let server = ServerBootstrap::new(&group, &group)
        .child_handler(move |_| Ok(pipeline(Blocker(stalls.clone(), seen.clone()))))
        .bind("127.0.0.1:0")
        .unwrap();
    let mut client = connect(&server);
    client.write_all(b"!").unwrap();
    let peer = reports.await_entry().activity().peer();
    assert_eq!(peer, client.local_addr().ok());
}

fn a_stuck_handler_is_reported_with_its_type_and_peer(backend: &TestBackend) {
    reports_the_blocker(backend, |it| Pipeline::new().handler(it));
}

fn after_an_upgrade_the_new_handler_is_named(backend: &TestBackend) {
    reports_the_blocker(backend, |it| Pipeline::new().handler(Upgrader(Some(it))));
}

fn short_calls_inside_a_long_one_neither_hide_it_nor_take_the_blame(backend: &TestBackend) {
    let stalls = Stalls::default();
    let group = stalls.watch(backend).build().unwrap();
    // The loop makes a call of its own to drop a cancelled timer's closure.
    let churn = || {
        let here = EventLoop::current().unwrap();
        let before = here.metrics().stalls();
        eventually("the report", || {
            here.schedule(Duration::MAX, || ()).unwrap().cancel();
            here.metrics().stalls() > before
        });
    };
    eventually("a report that names the task", || {
        value(group.next().submit(churn).unwrap());
        let origin = stalls.next(|_| true).activity().location();
        origin.is_some_and(|it| it.file() == file!())
    });
}

fn a_call_that_sticks_inside_a_reported_one_is_reported_too(backend: &TestBackend) {
    let stalls = Stalls::default();
    let group = stalls.watch(backend).build().unwrap();
    let in_a_destructor = |it: &StallReport| it.activity().to_string() == "a destructor";
    let outer = move || {
        stalls.next(|it| it.activity().location().is_some());
        // The loop makes a call of its own to drop a cancelled timer's closure.
        let inner = on_drop(move || drop(stalls.next(in_a_destructor)));
        let timer = loopgroup::schedule_local(Duration::MAX, || drop(inner));
        timer.cancel()
    };
    assert!(value(group.next().submit(outer).unwrap()));
    assert_eq!(group.metrics().panics(), 0);
}

fn work_below_the_threshold_is_no_stall(backend: &TestBackend) {
    let group = backend.builder().threads(1).watchdog(Duration::MAX);
    let group = group.build().unwrap();
    let (held, began) = (hold(group.next()), Instant::now());
    eventually("time to pass", || began.elapsed() > THRESHOLD);
    drop(held);
    assert_eq!(group.metrics().stalls(), 0);
}

fn a_panic_in_the_hook_or_in_a_task_does_not_blind_it(backend: &TestBackend) {
    let stalls = Stalls::default();
    let reports = stalls.0.clone();
    let builder = stalls.watch(backend).on_stall(move |report| {
        reports.note(report.clone());
        panic!("on purpose");
    });
    let group = builder.threads(1).build().unwrap();
    for _ in 0..2 {
        outcome(group.next().submit(|| panic!("on purpose")).unwrap()).unwrap_err();
        value(group.next().submit(stalls.of_this_line(TASK)).unwrap());
    }
}

fn a_manual_loop_on_a_virtual_clock_is_watched_in_real_time(backend: &TestBackend) {
    let stalls = Stalls::default();
    let builder = stalls.watch(backend).clock(&VirtualClock::new());
    let mut manual = builder.build_manual().unwrap();
    let task = manual.next().submit(stalls.of_this_line(TASK)).unwrap();
    assert!(manual.run_until(task).unwrap().unwrap().duration() >= THRESHOLD);
}

#[cfg(target_os = "linux")]
#[test]
fn it_sleeps_while_the_loops_are_idle_and_ends_with_its_group() {
    use std::fs;

    let switches = || {
        let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
        let mut statuses = threads.flat_map(|it| fs::read_to_string(it.path().join("status")));
        let status = statuses.find(|it| it.contains("loopgroup-watch"))?;
        let is_asleep = status.contains("State:\tS");
        let line = status.lines().find(|it| it.starts_with("voluntary_ctxt"));
        line.filter(|_| is_asleep).map(str::to_owned)
    };
    support::alone(|| {
        support::assert_no_leak(|| {
            let group = loopgroup::EventLoopGroup::builder()
                .threads(2)
                .watchdog(THRESHOLD);
            let group = group.build().unwrap();
            value(group.next().submit(|| ()).unwrap());
            let mut last = (switches(), Instant::now());
            eventually("ten thresholds without a wake-up", || {
                if last.0.is_none() || switches() != last.0 {
                    last = (switches(), Instant::now());
                }
                last.1.elapsed() > 10 * THRESHOLD
            });
            let _held = hold(group.next());
            eventually("it to wake again", || group.metrics().stalls() > 0);
        });
    });
}
