//! What timers cost, and how late they fire.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::Runtime;
use crate::protocol::{report_nanos_each, rounds};

/// The delay whose lateness is measured.
const SHORT: Duration = Duration::from_micros(200);
/// Timers replaced between two yields, which let a runtime do what it has put off.
const BATCH: usize = 1000;

/// Keeps `pending` timers set, and again and again replaces the oldest, as a server does with its
/// connections' timeouts. Reports nanoseconds for one cancel and one set.
pub async fn churn(runtime: &impl Runtime, pending: usize) -> Result<()> {
    // Boxed once: no contestant pays for an allocation that its timer does not need.
    let mut timers = Vec::from_iter((0..pending).map(|_| Box::pin(runtime.sleep(far_off(0)))));
    let mut serial = 0;
    let mut replace = async |count: usize| {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let mut context = Context::from_waker(&waker);
        for _ in 0..count {
            let mut timer = timers[serial % pending].as_mut();
            timer.set(runtime.sleep(far_off(serial)));
            ensure!(timer.poll(&mut context).is_pending(), "a timer fired early");
            serial += 1;
        }
        yield_now().await;
        Ok(())
    };
    replace(pending).await?;
    for length in rounds() {
        let (length, start, mut count) = (length?, Instant::now(), 0);
        while count == 0 || start.elapsed() < length {
            replace(BATCH).await?;
            count += BATCH;
        }
        let time = start.elapsed();
        // Timers must still work after all that.
        lateness_of_one(runtime).await?;
        report_nanos_each(time, count);
    }
    Ok(())
}

/// Sets `count` sleeps, each in a box of its own, and then drops them all. Reports nanoseconds a sleep.
pub async fn set_and_drop(runtime: &impl Runtime, count: usize) -> Result<()> {
    let mut sleeps = Vec::with_capacity(count);
    for length in rounds() {
        let (length, start, mut done) = (length?, Instant::now(), 0);
        while done == 0 || start.elapsed() < length {
            let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
            for serial in 0..count {
                let mut sleep = Box::pin(runtime.sleep(far_off(serial)));
                let polled = sleep.as_mut().poll(&mut Context::from_waker(&waker));
                ensure!(polled.is_pending(), "a timer fired early");
                sleeps.push(sleep);
            }
            sleeps.clear();
            yield_now().await;
            done += count;
        }
        let time = start.elapsed();
        lateness_of_one(runtime).await?;
        report_nanos_each(time, done);
    }
    Ok(())
}

/// Sleeps for 200 µs, again and again. Reports the median lateness in microseconds.
pub async fn lateness(runtime: &impl Runtime) -> Result<()> {
    for length in rounds() {
        let (length, start, mut all) = (length?, Instant::now(), Vec::new());
        while all.is_empty() || start.elapsed() < length {
            all.push(lateness_of_one(runtime).await?);
        }
        all.sort_unstable();
        println!("{}", all[all.len() / 2].as_secs_f64() * 1e6);
    }
    Ok(())
}

async fn lateness_of_one(runtime: &impl Runtime) -> Result<Duration> {
    let start = Instant::now();
    runtime.sleep(SHORT).await;
    let slept = start.elapsed();
    ensure!(slept >= SHORT, "a sleep of {SHORT:?} took only {slept:?}");
    Ok(slept - SHORT)
}

/// Scattered over a minute, an hour from now.
fn far_off(serial: usize) -> Duration {
    Duration::from_millis(3_600_000 + serial as u64 * 7919 % 60_000)
}

async fn yield_now() {
    let mut polls = 0;
    poll_fn(|context| {
        polls += 1;
        if polls > 1 {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
