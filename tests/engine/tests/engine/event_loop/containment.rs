//! Listeners, wakers and policies are user code too: none ends a loop, and no wait in one hangs.

use std::future::pending;
use std::io::Read;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use loopgroup::policy::{self, Select, TaskQueue, TaskQueueFactory, Turn};
use loopgroup::{
    Bootstrap, EventLoopGroup, GroupBuilder, LoopLocal, Pipeline, PromiseError, ServerBootstrap,
    Task, sleep, spawn_local,
};
use support::{Echo, Journal, TestBackend, connect, on_every_backend, value};

use crate::props::{HOUR, MS, OnDrop, await_a_turn, occupy, on, on_drop};

on_every_backend!(
    a_listener_of_a_close_that_panics_reaches_the_hook_from_any_thread,
    a_waker_that_panics_is_reported_and_ends_no_loop,
    a_wait_in_a_listener_fails_on_any_thread,
);

/// A group of one loop, and the messages of the panics that its hook hears of.
fn hooked(builder: GroupBuilder) -> (EventLoopGroup, Journal<String>) {
    let panics = Journal::new();
    let journal = panics.clone();
    let builder = builder.on_panic(move |it| journal.note(it.message().to_owned()));
    (builder.threads(1).build().unwrap(), panics)
}

#[track_caller]
fn assert_ends_cleanly_after(group: EventLoopGroup, panics: &Journal<String>, expected: &[&str]) {
    assert_eq!(on(group.next(), || 7), 7);
    assert!(value(group.shutdown_gracefully()).is_clean());
    drop(group);
    assert_eq!(panics.take(), expected);
}

fn bomb(message: &'static str) -> OnDrop<impl FnOnce() + Send + Sync> {
    on_drop(move || panic!("{message}"))
}

struct Foreign<F>(F);

impl<F: Fn()> Wake for Foreign<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn leave_waker(future: Pin<&mut impl Future>, wake: impl Fn() + Send + Sync + 'static) {
    let waker = Waker::from(Arc::new(Foreign(wake)));
    assert!(future.poll(&mut Context::from_waker(&waker)).is_pending());
}

fn echo_server(group: &EventLoopGroup) -> loopgroup::Server {
    let server = ServerBootstrap::new(group, group);
    let server = server.child_handler(|_| Ok(Pipeline::new().handler(Echo)));
    server.bind("127.0.0.1:0").unwrap()
}

fn a_listener_of_a_close_that_panics_reaches_the_hook_from_any_thread(backend: &TestBackend) {
    let (group, panics) = hooked(backend.builder());
    let server = echo_server(&group);
    let pipeline = || Ok(Pipeline::new().handler(Echo));
    let channel = value(Bootstrap::new(&group).connect(server.local_addr(), pipeline));
    channel.closed().add_listener(|_| panic!("channel"));
    channel.abort();
    assert_eq!(panics.await_entry(), "channel");
    server.close().add_listener(|_| panic!("server"));
    assert_eq!(panics.await_entry(), "server");
    // These run on this thread.
    channel.closed().add_listener(|_| panic!("late"));
    server.closed().add_listener(|_| panic!("later"));
    (group.shutdown_requested()).add_listener(|_| panic!("shutdown"));
    assert_ends_cleanly_after(group, &panics, &["late", "later", "shutdown"]);
}

#[test]
fn every_listener_that_panics_is_reported() {
    let (group, panics) = hooked(EventLoopGroup::builder());
    let (completer, promise) = group.next().promise();
    promise.add_listener(|_| panic!("first"));
    promise.add_listener(|_| panic!("second"));
    completer.complete(());
    value(promise);
    assert_ends_cleanly_after(group, &panics, &["first", "second"]);
}

fn a_waker_that_panics_is_reported_and_ends_no_loop(backend: &TestBackend) {
    let (group, panics) = hooked(backend.builder());
    let busy = occupy(group.next());
    let (mut task, woken) = (group.next().submit(|| ()).unwrap(), Journal::new());
    let journal = woken.clone();
    leave_waker(Pin::new(&mut task), || panic!("task"));
    leave_waker(Pin::new(&mut task), move || journal.note(()));
    drop(busy);
    assert_eq!(panics.await_entry(), "task");
    woken.await_entry();

    let (completer, mut promise) = group.next().promise();
    leave_waker(Pin::new(&mut promise), || panic!("off the loop"));
    assert!(completer.complete(()));
    assert_eq!(panics.await_entry(), "off the loop");

    let server = echo_server(&group);
    let mut closed = server.closed();
    leave_waker(Pin::new(&mut closed), || panic!("closed"));
    server.close();
    assert_eq!(panics.await_entry(), "closed");

    let sleeper = group.next().spawn_with(async || {
        let (mut nap, held) = (pin!(sleep(MS)), bomb("its destructor"));
        leave_waker(nap.as_mut(), move || {
            let _held = &held;
            panic!("sleep")
        });
        pending::<()>().await;
    });
    assert_eq!(panics.await_entries(2), ["sleep", "its destructor"]);
    assert!(!sleeper.unwrap().is_done());
    assert_ends_cleanly_after(group, &panics, &[]);
}

fn a_wait_in_a_listener_fails_on_any_thread(backend: &TestBackend) {
    let (group, answers) = (backend.group(1), Journal::new());
    let server = echo_server(&group);
    let mut client = connect(&server);
    let wait_for = |promise: loopgroup::Promise<()>| {
        let answers = answers.clone();
        move |_| answers.note(matches!(promise.wait(), Err(PromiseError::WouldDeadlock)))
    };
    let (_never, unending) = group.next().promise();
    let task = group.next().submit(|| ()).unwrap();
    task.on_complete(wait_for(unending));
    assert!(answers.await_entry());

    // This one runs here, inside the very call that is to end what it waits for.
    let (first, second) = (group.shutdown_requested(), group.shutdown_requested());
    first.on_complete(wait_for(second));
    let terminated = group.shutdown_gracefully();
    assert!(answers.await_entry());
    let _ = client.read(&mut [0]);
    drop(client);
    // The thread may wait again once the listener has returned.
    terminated.wait().unwrap();
}

#[test]
fn a_strategy_that_panics_is_reported_once_and_replaced() {
    let strategy = || {
        let held = bomb("its destructor");
        move |_: &Turn| -> Select {
            let _held = &held;
            panic!("select")
        }
    };
    let (group, panics) = hooked(EventLoopGroup::builder().select_strategy(strategy));
    await_a_turn(group.next());
    assert_ends_cleanly_after(group, &panics, &["select", "its destructor"]);
}

/// Its first `pop`s panic.
struct Flaky(Box<dyn TaskQueue>, AtomicUsize);

impl TaskQueue for Flaky {
    fn push(&self, task: Task) -> Result<(), Task> {
        self.0.push(task)
    }

    fn pop(&self) -> Option<Task> {
        let panics = self.1.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1));
        assert!(panics.is_err(), "pop");
        self.0.pop()
    }
}

fn with_flaky_queue(panics: usize) -> (EventLoopGroup, Journal<String>) {
    let queue = move || Flaky(policy::unbounded().new_queue(), panics.into());
    hooked(EventLoopGroup::builder().task_queue(queue))
}

#[test]
fn a_queue_that_panics_is_asked_again_and_loses_no_task() {
    let (group, panics) = with_flaky_queue(2);
    assert_ends_cleanly_after(group, &panics, &["pop"; 2]);
}

#[test]
fn a_queue_that_keeps_panicking_gives_way_to_the_default() {
    let (group, panics) = with_flaky_queue(usize::MAX);
    let stranded = group.next().submit(|| ()).unwrap();
    assert_eq!(panics.await_entries(3), ["pop"; 3]);
    let stranded = support::outcome(stranded);
    assert!(matches!(stranded, Err(PromiseError::Cancelled)));
    await_a_turn(group.next());
    assert_ends_cleanly_after(group, &panics, &[]);
}

#[test]
fn a_future_and_its_output_may_both_panic_as_they_are_dropped() {
    let (group, panics) = hooked(EventLoopGroup::builder());
    on(group.next(), || {
        let held = bomb("future");
        let future = std::future::poll_fn(move |_| {
            let _held = &held;
            std::task::Poll::Ready(bomb("output"))
        });
        let promise = std::rc::Rc::new(std::cell::Cell::new(None));
        // The future holds its own promise, so that the loop is left with the output.
        let slot = promise.clone();
        promise.set(Some(spawn_local(Holding(future, slot))));
    });
    await_a_turn(group.next());
    assert_ends_cleanly_after(group, &panics, &["future", "output"]);
}

struct Holding<F, T>(F, T);

impl<F: Future + Unpin, T: Unpin> Future for Holding<F, T> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> std::task::Poll<F::Output> {
        Pin::new(&mut self.0).poll(cx)
    }
}

#[test]
fn a_destructor_that_keeps_making_work_cannot_hold_up_the_end() {
    static PHOENIX: LoopLocal<OnDrop<fn()>> = LoopLocal::new(|| on_drop(|| PHOENIX.with(|_| ())));
    let (group, panics) = hooked(EventLoopGroup::builder().shutdown_timeout(HOUR));
    on(group.next(), || PHOENIX.with(|_| ()));
    assert_ends_cleanly_after(group, &panics, &[]);
}
