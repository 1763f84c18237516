//! All that a connection shares with other threads. It is made when the first handle is.

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use loopgroup_core::Token;

use super::file_region::FileCount;
use super::message_size::TypicalSize;
use super::request::Request;
use crate::address::Address;
use crate::connection::{CloseReason, Limits};
use crate::event_loop::LoopShared;
use crate::promise::Latch;
use crate::sync::gate::Posted;
use crate::sync::mailbox::{self, Mailbox, MessageType};
use crate::sync::primitives::lock;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// Tells one channel from all others of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelId(pub(super) u64);

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a connection is.
#[derive(Clone)]
pub(crate) struct Home {
    pub(crate) shared: Arc<LoopShared>,
    pub(crate) token: Token,
}

impl Home {
    /// Has the connection look at its mail, at the end of its loop's turn.
    pub(crate) fn wake(self) {
        let token = self.token;
        self.shared.visit(Posted::WAKE_UP, move |reactor| {
            reactor.call_at_turn_end(token);
        });
    }
}

impl mailbox::Address for Home {
    fn is_here(&self) -> bool {
        self.shared.inbox.is_served_here()
    }
}

/// A set of channels, whatever their message type.
pub(super) trait Group: Send + Sync {
    fn forget(&self, id: ChannelId);
}

/// Who is told when the channel has closed. Nearly all channels have one group at most, and
/// nobody who waits for their end, so the rest is boxed.
#[derive(Default)]
struct Observers {
    first_group: Option<Weak<dyn Group>>,
    rest: Option<Box<OtherObservers>>,
}

#[derive(Default)]
struct OtherObservers {
    groups: Vec<Weak<dyn Group>>,
    closed: Option<Arc<Latch<CloseReason>>>,
    has_closed: bool,
}

/// What the connections of one server mostly have in common, and then share.
#[derive(Clone)]
pub(super) struct Common {
    pub(super) limits: Arc<Limits>,
    pub(super) local: Option<Address>,
}

thread_local! {
    static LAST_COMMON: RefCell<Weak<Common>> = const { RefCell::new(Weak::new()) };
}

impl Common {
    fn share(self) -> Arc<Self> {
        // Other addresses may be equal and yet differ, as memory addresses of two groups do.
        let is_same = |last: &Arc<Self>| {
            let is_ip = matches!(self.local, Some(Address::Ip(_)));
            is_ip && last.local == self.local && Arc::ptr_eq(&last.limits, &self.limits)
        };
        LAST_COMMON.with_borrow_mut(|last| {
            let shared = last
                .upgrade()
                .filter(is_same)
                .unwrap_or_else(|| Arc::new(self.clone()));
            *last = Arc::downgrade(&shared);
            shared
        })
    }
}

pub(crate) struct Remote {
    pub(crate) mailbox: Mailbox<Home, Request>,
    pub(crate) typical_size: TypicalSize,
    pub(crate) files: FileCount,
    pub(super) id: ChannelId,
    pub(super) common: Arc<Common>,
    pub(super) peer: Option<Address>,
    observers: Mutex<Observers>,
}

impl Remote {
    pub(crate) fn new(
        home: Home,
        message_type: MessageType,
        limits: Arc<Limits>,
        local: Option<Address>,
        peer: Option<Address>,
    ) -> Self {
        Self {
            mailbox: Mailbox::new(home, message_type),
            typical_size: TypicalSize::new(),
            files: FileCount::default(),
            id: ChannelId(NEXT_ID.fetch_add(1, Relaxed)),
            common: Common { limits, local }.share(),
            peer,
            observers: Mutex::default(),
        }
    }

    /// Hands the request back if it is too late for it.
    pub(super) fn ask(&self, request: Request) -> Result<(), Request> {
        let to_wake = self.mailbox.request(request)?;
        to_wake.into_iter().for_each(Home::wake);
        Ok(())
    }

    pub(super) fn closed(&self) -> Arc<Latch<CloseReason>> {
        let home = self.mailbox.address().shared;
        let mut observers = lock(&self.observers);
        let closed = &mut observers.rest.get_or_insert_default().closed;
        closed
            .get_or_insert_with(|| Arc::new(Latch::reporting_to(&home.inbox)))
            .clone()
    }

    /// The last step of a connection's end.
    pub(crate) fn announce_end(&self, reason: CloseReason) {
        let mut observers = lock(&self.observers);
        let groups = observers.take_groups();
        observers.rest.get_or_insert_default().has_closed = true;
        drop(observers);
        let groups = groups.filter_map(|group| group.upgrade());
        groups.for_each(|group| group.forget(self.id));
        self.closed().set(reason);
    }

    /// Returns `false` if the channel has closed already.
    pub(super) fn join(&self, group: Weak<dyn Group>) -> bool {
        let mut observers = lock(&self.observers);
        let is_open = observers.rest.as_ref().is_none_or(|it| !it.has_closed);
        if is_open {
            let living = observers.take_groups().filter(|it| it.strong_count() > 0);
            observers.set_groups(living.chain([group]));
        }
        is_open
    }

    pub(super) fn leave(&self, group: &dyn Group) {
        let mut observers = lock(&self.observers);
        let others = observers
            .take_groups()
            .filter(|it| !std::ptr::addr_eq(it.as_ptr(), group));
        observers.set_groups(others);
    }
}

impl Observers {
    fn take_groups(&mut self) -> impl Iterator<Item = Weak<dyn Group>> + use<> {
        let rest = self.rest.as_mut().map(|it| std::mem::take(&mut it.groups));
        self.first_group
            .take()
            .into_iter()
            .chain(rest.into_iter().flatten())
    }

    fn set_groups(&mut self, mut groups: impl Iterator<Item = Weak<dyn Group>>) {
        self.first_group = groups.next();
        groups.for_each(|group| self.rest.get_or_insert_default().groups.push(group));
    }
}
