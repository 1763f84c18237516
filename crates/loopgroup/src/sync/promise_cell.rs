//! The state of a promise: it ends once, each listener sees the outcome once and in order, and
//! then one consumer takes it.
//!
//! The cell calls nothing under its lock. Each step returns what the caller must do next.

use std::collections::VecDeque;
use std::mem;
use std::task::{Poll, Waker};

use super::primitives::{Mutex, lock};

pub(crate) type Hook = Box<dyn FnOnce() + Send>;

pub(crate) enum Listener<T> {
    Look(Box<dyn FnOnce(&T) + Send>),
    Take(Box<dyn FnOnce(T) + Send>),
}

/// `N` is a notifier: the means to have somebody call `next_listener` until there is none.
pub(crate) struct PromiseCell<T, N>(Mutex<State<T, N>>);

struct State<T, N> {
    phase: Phase<T>,
    first_waiter: Option<Waker>,
    /// Boxed, so that a promise with no listener and one waiter is small.
    audience: Option<Box<Audience<T, N>>>,
}

struct Audience<T, N> {
    listeners: VecDeque<Listener<T>>,
    /// `Some` while listeners wait for the promise to end.
    notifier: Option<N>,
    more_waiters: Vec<Waker>,
}

enum Phase<T> {
    /// With what to do if it is cancelled.
    Pending(Option<Hook>),
    /// Too late to cancel.
    Begun,
    /// A call of `next_listener` is on its way. It holds the outcome between two calls.
    Notifying(Option<T>),
    /// `None` once it is taken.
    Done(Option<T>),
}

/// What is left to do once the lock is released.
#[must_use]
pub(crate) enum Then<N> {
    Notify(N),
    Wake(Waiters),
}

pub(crate) struct Waiters(Option<Waker>, Vec<Waker>);

impl Waiters {
    #[inline(always)]
    pub(crate) fn for_each(self, mut action: impl FnMut(Waker)) {
        if let Some(first) = self.0 {
            action(first);
            self.1.into_iter().for_each(action);
        }
    }
}

/// What follows the end of a promise, and what a cancel does.
type Ended<N> = (Then<N>, Option<Hook>);

impl<T, N> PromiseCell<T, N> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(Mutex::new(State {
            phase: Phase::Pending(None),
            first_waiter: None,
            audience: None,
        }))
    }

    /// Hands `outcome` back if the promise has ended already.
    #[inline(always)]
    pub(crate) fn complete(&self, outcome: T) -> Result<Ended<N>, T> {
        self.end(outcome, |phase| phase.is_open())
    }

    /// Like `complete`, but refused once the work has begun. The caller runs the hook.
    pub(crate) fn cancel(&self, outcome: T) -> Result<Ended<N>, T> {
        self.end(outcome, |phase| matches!(phase, Phase::Pending(_)))
    }

    #[inline(always)]
    fn end(&self, outcome: T, may: fn(&Phase<T>) -> bool) -> Result<Ended<N>, T> {
        let mut state = lock(&self.0);
        if !may(&state.phase) {
            return Err(outcome);
        }
        let hook = match &mut state.phase {
            Phase::Pending(hook) => hook.take(),
            _ => None,
        };
        Ok((state.settle(Some(outcome)), hook))
    }

    /// Makes the promise uncancellable. `false` if it has ended.
    pub(crate) fn begin(&self) -> bool {
        let mut state = lock(&self.0);
        let is_open = state.phase.is_open();
        if is_open {
            let _hook = mem::replace(&mut state.phase, Phase::Begun);
            drop(state);
        }
        is_open
    }

    /// Sets what a cancel does. `false` if the promise has ended.
    pub(crate) fn on_cancel(&self, hook: Hook) -> bool {
        let mut state = lock(&self.0);
        if let Phase::Pending(slot) = &mut state.phase {
            let _earlier = slot.replace(hook);
            drop(state);
            return true;
        }
        state.phase.is_open()
    }

    pub(crate) fn is_done(&self) -> bool {
        !lock(&self.0).phase.is_open()
    }

    /// `notifier` is called under the lock, if one is needed.
    pub(crate) fn listen(
        &self,
        listener: Listener<T>,
        notifier: impl FnOnce() -> N,
    ) -> Option<Then<N>> {
        let mut state = lock(&self.0);
        state.audience().listeners.push_back(listener);
        match &mut state.phase {
            Phase::Pending(_) | Phase::Begun => {
                state.audience().notifier.get_or_insert_with(notifier);
            }
            Phase::Notifying(_) => {}
            Phase::Done(outcome) => {
                state.phase = Phase::Notifying(outcome.take());
                return Some(Then::Notify(notifier()));
            }
        }
        None
    }

    /// Lends the outcome, through `lent`, with the next listener. Takes it back after the last.
    pub(crate) fn next_listener(&self, lent: &mut Option<T>) -> Result<Listener<T>, Then<N>> {
        let mut state = lock(&self.0);
        if let Phase::Notifying(outcome @ Some(_)) = &mut state.phase {
            *lent = outcome.take();
        }
        match state.audience().listeners.pop_front() {
            Some(listener) => Ok(listener),
            None => Err(state.settle(lent.take())),
        }
    }

    /// `Ready(None)` if the outcome has been taken.
    #[inline]
    pub(crate) fn poll(&self, waker: Option<&Waker>) -> Poll<Option<T>> {
        let mut state = lock(&self.0);
        if let Phase::Done(outcome) = &mut state.phase {
            return Poll::Ready(outcome.take());
        }
        if let Some(waker) = waker {
            state.add_waiter(waker);
        }
        Poll::Pending
    }
}

impl<T, N> State<T, N> {
    fn audience(&mut self) -> &mut Audience<T, N> {
        self.audience.get_or_insert_with(|| {
            Box::new(Audience {
                listeners: VecDeque::new(),
                notifier: None,
                more_waiters: Vec::new(),
            })
        })
    }

    fn add_waiter(&mut self, waker: &Waker) {
        let Some(first) = &self.first_waiter else {
            self.first_waiter = Some(waker.clone());
            return;
        };
        if !first.will_wake(waker) {
            let more = &mut self.audience().more_waiters;
            if !more.iter().any(|known| known.will_wake(waker)) {
                more.push(waker.clone());
            }
        }
    }

    #[inline(always)]
    fn settle(&mut self, outcome: Option<T>) -> Then<N> {
        if let Some(notifier) = self.audience.as_mut().and_then(|it| it.notifier.take()) {
            self.phase = Phase::Notifying(outcome);
            return Then::Notify(notifier);
        }
        self.phase = Phase::Done(outcome);
        let more = self.audience.take().map(|it| it.more_waiters);
        Then::Wake(Waiters(self.first_waiter.take(), more.unwrap_or_default()))
    }
}

impl<T> Phase<T> {
    fn is_open(&self) -> bool {
        matches!(self, Self::Pending(_) | Self::Begun)
    }
}
