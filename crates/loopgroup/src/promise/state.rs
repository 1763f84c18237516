//! Carries out the steps that a promise's cell asks for.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use loopgroup_core::Task;
use loopgroup_core::future_cell::{self, Handle, Header as _};

use super::error::PromiseError;
use super::header::{Header, ListenersRun};
use crate::inbox::without_blocking;
use crate::panics;
use crate::sync::gate::Posted;
use crate::sync::promise_cell::{Listener, PromiseCell, Then};

/// Its task calls the listeners.
pub(crate) type State<T> = PromiseCell<Result<T, PromiseError>, Task>;
pub(crate) type StateHandle<T> = Handle<Header, State<T>>;

impl<T: 'static> future_cell::Outcome<Header, T> for State<T> {
    #[inline]
    fn set(state: &StateHandle<T>, result: Result<T, PromiseError>) {
        // Listeners hold a handle too, so with no other, nobody can learn the result.
        if !state.is_only() {
            complete(state, result);
        }
    }
}

pub(super) fn complete<T>(state: &StateHandle<T>, result: Result<T, PromiseError>) -> bool {
    let completed = state.promise().complete(result);
    let proceed = |(then, _)| proceed(state.header(), then);
    completed.map(proceed).is_ok()
}

pub(super) fn cancel<T>(state: &StateHandle<T>) -> bool {
    let Ok((then, hook)) = state.promise().cancel(Err(PromiseError::Cancelled)) else {
        return false;
    };
    // If there is a future, this has its loop drop it instead of polling it again.
    state.header().is_cancelled.store(true, Relaxed);
    state.header().wake();
    if let Some(stop_the_work) = hook {
        stop_the_work();
    }
    proceed(state.header(), then);
    true
}

pub(super) fn listen<T: Send + 'static>(
    state: &StateHandle<T>,
    listener: Listener<Result<T, PromiseError>>,
) {
    let notifier = || {
        let state = state.clone();
        Task::new(move || call_listeners(&state))
    };
    if let Some(then) = state.promise().listen(listener, notifier) {
        proceed(state.header(), then);
    }
}

#[inline(always)]
fn proceed(header: &Header, then: Then<Task>) {
    match then {
        Then::Wake(waiters) => waiters.for_each(|it| header.contain("a waker", || it.wake())),
        Then::Notify(notifier) => notify(header, notifier),
    }
}

fn notify(header: &Header, notifier: Task) {
    match &header.home {
        Some(home) if header.listeners == ListenersRun::AtHome => {
            let posted = home.post(Posted::CONTROL, notifier);
            posted.unwrap_or_else(|notifier| run_here(header, notifier));
        }
        _ => run_here(header, notifier),
    }
}

fn call_listeners<T>(state: &StateHandle<T>) {
    let mut result = None;
    let then = loop {
        let listener = match state.promise().next_listener(&mut result) {
            Ok(listener) => listener,
            Err(then) => break then,
        };
        let call = || match listener {
            Listener::Look(look) => look(result.as_ref().unwrap_or(&Err(PromiseError::Taken))),
            Listener::Take(take) => take(result.take().unwrap_or(Err(PromiseError::Taken))),
        };
        state.header().contain("a promise's listener", call);
    };
    proceed(state.header(), then);
}

type Notifiers = VecDeque<(Task, Option<panics::Reporter>)>;

thread_local! {
    /// `Some` while this thread runs listeners: those that are waiting their turn.
    static WAITING: RefCell<Option<Notifiers>> = const { RefCell::new(None) };
}

/// Runs `notifier` without nesting, so that a long chain of promises cannot overflow the stack.
fn run_here(header: &Header, notifier: Task) {
    let reporter = header.home.as_ref().and_then(|home| home.reporter());
    let mut next = Some((notifier, reporter.cloned()));
    // The thread's storage is gone if a promise ends in another thread-local's destructor.
    let _ = WAITING.try_with(|waiting| match &mut *waiting.borrow_mut() {
        Some(waiting) => waiting.extend(next.take()),
        idle => *idle = Some(VecDeque::new()),
    });
    while let Some((notifier, reporter)) = next {
        // What a listener waited for might be next in this very line.
        let run = || without_blocking(|| notifier.run());
        // The notifier may be the last to hold the result.
        panics::contain_for(reporter.as_ref(), "a destructor", run);
        let pop = |waiting: &RefCell<Option<Notifiers>>| {
            let next = waiting.borrow_mut().as_mut()?.pop_front();
            next.or_else(|| waiting.take().and(None))
        };
        next = WAITING.try_with(pop).ok().flatten();
    }
}
