//! Holds back the panics of users' destructors until a batch is consistent again.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

#[derive(Default)]
pub(super) struct Panics(Vec<Box<dyn Any + Send>>);

impl Panics {
    #[inline]
    pub(super) fn catch(&mut self, destructor: impl FnOnce()) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(destructor)) {
            self.0.push(payload);
        }
    }

    /// Passes on what was caught: one payload as it is, and several as a list.
    #[inline]
    pub(super) fn resume(self) {
        if !self.0.is_empty() {
            self.unwind();
        }
    }

    #[cold]
    fn unwind(self) {
        // A second panic, out of a destructor that runs for the first, would abort the process.
        if thread::panicking() {
            return;
        }
        match <[_; 1]>::try_from(self.0) {
            Ok([only]) => panic::resume_unwind(only),
            Err(several) => panic::resume_unwind(Box::new(several)),
        }
    }
}
