//! The futures that a loop owns. They are polled and dropped on its thread alone.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use pin_project_lite::pin_project;
use slab::Slab;

use super::reactor::Reactor;
use super::shared::LoopShared;
use crate::promise::{Completer, PromiseError};
use crate::sync::gate::Posted;
use crate::telemetry::activity::Activity;

#[derive(Default)]
pub(super) struct Futures {
    entries: RefCell<Slab<Entry>>,
    ready: RefCell<VecDeque<usize>>,
    /// The future that is being polled: the address that its waker holds, and its index.
    polling: Cell<Option<(usize, usize)>>,
}

struct Entry {
    woken: Woken,
    /// `None` while it is being polled.
    slot: Option<Slot>,
}

/// Whether, and why, a future is among the ready ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Woken {
    No,
    Directly,
    ByWaker,
}

struct Slot {
    job: Pin<Box<dyn Job>>,
    wakeup: Arc<Wakeup>,
    /// Made of `wakeup` once, to spare each poll a change of its count.
    waker: Waker,
    origin: &'static Location<'static>,
}

struct Wakeup {
    home: Arc<LoopShared>,
    index: usize,
    /// Set from a wake until the poll that it causes, and for good once the future is gone.
    is_queued: AtomicBool,
    is_cancelled: AtomicBool,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Release pairs with the swap before a poll, which so sees what the waker did.
        if !self.is_queued.swap(true, Ordering::Release) {
            let index = self.index;
            let enqueue = move |reactor: &Reactor| reactor.futures.enqueue(index, Woken::ByWaker);
            self.home
                .visit(Posted::WAKE_UP, move |reactor| enqueue(reactor));
        }
    }
}

trait Job {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()>;
    fn fail(self: Pin<&mut Self>, error: PromiseError);
}

pin_project! {
    struct Spawned<F, T>
    where
        T: Send,
        T: 'static,
    {
        #[pin]
        future: F,
        completer: Option<Completer<T>>,
    }
}

impl<F: Future<Output = T>, T: Send + 'static> Job for Spawned<F, T> {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        this.future.poll(cx).map(|value| {
            this.completer.take().map(|it| it.complete(value));
        })
    }

    fn fail(self: Pin<&mut Self>, error: PromiseError) {
        self.project()
            .completer
            .take()
            .map(|it| it.finish(Err(error)));
    }
}

impl Futures {
    #[inline]
    pub(super) fn ready(&self) -> usize {
        self.ready.borrow().len()
    }

    /// The index of the future that is being polled, if `waker` is its own.
    #[inline]
    pub(super) fn owner_of(&self, waker: &Waker) -> Option<usize> {
        let (address, index) = self.polling.get()?;
        (waker.data().addr() == address).then_some(index)
    }

    #[inline]
    pub(super) fn wake_directly(&self, index: usize) {
        self.enqueue(index, Woken::Directly);
    }

    /// A late wake may name an entry that is gone, or has a new future, which it does not harm.
    #[inline]
    fn enqueue(&self, index: usize, how: Woken) {
        if let Some(entry) = self.entries.borrow_mut().get_mut(index) {
            if entry.woken == Woken::No {
                self.ready.borrow_mut().push_back(index);
            }
            entry.woken = entry.woken.max(how);
        }
    }

    /// Takes the future at `index` out for a poll.
    #[inline]
    fn take(&self, index: usize) -> Option<Slot> {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.get_mut(index)?;
        let slot = entry.slot.take()?;
        if std::mem::replace(&mut entry.woken, Woken::No) == Woken::ByWaker {
            slot.wakeup.is_queued.swap(false, Ordering::Acquire);
        }
        Some(slot)
    }
}

impl Reactor {
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + 'static,
        completer: Option<Completer<T>>,
        origin: &'static Location<'static>,
    ) {
        let entry = Entry {
            woken: Woken::No,
            slot: None,
        };
        let index = self.futures.entries.borrow_mut().insert(entry);
        let wakeup = Arc::new(Wakeup {
            home: self.shared.clone(),
            index,
            is_queued: AtomicBool::new(true),
            is_cancelled: AtomicBool::new(false),
        });
        if let Some(completer) = &completer {
            let target = wakeup.clone();
            let is_wanted = completer.on_cancel(move || {
                target.is_cancelled.store(true, Ordering::Relaxed);
                target.wake();
            });
            wakeup.is_cancelled.fetch_or(!is_wanted, Ordering::Relaxed);
        }
        self.futures.entries.borrow_mut()[index].slot = Some(Slot {
            job: Box::pin(Spawned { future, completer }),
            waker: wakeup.clone().into(),
            wakeup,
            origin,
        });
        self.futures.enqueue(index, Woken::ByWaker);
    }

    /// Polls up to `most` futures, and returns their count.
    #[inline]
    pub(super) fn poll_ready(&self, most: usize) -> usize {
        self.poll_from(0, most)
    }

    /// Polls the futures that were woken since `earlier` were ready. Returns whether there were any.
    #[inline]
    pub(super) fn poll_woken_after(&self, earlier: usize) -> bool {
        // Two, for the halves of a stream. Any more wait for the turn's tasks.
        let woken = self.futures.ready().saturating_sub(earlier).min(2);
        woken > 0 && self.poll_from(earlier, woken) > 0
    }

    #[inline]
    fn poll_from(&self, position: usize, most: usize) -> usize {
        for count in 0..most {
            let Some(index) = self.futures.ready.borrow_mut().remove(position) else {
                return count;
            };
            self.poll(index);
        }
        most
    }

    fn poll(&self, index: usize) {
        let Futures {
            entries, polling, ..
        } = &self.futures;
        let Some(mut slot) = self.futures.take(index) else {
            return;
        };
        if !slot.wakeup.is_cancelled.load(Ordering::Relaxed) {
            let mut cx = Context::from_waker(&slot.waker);
            let poll = || slot.job.as_mut().poll(&mut cx);
            polling.set(Some((slot.waker.data().addr(), index)));
            let polled = self.contain(|| Activity::future(slot.origin), poll);
            polling.set(None);
            match polled {
                Ok(Poll::Pending) => return entries.borrow_mut()[index].slot = Some(slot),
                Ok(Poll::Ready(())) => {}
                Err(message) => slot.job.as_mut().fail(PromiseError::Panicked(message)),
            }
        }
        entries.borrow_mut().remove(index);
        self.retire(slot);
    }

    fn retire(&self, slot: Slot) {
        slot.wakeup.is_queued.store(true, Ordering::Relaxed);
        let _ = self.contain(|| Activity::future(slot.origin), || drop(slot.job));
    }

    /// Drops every future, and returns whether there was any.
    pub(super) fn drop_futures(&self) -> bool {
        let entries = self.futures.entries.take();
        let any = !entries.is_empty();
        let futures = entries.into_iter().filter_map(|(_, entry)| entry.slot);
        futures.for_each(|slot| self.retire(slot));
        any
    }
}
