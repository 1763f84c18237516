//! Starts, polls and drops a loop's futures, on its thread alone.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;

use loopgroup_core::future_cell::{self, Handle, Outcome};

use super::future_table::{Origin, Owner, Ready, Woken};
use super::reactor::{Reactor, visit};
use crate::promise::{self, Header, ListenersRun, Promise, PromiseError};
use crate::sync::gate::Posted;
use crate::telemetry::activity::Activity;

impl future_cell::Header for Header {
    type Error = PromiseError;

    #[inline]
    fn wake(&self) {
        // Pairs with the swap in `expect_wakes`.
        if !self.is_queued.swap(true, Ordering::AcqRel)
            && let Some(inbox) = self.adopter.get().or(self.home.as_ref())
        {
            let index = self.index.load(Ordering::Relaxed);
            visit(inbox, Posted::WAKE_UP, move |reactor| {
                reactor.futures.wake(index, Woken::ByWaker);
            });
        }
    }
}

/// Takes the place of the promise, for a future whose end nobody awaits.
struct NoPromise;

impl Outcome<Header, ()> for NoPromise {
    fn set(_: &Handle<Header, Self>, _: Result<(), PromiseError>) {}
}

impl Reactor {
    #[inline]
    pub(crate) fn spawn<T: 'static>(
        &self,
        future: impl Future<Output = T> + 'static,
        origin: Origin,
    ) -> Promise<T> {
        Promise::new(self.start(promise::State::new(), future, origin))
    }

    /// Like [`spawn`](Self::spawn), without the memory of a promise.
    pub(crate) fn spawn_detached(
        &self,
        future: impl Future<Output = ()> + 'static,
        origin: Origin,
    ) {
        self.start(NoPromise, future, origin);
    }

    #[inline(always)]
    fn start<P: Outcome<Header, F::Output>, F: Future + 'static>(
        &self,
        promise: P,
        future: F,
        origin: Origin,
    ) -> Handle<Header, P> {
        let header = Header::new(Some(self.shared.inbox.clone()), ListenersRun::AtHome);
        let (owner, handle) = Owner::new(header, promise, future);
        self.futures.add(owner, origin);
        handle
    }

    /// Takes a future that was made on any thread.
    pub(super) fn adopt(&self, owner: Owner, origin: Origin) {
        let (header, here) = (owner.header(), &self.shared.inbox);
        if !(header.home.as_ref()).is_some_and(|home| Arc::ptr_eq(home, here)) {
            header.adopter.get_or_init(|| here.clone());
        }
        self.futures.add(owner, origin);
    }

    /// Polls up to `most` futures, and returns their count.
    #[inline]
    pub(super) fn poll_ready(&self, most: usize) -> usize {
        for count in 0..most {
            let Some(ready) = self.futures.ready.borrow_mut().pop_front() else {
                return count;
            };
            self.run(ready);
        }
        most
    }

    /// Polls the futures that were woken since `earlier` were ready. Returns whether there were any.
    #[inline]
    pub(super) fn poll_woken_after(&self, earlier: usize) -> bool {
        // Polls never nest.
        if self.futures.polling.get().is_some() {
            return false;
        }
        // Two, for the halves of a stream. Any more wait for the turn's tasks.
        let woken = self.futures.ready().saturating_sub(earlier).min(2);
        for _ in 0..woken {
            let ready = self.futures.ready.borrow_mut().remove(earlier);
            ready.into_iter().for_each(|ready| self.run(ready));
        }
        woken > 0
    }

    #[inline(always)]
    fn run(&self, ready: Ready) {
        match ready {
            Ready::New(owner, origin) => self.run_new(owner, origin),
            Ready::Woken(index) => self.run_woken(index),
        }
    }

    fn run_new(&self, mut owner: Owner, origin: Origin) {
        let index = self.futures.reserve(&owner);
        match self.poll(&mut owner, index, origin) {
            Poll::Pending => self.futures.keep(owner, origin),
            Poll::Ready(()) => self.retire(owner, origin),
        }
    }

    fn run_woken(&self, index: u32) {
        let Some((mut owner, origin)) = self.futures.take(index) else {
            return;
        };
        if self.poll(&mut owner, index, origin).is_pending() {
            return self.futures.put_back(index, owner);
        }
        self.futures.remove(index);
        self.retire(owner, origin);
    }

    /// A future that was cancelled, or has panicked, is ready too.
    #[inline(always)]
    fn poll(&self, owner: &mut Owner, index: u32, origin: Origin) -> Poll<()> {
        if owner.header().is_cancelled.load(Ordering::Relaxed) {
            return Poll::Ready(());
        }
        self.futures.polling.set(Some((owner.address(), index)));
        let polled = self.contain(|| Activity::future(origin), || owner.poll());
        self.futures.polling.set(None);
        polled.unwrap_or_else(|message| {
            owner.fail(PromiseError::Panicked(message));
            Poll::Ready(())
        })
    }

    #[inline(always)]
    fn retire(&self, mut owner: Owner, origin: Origin) {
        self.drop_future(&mut owner, origin);
        // With it goes an output that nobody has taken.
        let _ = self.contain(|| Activity::future(origin), || drop(owner));
    }

    #[inline(always)]
    fn drop_future(&self, owner: &mut Owner, origin: Origin) {
        owner.header().is_queued.store(true, Ordering::Relaxed);
        let _ = self.contain(|| Activity::future(origin), || owner.drop_future());
    }

    /// Drops every future, and returns whether there was any.
    pub(super) fn drop_futures(&self) -> bool {
        let cancelled = self.futures.take_all().map(|(mut owner, origin)| {
            self.drop_future(&mut owner, origin);
            owner.fail(PromiseError::Cancelled);
            owner
        });
        self.dispose_all(cancelled)
    }
}
