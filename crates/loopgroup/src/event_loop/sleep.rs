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
use crate::time::clock::Time;
use crate::time::wheel::TimerKey;

/// The time on the current loop's clock, or on the system's if this thread is running no loop.
pub fn now() -> Instant {
    Reactor::try_with(|reactor| reactor.now().to_instant()).unwrap_or_else(Instant::now)
}

/// Waits for `duration`, counted from this call, or from the first poll if this thread is running
/// no loop. `Duration::MAX` means for ever.
#[inline]
pub fn sleep(duration: Duration) -> Sleep {
    let deadline = Reactor::try_with(|reactor| reactor.now().after(duration));
    Sleep(deadline.map_or(State::Unstarted(duration), State::Unset))
}

/// Waits until `deadline` on the loop's clock. See [`now`].
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep::until(Time::of(deadline))
}

/// The future of [`sleep`]. It allocates nothing, never ends early, and frees its timer when it is
/// dropped. It panics if it is polled on a thread that is running no loop.
#[must_use = "a future does nothing unless it is awaited"]
pub struct Sleep(State);

enum State {
    Unstarted(Duration),
    Unset(Time),
    Set(Time, Arc<LoopShared>, TimerKey),
    Elapsed(Time),
}

impl Sleep {
    /// Moves the deadline, whether or not it has passed. A future that is waiting for this sleep
    /// goes on waiting, with no need to poll it anew.
    pub fn reset(&mut self, deadline: Instant) {
        self.replace(sleep_until(deadline));
    }

    pub(super) fn until(deadline: Time) -> Self {
        Self(State::Unset(deadline))
    }

    /// `None` until a loop's clock has been read.
    pub(super) fn deadline(&self) -> Option<Time> {
        match self.0 {
            State::Unstarted(_) => None,
            State::Unset(deadline) | State::Set(deadline, ..) | State::Elapsed(deadline) => {
                Some(deadline)
            }
        }
    }

    /// Becomes `successor`, which has not been polled, and keeps the waker.
    pub(super) fn replace(&mut self, successor: Self) {
        let deadline = successor.deadline();
        let mut earlier = std::mem::replace(self, successor);
        let Some((home, key)) = earlier.take_timer() else {
            return;
        };
        match deadline {
            Some(deadline) if home.inbox.is_served_here() => {
                let moved = Reactor::try_with(|reactor| {
                    let alarm = reactor.timers.borrow_mut().remove(key)?;
                    Some(reactor.set_timer(deadline, alarm))
                });
                if let Some(key) = moved.flatten() {
                    self.0 = State::Set(deadline, home, key);
                }
            }
            // The timer is out of reach, so its future is woken to set a new one.
            _ => home.post(Posted::WAKE_UP, move |reactor| reactor.fire_early(key)),
        }
    }

    #[inline]
    fn take_timer(&mut self) -> Option<(Arc<LoopShared>, TimerKey)> {
        match std::mem::replace(&mut self.0, State::Elapsed(Time(0))) {
            State::Set(_, home, key) => Some((home, key)),
            _ => None,
        }
    }

    #[inline]
    fn poll_on(&mut self, reactor: &Reactor, cx: &Context<'_>) -> Poll<()> {
        let deadline = match &self.0 {
            State::Elapsed(_) => return Poll::Ready(()),
            State::Set(deadline, home, key) if Arc::ptr_eq(home, &reactor.shared) => {
                // A timer is gone because it fired, or because the loop has ended.
                let is_cut_off = || home.inbox.gate().is_closed() && reactor.now() < *deadline;
                if reactor.renew_timer(*key, cx) || is_cut_off() {
                    return Poll::Pending;
                }
                self.0 = State::Elapsed(*deadline);
                return Poll::Ready(());
            }
            State::Unstarted(duration) => reactor.now().after(*duration),
            State::Unset(deadline) | State::Set(deadline, ..) => *deadline,
        };
        let key = reactor.set_timer(deadline, Alarm::Wake(reactor.waker(cx)));
        let home = reactor.spare_shared.take();
        let home = home.unwrap_or_else(|| reactor.shared.clone());
        // This cancels the timer on the loop that polled it before, if any did.
        *self = Self(State::Set(deadline, home, key));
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
