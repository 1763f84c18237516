//! A handler's scheduled callbacks and deferred futures. They end with it.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use loopgroup_core::Token;

use crate::connection::{Cause, CloseReason};
use crate::driver::Endpoint;
use crate::event_loop::{Reactor, spawn_local};
use crate::promise::Promise;
use crate::time::clock::Time;

/// A channel reads nothing while it has this many deferred futures.
const MAX_DEFERRED: usize = 1024;

/// Names a callback from [`ChannelContext::schedule`](crate::ChannelContext::schedule), so that it
/// can be cancelled. Dropping it cancels nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChannelTimer(Key);

/// Callbacks run in this order: by deadline, and then as they were set.
type Key = (Time, u64);

/// `M` is a callback that can move to another thread, and `L` one that cannot.
pub(super) enum Callback<M, L> {
    Movable(M),
    Local(L),
}

/// Each callback keeps the cause of the call that set it, for what it writes.
pub(super) struct Callbacks<M, L> {
    scheduled: BTreeMap<Key, (Callback<M, L>, Cause)>,
    next_serial: u64,
    /// Those before it are due. One that a due callback sets is not, whatever its delay.
    due_before: Key,
    deferred: BTreeMap<u64, (Promise<()>, Cause)>,
    finished: Option<Finished<L>>,
}

/// The deferred futures that have ended, each with its callback unless it panicked.
type Finished<L> = Rc<RefCell<VecDeque<(u64, Option<L>)>>>;

impl<M, L: 'static> Callbacks<M, L> {
    fn take_serial(&mut self) -> u64 {
        self.next_serial += 1;
        self.next_serial - 1
    }

    pub(super) fn schedule(
        &mut self,
        endpoint: &Endpoint,
        at: Time,
        callback: Callback<M, L>,
    ) -> ChannelTimer {
        let key = (at, self.take_serial());
        self.scheduled.insert(key, (callback, endpoint.cause()));
        endpoint.note_new_deadline();
        ChannelTimer(key)
    }

    pub(super) fn cancel(&mut self, endpoint: &Endpoint, timer: ChannelTimer) -> bool {
        endpoint.note_new_deadline();
        self.scheduled.remove(&timer.0).is_some()
    }

    #[track_caller]
    pub(super) fn defer(&mut self, endpoint: &Endpoint, future: impl Future<Output = L> + 'static) {
        let mut report = Report {
            finished: self.finished.get_or_insert_default().clone(),
            reactor: endpoint.reactor.clone(),
            token: endpoint.token,
            serial: self.take_serial(),
            callback: None,
        };
        let serial = report.serial;
        let task = spawn_local(async move { report.succeed(future.await) });
        self.deferred.insert(serial, (task, endpoint.cause()));
        if self.deferred.len() == MAX_DEFERRED {
            endpoint.connection().add_pause();
        }
    }

    pub(super) fn deadline(&self) -> Time {
        let first = self.scheduled.first_key_value();
        first.map_or(Time::NEVER, |((at, _), _)| *at)
    }

    pub(super) fn on_timer(&mut self, now: Time) {
        self.due_before = (now, self.next_serial);
    }

    #[inline(never)]
    pub(super) fn next_due(&mut self, endpoint: &Endpoint) -> Option<(Callback<M, L>, Cause)> {
        if let Some(first) = self.scheduled.first_entry()
            && *first.key() < self.due_before
        {
            endpoint.note_new_deadline();
            return Some(first.remove());
        }
        let (serial, callback) = self.finished.as_ref()?.borrow_mut().pop_front()?;
        let (_, cause) = self.end_deferred(endpoint, serial)?;
        if callback.is_none() {
            endpoint.connection().abort(CloseReason::Panicked);
        }
        Some((Callback::Local(callback?), cause))
    }

    fn end_deferred(&mut self, endpoint: &Endpoint, serial: u64) -> Option<(Promise<()>, Cause)> {
        if self.deferred.len() == MAX_DEFERRED {
            endpoint.connection().remove_pause();
        }
        self.deferred.remove(&serial)
    }

    pub(super) fn has_local_work(&self) -> bool {
        let is_local = |(callback, _): &(_, _)| matches!(callback, Callback::Local(_));
        !self.deferred.is_empty() || self.scheduled.values().any(is_local)
    }

    /// The result makes them again on another thread. There must be no local work.
    pub(super) fn pack(self) -> impl FnOnce() -> Self + Send
    where
        M: Send,
    {
        let movable = |(key, (callback, cause))| match callback {
            Callback::Movable(callback) => Some((key, callback, cause)),
            Callback::Local(_) => None,
        };
        let list: Vec<(Key, M, Cause)> = self.scheduled.into_iter().filter_map(movable).collect();
        let entry = |(key, callback, cause)| (key, (Callback::Movable(callback), cause));
        move || Self {
            scheduled: list.into_iter().map(entry).collect(),
            next_serial: self.next_serial,
            ..Self::default()
        }
    }

    pub(super) fn dispose(mut self, endpoint: &Endpoint) {
        while let Some(&serial) = self.deferred.keys().next() {
            self.end_deferred(endpoint, serial)
                .map(|(task, _)| task.cancel());
        }
        let finished = self.finished.map(|it| it.take()).unwrap_or_default();
        finished
            .into_iter()
            .for_each(|it| endpoint.reactor.dispose(it));
        self.scheduled
            .into_values()
            .for_each(|it| endpoint.reactor.dispose(it));
    }
}

impl<M, L> Default for Callbacks<M, L> {
    fn default() -> Self {
        Self {
            scheduled: BTreeMap::new(),
            next_serial: 0,
            due_before: (Time(0), 0),
            deferred: BTreeMap::new(),
            finished: None,
        }
    }
}

/// Tells the channel how its future ended. It does so when dropped, so that a panic is told too.
struct Report<L> {
    finished: Finished<L>,
    reactor: Rc<Reactor>,
    token: Token,
    serial: u64,
    callback: Option<L>,
}

impl<L> Report<L> {
    fn succeed(&mut self, callback: L) {
        self.callback = Some(callback);
    }
}

impl<L> Drop for Report<L> {
    fn drop(&mut self) {
        let outcome = (self.serial, self.callback.take());
        self.finished.borrow_mut().push_back(outcome);
        self.reactor.call_at_turn_end(self.token);
    }
}
