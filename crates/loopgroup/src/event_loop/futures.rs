//! Polls and drops a loop's futures, on its thread alone.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake};

use pin_project_lite::pin_project;

use super::future_table::{Entry, FutureTable, Job, Running, Wakeup, Woken};
use super::reactor::Reactor;
use crate::promise::{Completer, PromiseError};
use crate::sync::gate::Posted;
use crate::telemetry::activity::Activity;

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

impl Reactor {
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + 'static,
        completer: Option<Completer<T>>,
        origin: &'static Location<'static>,
    ) {
        let entry = Entry {
            woken: Woken::No,
            running: None,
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
        self.futures.entries.borrow_mut()[index].running = Some(Running {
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
        let FutureTable {
            entries, polling, ..
        } = &self.futures;
        let Some(mut running) = self.futures.take(index) else {
            return;
        };
        if !running.wakeup.is_cancelled.load(Ordering::Relaxed) {
            let mut cx = Context::from_waker(&running.waker);
            let poll = || running.job.as_mut().poll(&mut cx);
            polling.set(Some((running.waker.data().addr(), index)));
            let polled = self.contain(|| Activity::future(running.origin), poll);
            polling.set(None);
            match polled {
                Ok(Poll::Pending) => return entries.borrow_mut()[index].running = Some(running),
                Ok(Poll::Ready(())) => {}
                Err(message) => running.job.as_mut().fail(PromiseError::Panicked(message)),
            }
        }
        entries.borrow_mut().remove(index);
        self.retire(running);
    }

    fn retire(&self, running: Running) {
        running.wakeup.is_queued.store(true, Ordering::Relaxed);
        let _ = self.contain(|| Activity::future(running.origin), || drop(running.job));
    }

    /// Drops every future, and returns whether there was any.
    pub(super) fn drop_futures(&self) -> bool {
        let entries = self.futures.entries.take();
        let any = !entries.is_empty();
        let futures = entries.into_iter().filter_map(|(_, entry)| entry.running);
        futures.for_each(|running| self.retire(running));
        any
    }
}
