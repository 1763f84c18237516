use std::sync::{Arc, Mutex};

use super::{Completer, Header, ListenersRun, Promise, pair_with};
use crate::inbox::Inbox;
use crate::sync::primitives::lock;

/// A value that is set once, and that any number of promises wait for.
pub(crate) struct Latch<T: Send + 'static> {
    state: Mutex<State<T>>,
    home: Arc<Inbox>,
}

enum State<T: Send + 'static> {
    Waiting(Vec<Completer<T>>),
    Set(T),
}

impl<T: Clone + Send + 'static> Latch<T> {
    /// A listener's panic reaches the hook of the group of `home`, on whichever thread it happens.
    pub(crate) fn reporting_to(home: &Arc<Inbox>) -> Self {
        let (state, home) = (Mutex::new(State::Waiting(Vec::new())), home.clone());
        Self { state, home }
    }

    pub(crate) fn promise(&self) -> Promise<T> {
        let (completer, promise) =
            pair_with(Header::new(Some(self.home.clone()), ListenersRun::InPlace));
        match &mut *lock(&self.state) {
            // No listener can run under the lock: this promise and the abandoned ones have none.
            State::Set(value) => drop(completer.complete(value.clone())),
            State::Waiting(waiting) => {
                if waiting.len() == waiting.capacity() {
                    waiting.retain(Completer::is_awaited);
                    waiting.reserve(waiting.len());
                }
                waiting.push(completer);
            }
        }
        promise
    }

    pub(crate) fn get(&self) -> Option<T> {
        match &*lock(&self.state) {
            State::Set(value) => Some(value.clone()),
            State::Waiting(_) => None,
        }
    }

    /// The first value stays.
    pub(crate) fn set(&self, value: T) {
        let mut state = lock(&self.state);
        let State::Waiting(waiting) = &mut *state else {
            return;
        };
        let waiting = std::mem::take(waiting);
        *state = State::Set(value.clone());
        drop(state);
        for completer in waiting {
            completer.complete(value.clone());
        }
    }
}
