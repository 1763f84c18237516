//! The cost of a task that does next to nothing, from its submission to its end.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::mpsc;
use std::task::{Poll, Waker};
use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};

use crate::Runtime;
use crate::protocol::{report_nanos_each, rounds};

/// The name of the thread that submits in [`remote`]. The harness moves it to another core.
pub const PRODUCER: &str = "producer";

thread_local! {
    /// The sum of the numbers of the tasks that ran on this thread, and their count.
    static RAN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    /// The count at which to wake `WAITER`.
    static AWAITED: Cell<usize> = const { Cell::new(0) };
    static WAITER: Cell<Option<Waker>> = const { Cell::new(None) };
}

/// An event loop, as seen from another thread.
pub trait Remote: Send + 'static {
    /// Queues `task`. Tasks must run in order.
    fn submit(&self, task: impl FnOnce() + Send + 'static);
}

/// Queues bursts of tasks on the current loop, and waits for each burst. Reports nanoseconds a task.
pub async fn local(runtime: &impl Runtime, burst: usize) -> Result<()> {
    in_bursts(burst, |number| runtime.queue(move || record(number))).await
}

/// Like [`local`], but each task is a spawned future, in every runtime.
pub async fn futures(runtime: &impl Runtime, burst: usize) -> Result<()> {
    in_bursts(burst, |number| runtime.spawn(async move { record(number) })).await
}

async fn in_bursts(burst: usize, start_task: impl Fn(usize)) -> Result<()> {
    AWAITED.set(burst);
    for length in rounds() {
        let (length, start, mut count) = (length?, Instant::now(), 0);
        while count == 0 || start.elapsed() < length {
            (0..burst).for_each(&start_task);
            whole_burst().await;
            check(RAN.take(), burst)?;
            count += burst;
        }
        report_nanos_each(start.elapsed(), count);
    }
    Ok(())
}

/// Submits bursts of tasks from a new thread, and waits for each burst. Reports nanoseconds a task.
pub fn remote(event_loop: impl Remote, burst: usize) -> Result<()> {
    let producer = thread::Builder::new().name(PRODUCER.to_owned());
    let producer = producer.spawn(move || produce(&event_loop, burst))?;
    producer
        .join()
        .map_err(|_| anyhow!("a submission failed"))?
}

fn produce(event_loop: &impl Remote, burst: usize) -> Result<()> {
    for length in rounds() {
        let (length, start, mut count) = (length?, Instant::now(), 0);
        while count == 0 || start.elapsed() < length {
            for number in 0..burst {
                event_loop.submit(move || record(number));
            }
            let (sender, ran) = mpsc::channel();
            event_loop.submit(move || sender.send(RAN.take()).expect("the producer waits"));
            check(ran.recv()?, burst)?;
            count += burst;
        }
        report_nanos_each(start.elapsed(), count);
    }
    Ok(())
}

#[inline]
fn record(number: usize) {
    let (sum, count) = RAN.get();
    RAN.set((sum + number, count + 1));
    if count + 1 == AWAITED.get()
        && let Some(waiter) = WAITER.take()
    {
        waiter.wake();
    }
}

async fn whole_burst() {
    poll_fn(|context| {
        if RAN.get().1 >= AWAITED.get() {
            return Poll::Ready(());
        }
        WAITER.set(Some(context.waker().clone()));
        Poll::Pending
    })
    .await;
}

fn check((sum, count): (usize, usize), burst: usize) -> Result<()> {
    ensure!(
        (sum, count) == (burst * (burst - 1) / 2, burst),
        "not each of {burst} tasks ran once: {count} ran, and their numbers add up to {sum}"
    );
    Ok(())
}
