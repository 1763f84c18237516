//! The state of a loop on its own thread.
//!
//! No `RefCell` here is borrowed while user code runs, or while a user's value is dropped.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;

use loopgroup_core::{BufferPool, Capability, Op, Refused, Selector, Task, Token};

use super::future_table::{FutureTable, LoopWaker};
use super::send_watch::SendWatch;
use super::shared::LoopShared;
use super::shutdown_notices::ShutdownNotices;
use super::sources::{Driver, Sources};
use crate::inbox::{Inbox, Serving};
use crate::panics;
use crate::sync::gate::Posted;
use crate::telemetry::activity::{Activity, ReportPanic};
use crate::telemetry::stats::Stats;
use crate::time::clock::{Clock, Time};
use crate::time::wheel::{Compact, Wheel};

const OFF_LOOP: &str = "needs the thread of an event loop; use `EventLoop::spawn` or `block_on`";

thread_local! {
    static CURRENT: RefCell<Option<Rc<Reactor>>> = const { RefCell::new(None) };
}

/// What a timer does when it is due.
pub(crate) enum Alarm {
    Wake(LoopWaker),
    Job(Box<dyn TimerJob>),
    /// Calls `on_alarm` of a source's driver, with the tag.
    Source(Token, u32),
}

impl Compact for Alarm {
    #[inline]
    fn into_number(self) -> Result<u32, Self> {
        match self {
            Self::Wake(LoopWaker::Own(index)) => Ok(index),
            other => Err(other),
        }
    }

    #[inline]
    fn from_number(index: u32) -> Self {
        Self::Wake(LoopWaker::Own(index))
    }
}

pub(crate) trait TimerJob {
    fn fire(self: Box<Self>, reactor: &Reactor);
}

pub(crate) struct Reactor {
    pub(crate) shared: Arc<LoopShared>,
    pub(crate) pool: BufferPool,
    pub(crate) clock: Clock,
    pub(crate) sends: SendWatch,
    pub(super) sources: Sources,
    pub(super) shutdown_notices: ShutdownNotices,
    pub(super) timers: RefCell<Wheel<Alarm>>,
    /// The reference that the last cancelled `Sleep` held. The next is spared two atomic operations.
    pub(super) spare_shared: Cell<Option<Arc<LoopShared>>>,
    pub(super) futures: FutureTable,
    pub(super) tasks: RefCell<VecDeque<Task>>,
    pub(super) locals: RefCell<Vec<Option<Rc<dyn Any>>>>,
}

impl Reactor {
    pub(super) fn new(
        shared: Arc<LoopShared>,
        selector: Box<dyn Selector>,
        pool: BufferPool,
    ) -> Self {
        Self {
            clock: shared.settings.clock.clone(),
            shared,
            pool,
            sends: SendWatch::default(),
            sources: Sources::new(selector),
            shutdown_notices: ShutdownNotices::default(),
            timers: RefCell::new(Wheel::new()),
            spare_shared: Cell::new(None),
            futures: FutureTable::default(),
            tasks: RefCell::default(),
            locals: RefCell::default(),
        }
    }

    /// Calls `action` with the loop that this thread is running, if there is one.
    #[inline]
    pub(crate) fn try_with<R>(action: impl FnOnce(&Rc<Self>) -> R) -> Option<R> {
        let current = CURRENT.try_with(|current| current.borrow().clone());
        current.ok().flatten().map(|reactor| action(&reactor))
    }

    /// Like `try_with`, but off a loop it panics, and names `what` the caller was doing.
    #[inline]
    #[track_caller]
    pub(crate) fn with<R>(what: &str, action: impl FnOnce(&Rc<Self>) -> R) -> R {
        match Self::try_with(action) {
            Some(result) => result,
            None => off_loop(what),
        }
    }

    /// The loop that this thread is running, for callers that can return an error.
    pub(crate) fn current() -> io::Result<Rc<Self>> {
        Self::try_with(Rc::clone).ok_or_else(|| io::Error::other(format!("this call {OFF_LOOP}")))
    }

    /// Makes this the thread's current loop, until the result is dropped.
    pub(crate) fn enter(self: &Rc<Self>) -> Entered {
        Entered {
            outer: CURRENT.replace(Some(self.clone())),
            _serving: self.shared.inbox.serve_here(),
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> Time {
        self.clock.now()
    }

    #[inline]
    pub(crate) fn stats(&self) -> &Stats {
        &self.shared.stats
    }

    /// All user code on a loop runs through here, where the watchdog sees it. A panic is reported,
    /// and its text returned.
    #[inline]
    pub(crate) fn contain<R>(
        &self,
        activity: impl Fn() -> Activity,
        user_code: impl FnOnce() -> R,
    ) -> Result<R, String> {
        let call_tracker = self.shared.call_tracker.as_deref();
        if let Some(call_tracker) = call_tracker {
            call_tracker.enter(activity());
        }
        let result = panic::catch_unwind(AssertUnwindSafe(user_code));
        let result = result.map_err(|payload| self.shared.report_panic(activity(), payload));
        if let Some(call_tracker) = call_tracker {
            call_tracker.leave();
        }
        result
    }

    /// Drops a value whose destructor is user code.
    pub(crate) fn dispose<T>(&self, value: T) {
        let _ = self.contain(|| Activity::other("a destructor"), || drop(value));
    }

    /// Disposes of each, and returns whether there was any.
    pub(super) fn dispose_all<T>(&self, values: impl IntoIterator<Item = T>) -> bool {
        values.into_iter().map(|value| self.dispose(value)).count() > 0
    }
}

/// What drivers need of the loop's [`Sources`], where each is described.
impl Reactor {
    pub(crate) fn register<D: Driver + 'static>(&self, make: impl FnOnce(Token) -> D) -> Rc<D> {
        let (token, driver) = self.sources.register(make);
        let lifecycle = &self.shared.settings.lifecycle;
        self.shutdown_notices
            .on_register(token, driver.direction(), lifecycle);
        driver
    }

    pub(crate) fn unregister(&self, token: Token) {
        if let Some(driver) = self.sources.unregister(token) {
            self.shutdown_notices.on_unregister(driver.direction());
        }
    }

    #[inline(always)]
    pub(crate) fn submit(&self, token: Token, op: Op) -> Result<(), Refused> {
        self.sources.submit(token, op)
    }

    #[inline]
    pub(crate) fn call_at_turn_end(&self, token: Token) {
        self.sources.call_at_turn_end(token);
    }

    #[inline]
    pub(crate) fn cancel_turn_end_call(&self, token: Token) -> bool {
        self.sources.cancel_turn_end_call(token)
    }

    pub(crate) fn wrap_selector(&self, wrap: impl FnOnce(Box<dyn Selector>) -> Box<dyn Selector>) {
        self.sources.wrap_selector(wrap);
    }

    pub(crate) fn supports(&self, capability: Capability) -> bool {
        self.sources.supports(capability)
    }

    /// Whether a driver that is registered now has missed `on_shutdown`. An outbound one never has.
    pub(crate) fn has_told_of_shutdown(&self) -> bool {
        self.shutdown_notices.has_begun()
    }
}

impl LoopShared {
    /// Has the loop run `work` as an internal task, in its next turn. A loop that has ended drops it.
    #[track_caller]
    pub(crate) fn post(&self, posted: Posted, work: impl FnOnce(&Rc<Reactor>) + Send + 'static) {
        post(&self.inbox, posted, work);
    }

    /// Like [`post`](Self::post), but on the loop's own thread it runs `work` at once.
    #[inline]
    #[track_caller]
    pub(crate) fn visit(&self, posted: Posted, work: impl FnOnce(&Rc<Reactor>) + Send + 'static) {
        visit(&self.inbox, posted, work);
    }
}

#[track_caller]
fn post(inbox: &Inbox, posted: Posted, work: impl FnOnce(&Rc<Reactor>) + Send + 'static) {
    let task = Task::new(|| Reactor::with("an internal task", work));
    if let Err(refused) = inbox.post(posted, task) {
        panics::contain_for(inbox.reporter(), "a destructor", || drop(refused));
    }
}

#[inline]
#[track_caller]
pub(super) fn visit(
    inbox: &Inbox,
    posted: Posted,
    work: impl FnOnce(&Rc<Reactor>) + Send + 'static,
) {
    if inbox.is_served_here() {
        Reactor::try_with(work);
    } else {
        post(inbox, posted, work);
    }
}

pub(crate) struct Entered {
    outer: Option<Rc<Reactor>>,
    _serving: Serving,
}

impl Drop for Entered {
    fn drop(&mut self) {
        // The time between the turns of a manual loop is its caller's.
        if let Some(reactor) = CURRENT.replace(self.outer.take()) {
            reactor.stats().busy.stop();
        }
    }
}

#[cold]
#[track_caller]
fn off_loop(what: &str) -> ! {
    panic!("{what} {OFF_LOOP}")
}
