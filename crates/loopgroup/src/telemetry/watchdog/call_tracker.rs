//! What one loop is running, for the watchdog to read.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use super::report::StallReport;
use crate::sync::primitives::lock;
use crate::telemetry::activity::Activity;
use crate::telemetry::stats::Counter;
use crate::time::clock::{Clock, Time};

/// Wakes the watchdog from its sleep without a deadline.
#[derive(Default)]
pub(super) struct Bell {
    /// The watchdog sets it, inspects every loop once more, and only then sleeps. So by the lock on
    /// its calls, a loop that starts one is either seen by that inspection, or sees this.
    pub(super) is_awaited: AtomicBool,
    pub(super) watchdog: OnceLock<Thread>,
}

impl Bell {
    pub(super) fn ring(&self) {
        self.is_awaited.store(false, Relaxed);
        self.watchdog.get().into_iter().for_each(Thread::unpark);
    }
}

#[repr(align(128))]
pub(crate) struct CallTracker {
    loop_index: usize,
    thread: OnceLock<Thread>,
    bell: Arc<Bell>,
    calls: Mutex<Calls>,
    /// Written by the watchdog.
    pub(crate) stalls: Counter,
}

#[derive(Default)]
struct Calls {
    /// The calls into user code that are under way. The outermost is first.
    nested: Vec<Call>,
    /// Due from the start of a call until the watchdog finds none that it might report.
    attention: Attention,
}

struct Call {
    activity: Activity,
    began: Time,
    /// It was named in a report, or a call inside it was.
    is_reported: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Attention {
    #[default]
    Done,
    Due,
}

/// What the watchdog finds on a loop.
pub(super) enum Finding {
    /// Nothing can stall before the bell rings.
    Quiet,
    /// Nothing can stall before this time.
    Active(Time),
    Stalled(StallReport),
}

impl CallTracker {
    pub(super) fn new(loop_index: usize, bell: Arc<Bell>) -> Self {
        Self {
            loop_index,
            thread: OnceLock::new(),
            bell,
            calls: Mutex::default(),
            stalls: Counter::default(),
        }
    }

    /// A call into user code begins.
    #[inline(never)]
    pub(crate) fn enter(&self, activity: Activity) {
        self.thread.get_or_init(thread::current);
        let mut calls = lock(&self.calls);
        calls.attention = Attention::Due;
        calls.nested.push(Call {
            activity,
            began: Clock::System.now(),
            is_reported: false,
        });
        drop(calls);
        if self.bell.is_awaited.load(Relaxed) {
            self.bell.ring();
        }
    }

    /// The innermost call has ended.
    #[inline(never)]
    pub(crate) fn leave(&self) {
        lock(&self.calls).nested.pop();
    }

    pub(super) fn inspect(&self, threshold: Duration) -> Finding {
        let mut calls = lock(&self.calls);
        if calls.attention == Attention::Done {
            return Finding::Quiet;
        }
        let now = Clock::System.now();
        let unreported = calls.nested.iter().position(|call| !call.is_reported);
        let (Some(oldest), Some(thread)) = (unreported, self.thread.get()) else {
            // More is likely to come, and one more look is cheaper than a bell for every call.
            calls.attention = Attention::Done;
            return Finding::Active(now.after(threshold));
        };
        let began = calls.nested[oldest].began;
        if now.since(began) < threshold {
            return Finding::Active(began.after(threshold));
        }
        self.stalls.add(1);
        // An inner call says more, unless it is just one of many short ones. One that is passed
        // over for being young stays unreported, in case it is the one that never returns.
        let is_culprit = |call: &Call| now.since(call.began) >= threshold / 2;
        let culprit = calls.nested.iter().rposition(is_culprit).unwrap_or(oldest);
        for call in &mut calls.nested[..=culprit] {
            call.is_reported = true;
        }
        Finding::Stalled(StallReport {
            loop_index: self.loop_index,
            thread: thread.clone(),
            activity: calls.nested[culprit].activity,
            duration: now.since(calls.nested[0].began),
        })
    }
}
