//! A user's value that is shared between threads, any of which may be the one to drop it.

use std::ops::Deref;

use crate::event_loop::Reactor;
use crate::panics;

/// A panic in its destructor is contained, and reported if a loop drops it.
pub(super) struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes the value")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        // On a loop this comes first, since it also shows the destructor to the watchdog.
        Reactor::try_with(|reactor| reactor.dispose(self.0.take()));
        panics::contain("a destructor", || drop(self.0.take()));
    }
}
