//! An owner, a promise's handle and a waker let go of one cell in any order. Each part is dropped
//! once, and after every use of it.

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use loom::cell::UnsafeCell;
use loom::thread;

use crate::sync::future_cell::{Handle, Header, Outcome, Owner};
use crate::sync::primitives::Atomics;

/// Loom fails the model if its drop is not ordered after each use.
struct Part {
    memory: UnsafeCell<()>,
    drops: Arc<AtomicUsize>,
}

// SAFETY: The cell holds no data. It is there for loom to check the accesses.
unsafe impl Sync for Part {}

impl Part {
    fn touch(&self) {
        self.memory.with(|_| ());
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.memory.with_mut(|_| ());
        self.drops.fetch_add(1, Relaxed);
    }
}

impl Header for Part {
    type Error = ();

    fn wake(&self) {
        self.touch();
    }
}

impl Outcome<Part, ()> for Part {
    fn set(handle: &Handle<Part, Self>, _: Result<(), ()>) {
        handle.promise().touch();
    }
}

fn model() {
    let (drops, kept) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(None)));
    let [header, promise, held] = [(); 3].map(|()| Part {
        memory: UnsafeCell::new(()),
        drops: drops.clone(),
    });
    let keep = kept.clone();
    let future = poll_fn(move |cx| {
        held.touch();
        *keep.lock().unwrap() = Some(cx.waker().clone());
        Poll::Ready(())
    });
    let (mut owner, handle) = Owner::new(header, promise, future);
    let consumer = thread::spawn(move || {
        handle.promise().touch();
        handle.header().touch();
    });
    assert!(owner.poll().is_ready());
    let waker = kept.lock().unwrap().take().unwrap();
    let waking = thread::spawn(move || {
        let second = waker.clone();
        waker.wake();
        second.wake_by_ref();
    });
    drop(owner);
    consumer.join().unwrap();
    waking.join().unwrap();
    assert_eq!(drops.load(Relaxed), 3);
}

#[test]
fn each_part_is_dropped_once_and_after_its_last_use() {
    Atomics::AsWritten.check(model);
}

#[test]
#[should_panic = "Causality violation"]
fn fails_without_acquire() {
    Atomics::WithoutAcquire.check(model);
}

#[test]
#[should_panic = "Causality violation"]
fn fails_without_release() {
    Atomics::WithoutRelease.check(model);
}
