//! Carries out the steps that a promise's cell asks for.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Waker;

use loopgroup_core::Task;

use super::error::PromiseError;
use crate::inbox::Inbox;
use crate::sync::gate::Posted;
use crate::sync::promise_cell::{Listener, PromiseCell, Then};

pub(super) struct PromiseState<T> {
    pub(super) cell: PromiseCell<Result<T, PromiseError>>,
    home: Option<Arc<Inbox>>,
}

impl<T: Send + 'static> PromiseState<T> {
    pub(super) fn new(home: Option<Arc<Inbox>>) -> Self {
        let cell = PromiseCell::new();
        Self { cell, home }
    }

    pub(super) fn complete(self: &Arc<Self>, result: Result<T, PromiseError>) -> bool {
        let completed = self.cell.complete(result);
        completed.map(|(then, _)| self.proceed(then)).is_ok()
    }

    pub(super) fn cancel(self: &Arc<Self>) -> bool {
        let Ok((then, hook)) = self.cell.cancel(Err(PromiseError::Cancelled)) else {
            return false;
        };
        if let Some(stop_the_work) = hook {
            stop_the_work();
        }
        self.proceed(then);
        true
    }

    pub(super) fn listen(self: &Arc<Self>, listener: Listener<Result<T, PromiseError>>) {
        if let Some(then) = self.cell.listen(listener) {
            self.proceed(then);
        }
    }

    fn proceed(self: &Arc<Self>, then: Then) {
        match then {
            Then::Wake(waiters) => waiters.into_iter().for_each(Waker::wake),
            Then::Notify => {
                let state = self.clone();
                let notify = Task::new(move || state.notify());
                match &self.home {
                    Some(home) => home.post(Posted::CONTROL, notify).unwrap_or_else(run_here),
                    None => run_here(notify),
                }
            }
        }
    }

    /// One listener's panic stops no other. It is raised again at the end, for the loop to report.
    fn notify(self: Arc<Self>) {
        let (mut result, mut first_panic) = (None, None);
        let then = loop {
            let listener = match self.cell.next_listener(&mut result) {
                Ok(listener) => listener,
                Err(then) => break then,
            };
            let called = panic::catch_unwind(AssertUnwindSafe(|| match listener {
                Listener::Look(look) => look(result.as_ref().unwrap_or(&Err(PromiseError::Taken))),
                Listener::Take(take) => take(result.take().unwrap_or(Err(PromiseError::Taken))),
            }));
            first_panic = first_panic.or(called.err());
        };
        self.proceed(then);
        if let Some(payload) = first_panic {
            panic::resume_unwind(payload);
        }
    }
}

thread_local! {
    /// `Some` while this thread runs listeners: those that are waiting their turn.
    static WAITING: RefCell<Option<VecDeque<Task>>> = const { RefCell::new(None) };
}

/// Runs `notify` without nesting, so that a long chain of promises cannot overflow the stack.
fn run_here(notify: Task) {
    let mut next = Some(notify);
    // The thread's storage is gone if a promise ends in another thread-local's destructor.
    let _ = WAITING.try_with(|waiting| match &mut *waiting.borrow_mut() {
        Some(waiting) => waiting.extend(next.take()),
        idle => *idle = Some(VecDeque::new()),
    });
    while let Some(notify) = next {
        // The panic has been printed, and is not the business of whoever ended the promise.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| notify.run()));
        let pop = |waiting: &RefCell<Option<VecDeque<Task>>>| {
            let task = waiting.borrow_mut().as_mut()?.pop_front();
            task.or_else(|| waiting.take().and(None))
        };
        next = WAITING.try_with(pop).ok().flatten();
    }
}
