//! Timers that wake a future.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, io};

use pin_project_lite::pin_project;

use super::reactor::{Alarm, Reactor};
use super::shared::LoopShared;
use crate::sync::gate::Posted;
use crate::time::clock::{Clock, Time};
use crate::time::wheel::TimerKey;

/// The time on the current loop's clock, or on the system's if this thread is running no loop.
pub fn now() -> Instant {
    Reactor::try_with(|reactor| reactor.now().to_instant()).unwrap_or_else(Instant::now)
}

/// For how long the current loop was held up past `deadline`, if asked as a timer for it fires. A
/// timeout of your own can leave that time out, since the loop could not hear its peer then.
///
/// It is zero on a [`VirtualClock`](crate::VirtualClock), whose jumps stand for time that passes.
pub fn lateness(deadline: Instant) -> Duration {
    match Reactor::try_with(|reactor| matches!(reactor.clock, Clock::Virtual(_))) {
        Some(true) => Duration::ZERO,
        _ => now().saturating_duration_since(deadline),
    }
}

/// Waits for `duration`, counted from this call, or from the first poll if this thread is running
/// no loop. `Duration::MAX` means for ever.
#[inline]
pub fn sleep(duration: Duration) -> Sleep {
    let deadline = Reactor::try_with(|reactor| reactor.now().after(duration));
    let unstarted = || Sleep {
        deadline: Time(0).after(duration),
        state: State::Unset(Unset::Unstarted),
    };
    deadline.map_or_else(unstarted, Sleep::until)
}

/// Waits until `deadline` on the loop's clock. See [`now`].
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep::until(Time::of(deadline))
}

/// The future of [`sleep`]. It allocates nothing, never ends early, and frees its timer when it is
/// dropped. It panics if it is polled on a thread that is running no loop.
#[must_use = "a future does nothing unless it is awaited"]
pub struct Sleep {
    deadline: Time,
    state: State,
}

enum State {
    Unset(Unset),
    Set(Arc<LoopShared>, TimerKey),
}

/// An enum of its own, so that a `Sleep` is three words.
#[derive(Clone, Copy)]
enum Unset {
    /// No loop's clock has been read, so `deadline` counts from zero.
    Unstarted,
    Started,
    Elapsed,
}

impl Sleep {
    /// Moves the deadline, whether or not it has passed. A future that is waiting for this sleep
    /// goes on waiting, with no need to poll it anew.
    pub fn reset(&mut self, deadline: Instant) {
        self.replace(sleep_until(deadline));
    }

    #[inline]
    pub(super) fn until(deadline: Time) -> Self {
        let state = State::Unset(Unset::Started);
        Self { deadline, state }
    }

    /// `None` until a loop's clock has been read.
    pub(super) fn deadline(&self) -> Option<Time> {
        (!matches!(self.state, State::Unset(Unset::Unstarted))).then_some(self.deadline)
    }

    /// Becomes `successor`, which has not been polled, and keeps the waker.
    pub(super) fn replace(&mut self, successor: Self) {
        let Some((home, key)) = std::mem::replace(self, successor).take_timer() else {
            return;
        };
        match self.deadline() {
            Some(deadline) if home.inbox.is_served_here() => {
                let moved = Reactor::try_with(|reactor| {
                    let alarm = reactor.timers.borrow_mut().remove(key)?;
                    Some(reactor.set_timer(deadline, alarm))
                });
                if let Some(key) = moved.flatten() {
                    self.state = State::Set(home, key);
                }
            }
            // The timer is out of reach, so its future is woken to set a new one.
            _ => home.post(Posted::WAKE_UP, move |reactor| reactor.fire_early(key)),
        }
    }

    #[inline]
    fn take_timer(&mut self) -> Option<(Arc<LoopShared>, TimerKey)> {
        match std::mem::replace(&mut self.state, State::Unset(Unset::Started)) {
            State::Set(home, key) => Some((home, key)),
            State::Unset(_) => None,
        }
    }

    #[inline]
    fn cancel_timer(&mut self) {
        let Some((home, key)) = self.take_timer() else {
            return;
        };
        if home.inbox.is_served_here() {
            Reactor::try_with(|reactor| {
                reactor.cancel_timer(key);
                reactor.spare_shared.set(Some(home));
            });
        } else {
            home.post(Posted::WAKE_UP, move |reactor| reactor.cancel_timer(key));
        }
    }

    #[inline]
    fn poll_on(&mut self, reactor: &Reactor, cx: &Context<'_>) -> Poll<()> {
        match &self.state {
            State::Unset(Unset::Started) => {}
            State::Unset(Unset::Unstarted) => {
                self.deadline = reactor.now().after(self.deadline.since(Time(0)));
            }
            State::Unset(Unset::Elapsed) => return Poll::Ready(()),
            State::Set(home, key) if Arc::ptr_eq(home, &reactor.shared) => {
                // A timer is gone because it fired, or because the loop has ended.
                let is_cut_off = || home.inbox.gate().is_closed() && reactor.now() < self.deadline;
                if reactor.renew_timer(*key, cx) || is_cut_off() {
                    return Poll::Pending;
                }
                self.state = State::Unset(Unset::Elapsed);
                return Poll::Ready(());
            }
            // Another loop polled it before.
            State::Set(..) => self.cancel_timer(),
        }
        let key = reactor.set_timer(self.deadline, Alarm::Wake(reactor.waker(cx)));
        let home = reactor.spare_shared.take();
        self.state = State::Set(home.unwrap_or_else(|| reactor.shared.clone()), key);
        Poll::Pending
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Reactor::with("`sleep`", |reactor| self.get_mut().poll_on(reactor, cx))
    }
}

impl Drop for Sleep {
    #[inline]
    fn drop(&mut self) {
        self.cancel_timer();
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").finish_non_exhaustive()
    }
}

/// Gives `future` until `duration` has passed, counted as for [`sleep`].
///
/// ```
/// use std::time::Duration;
///
/// let never = std::future::pending::<()>();
/// let result = loopgroup::block_on(loopgroup::timeout(Duration::from_millis(1), never))?;
/// assert!(result.is_err());
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn timeout<F: IntoFuture>(duration: Duration, future: F) -> Timeout<F::IntoFuture> {
    Timeout {
        future: future.into_future(),
        limit: sleep(duration),
    }
}

pin_project! {
    /// The future of [`timeout`]. The inner future is polled first, so a result that is ready wins.
    /// So do bytes that arrived in time while the loop was held up.
    #[derive(Debug)]
    #[must_use = "a future does nothing unless it is awaited"]
    pub struct Timeout<F> {
        #[pin]
        future: F,
        limit: Sleep,
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.future.poll(cx) {
            Poll::Ready(value) => Poll::Ready(Ok(value)),
            Poll::Pending => Pin::new(this.limit).poll(cx).map(|()| Err(Elapsed)),
        }
    }
}

/// The error of [`timeout`]. It converts into an [`io::Error`] of the kind `TimedOut`.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the timeout has passed")]
#[non_exhaustive]
pub struct Elapsed;

crate::error::debug_as_display!(Elapsed);

impl From<Elapsed> for io::Error {
    fn from(elapsed: Elapsed) -> Self {
        Self::new(io::ErrorKind::TimedOut, elapsed)
    }
}
