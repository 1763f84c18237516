//! A loop without a thread of its own.

use std::ops::Deref;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;
use std::{fmt, io};

use super::ending::Ending;
use super::handle::GroupHandle;
use super::simulation::Simulation;
use crate::event_loop::{EventLoop, Progress, Reactor, Runner};
use crate::inbox::must_not_block;
use crate::promise::PromiseError;
use crate::thread_hooks::ThreadHooks;
use crate::time::clock::Time;

/// A loop that the caller's thread drives: inside another main loop, or in a test.
///
/// It derefs to the [`GroupHandle`] of a group of one, so servers and clients run on it as on any
/// group, and other threads may give it tasks. Dropping it shuts it down gracefully, running it for
/// as long as that takes, and then waits for any group that was dropped on it.
///
/// It stands still between turns, so [`Promise::wait`](crate::Promise::wait) on its own thread
/// never ends for work that it has yet to do. Give the promise to [`run_until`](Self::run_until).
///
/// ```
/// use std::time::Duration;
///
/// let mut manual = loopgroup::ManualLoop::new()?;
/// let answer = manual.next().submit(|| 6 * 7)?;
/// assert!(!answer.is_done());
/// manual.run_once(Duration::ZERO);
/// assert_eq!(answer.wait()?, 42);
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "ManualIoEventLoop")]
pub struct ManualLoop {
    handle: GroupHandle,
    runner: Runner,
    hooks: Arc<ThreadHooks>,
    pub(super) simulation: Option<Simulation>,
}

impl ManualLoop {
    pub(super) fn own(handle: GroupHandle, runner: Runner, hooks: Arc<ThreadHooks>) -> Self {
        Self {
            handle,
            runner,
            hooks,
            simulation: None,
        }
    }

    /// Calls `action` as if from a turn of the loop.
    pub(crate) fn enter<R>(&self, action: impl FnOnce(&Rc<Reactor>) -> R) -> R {
        let _entered = self.runner.reactor().enter();
        action(self.runner.reactor())
    }

    /// Calls `take_turns` inside the thread hooks, with the loop current. If a hook fails, the
    /// loop can never run as it was set up to, so it ends.
    fn drive<R>(&mut self, take_turns: impl FnOnce(&mut Self) -> R) -> io::Result<R> {
        let driven = self.hooks.clone().around(|| {
            let _entered = self.runner.reactor().enter();
            take_turns(self)
        });
        driven.inspect_err(|error| {
            let _entered = self.runner.reactor().enter();
            self.runner.fail(error.to_string());
        })
    }

    /// One turn, which waits no longer than `patience`. `None` says that a simulation has nothing
    /// to do within it.
    fn step(&mut self, patience: Duration) -> Option<Progress> {
        match &self.simulation {
            Some(simulation) => {
                let limit = self.runner.reactor().now().after(patience);
                simulation.step(&mut self.runner, limit)
            }
            None => Some(
                self.runner
                    .step(Some(patience).filter(|it| *it != Duration::MAX)),
            ),
        }
    }

    /// Takes turns until a simulation has moved on by `time`, and is idle.
    pub(crate) fn run_for(&mut self, time: Duration) {
        let _entered = self.runner.reactor().enter();
        let limit = self.runner.reactor().now().after(time);
        self.simulate_until(limit);
    }

    fn simulate_until(&mut self, limit: Time) {
        if let Some(simulation) = &self.simulation {
            while let Some(Progress::Handled(_)) = simulation.step(&mut self.runner, limit) {}
        }
    }

    /// Takes one turn, in which it waits for work for at most `patience`: of real time, unless this
    /// is a simulation. Returns the count of events, timers and tasks handled, or `None` once the
    /// loop has ended. From inside another loop, it does not wait.
    pub fn run_once(&mut self, patience: Duration) -> Option<usize> {
        let patience = if must_not_block() {
            Duration::ZERO
        } else {
            patience
        };
        match self.drive(|this| this.step(patience)).ok()? {
            Some(Progress::Handled(count)) => Some(count),
            Some(Progress::Ended) => None,
            None => Some(0),
        }
    }

    /// Takes turns until `future` is done. It may borrow, need not be `Send`, and counts as being
    /// on the loop.
    ///
    /// # Errors
    ///
    /// [`PromiseError::Cancelled`] if the loop ends first, and [`PromiseError::WouldDeadlock`] if
    /// this thread is running a loop already, or a simulation is idle and has no timer left.
    pub fn run_until<F: IntoFuture>(&mut self, future: F) -> Result<F::Output, PromiseError> {
        if must_not_block() {
            return Err(PromiseError::WouldDeadlock);
        }
        self.drive(|this| this.poll_between_turns(future))?
    }

    fn poll_between_turns<F: IntoFuture>(&mut self, future: F) -> Result<F::Output, PromiseError> {
        let caller = Arc::new(WakeCaller {
            is_woken: AtomicBool::new(true),
            event_loop: self.loops()[0].clone(),
        });
        let waker = Waker::from(caller.clone());
        let mut future = pin!(future.into_future());
        let mut progress = Progress::Handled(0);
        loop {
            if caller.is_woken.swap(false, SeqCst)
                && let Poll::Ready(value) = self
                    .runner
                    .reactor()
                    .poll_for_caller(future.as_mut(), &waker)
            {
                return Ok(value);
            }
            if let Progress::Ended = progress {
                return Err(PromiseError::Cancelled);
            }
            let is_woken = || caller.is_woken.load(SeqCst);
            let patience = if is_woken() {
                Duration::ZERO
            } else {
                Duration::MAX
            };
            progress = match self.step(patience) {
                Some(progress) => progress,
                None if is_woken() => continue,
                None => return Err(PromiseError::WouldDeadlock),
            };
        }
    }
}

/// The waker of the future that `run_until` was given.
struct WakeCaller {
    is_woken: AtomicBool,
    event_loop: EventLoop,
}

impl Wake for WakeCaller {
    fn wake(self: Arc<Self>) {
        if !self.is_woken.swap(true, SeqCst) && !self.event_loop.in_event_loop() {
            self.event_loop.0.inbox.nudge();
        }
    }
}

impl Deref for ManualLoop {
    type Target = GroupHandle;

    fn deref(&self) -> &GroupHandle {
        &self.handle
    }
}

impl Drop for ManualLoop {
    fn drop(&mut self) {
        self.shutdown_gracefully();
        let _ = self.drive(|this| {
            this.simulate_until(Time::NEVER);
            this.runner.run_out();
        });
        let (group, threads) = (self.handle.clone(), Vec::new());
        Ending { group, threads }.wait_or_defer();
    }
}

impl fmt::Debug for ManualLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualLoop").field(&self.handle).finish()
    }
}
