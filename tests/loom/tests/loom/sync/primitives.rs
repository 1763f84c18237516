//! Loom's primitives, with atomics that a test can weaken.

use std::cell::Cell;

pub(crate) use loom::sync::atomic::Ordering;
pub(crate) use loom::sync::{Mutex, MutexGuard};
pub(crate) use loom::thread::yield_now;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

/// How the protocols' atomics behave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Atomics {
    AsWritten,
    WithoutAcquire,
    WithoutRelease,
    /// A conditional update tests in one step, and changes in another.
    TestThenChange,
}

thread_local! {
    /// Loom runs all of a model's threads on the thread of its test.
    static ATOMICS: Cell<Atomics> = const { Cell::new(Atomics::AsWritten) };
}

impl Atomics {
    pub(crate) fn check(self, model: impl Fn() + Send + Sync + 'static) {
        ATOMICS.set(self);
        check(model);
    }
}

/// Tries every schedule with up to two preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
pub(crate) fn check(model: impl Fn() + Send + Sync + 'static) {
    check_up_to(2, model);
}

pub(crate) fn check_up_to(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.check(model);
}

fn weakened(ordering: Ordering) -> Ordering {
    match (ATOMICS.get(), ordering) {
        (Atomics::WithoutAcquire, Ordering::Acquire)
        | (Atomics::WithoutRelease, Ordering::Release) => Ordering::Relaxed,
        (Atomics::WithoutAcquire, Ordering::AcqRel) => Ordering::Release,
        (Atomics::WithoutRelease, Ordering::AcqRel) => Ordering::Acquire,
        _ => ordering,
    }
}

macro_rules! weakenable {
    ($atomic:ident, $word:ty) => {
        pub(crate) struct $atomic {
            word: loom::sync::atomic::$atomic,
            accesses: loom::sync::atomic::AtomicUsize,
        }

        impl $atomic {
            pub(crate) fn new(value: $word) -> Self {
                let (word, accesses) = (value.into(), 0.into());
                Self { word, accesses }
            }

            /// Loom remembers only an atomic's last access, so a thread's own load hides another
            /// thread's, and the two are never reordered. A write to a second atomic, which
            /// orders no memory, makes it try both orders.
            fn word(&self) -> &loom::sync::atomic::$atomic {
                self.accesses.fetch_add(1, Ordering::Relaxed);
                &self.word
            }

            pub(crate) fn load(&self, ordering: Ordering) -> $word {
                self.word().load(weakened(ordering))
            }

            pub(crate) fn store(&self, value: $word, ordering: Ordering) {
                self.word().store(value, weakened(ordering));
            }

            pub(crate) fn fetch_add(&self, amount: $word, ordering: Ordering) -> $word {
                self.word().fetch_add(amount, weakened(ordering))
            }

            pub(crate) fn fetch_sub(&self, amount: $word, ordering: Ordering) -> $word {
                self.word().fetch_sub(amount, weakened(ordering))
            }

            pub(crate) fn fetch_and(&self, mask: $word, ordering: Ordering) -> $word {
                self.word().fetch_and(mask, weakened(ordering))
            }

            pub(crate) fn fetch_or(&self, mask: $word, ordering: Ordering) -> $word {
                self.word().fetch_or(mask, weakened(ordering))
            }

            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut change: impl FnMut($word) -> Option<$word>,
            ) -> Result<$word, $word> {
                let (set, fetch) = (weakened(set), weakened(fetch));
                if ATOMICS.get() != Atomics::TestThenChange {
                    return self.word().fetch_update(set, fetch, change);
                }
                let before = self.load(fetch);
                let after = change(before).ok_or(before)?;
                Ok(self.word().fetch_add(after.wrapping_sub(before), set))
            }
        }
    };
}

weakenable!(AtomicU32, u32);
weakenable!(AtomicU64, u64);
weakenable!(AtomicUsize, usize);
