//! All that a connection shares with other threads. It is made when the first handle is.

use std::any::TypeId;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use loopgroup_core::Token;

use super::message_size::TypicalSize;
use super::request::Request;
use crate::address::Address;
use crate::connection::{CloseReason, Limits};
use crate::event_loop::LoopShared;
use crate::promise::Latch;
use crate::sync::gate::Posted;
use crate::sync::mailbox::{self, Mailbox};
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
    pub(super) fn wake(self) {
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

/// The groups that a channel leaves when it closes. Nearly all channels have one at most.
enum Groups {
    Open(Option<Weak<dyn Group>>),
    Several(Box<[Weak<dyn Group>]>),
    Closed,
}

pub(crate) struct Remote {
    pub(crate) mailbox: Mailbox<Home, Request>,
    pub(crate) typical_size: TypicalSize,
    pub(super) limits: Arc<Limits>,
    pub(super) id: ChannelId,
    /// Shared, since a server's connections mostly have the same.
    pub(super) local: Option<Arc<Address>>,
    pub(super) peer: Option<Address>,
    groups: Mutex<Groups>,
    closed: OnceLock<Box<Latch<CloseReason>>>,
}

impl Remote {
    pub(crate) fn new(
        home: Home,
        message_type: TypeId,
        limits: Arc<Limits>,
        local: Option<Arc<Address>>,
        peer: Option<Address>,
    ) -> Self {
        Self {
            mailbox: Mailbox::new(home, message_type),
            typical_size: TypicalSize::new(),
            limits,
            id: ChannelId(NEXT_ID.fetch_add(1, Relaxed)),
            local,
            peer,
            groups: Mutex::new(Groups::Open(None)),
            closed: OnceLock::new(),
        }
    }

    /// Hands the request back if it is too late for it.
    pub(super) fn ask(&self, request: Request) -> Result<(), Request> {
        let to_wake = self.mailbox.request(request)?;
        to_wake.into_iter().for_each(Home::wake);
        Ok(())
    }

    pub(super) fn closed(&self) -> &Latch<CloseReason> {
        self.closed.get_or_init(|| Box::new(Latch::new()))
    }

    /// The last step of a connection's end.
    pub(crate) fn announce_end(&self, reason: CloseReason) {
        let groups = std::mem::replace(&mut *lock(&self.groups), Groups::Closed);
        let groups = groups.as_slice().iter().filter_map(Weak::upgrade);
        groups.for_each(|group| group.forget(self.id));
        self.closed().set(reason);
    }

    /// Returns `false` if the channel has closed already.
    pub(super) fn join(&self, group: Weak<dyn Group>) -> bool {
        self.change_groups(|groups| groups.push(group))
    }

    pub(super) fn leave(&self, group: &dyn Group) {
        self.change_groups(|groups| groups.retain(|it| !std::ptr::addr_eq(it.as_ptr(), group)));
    }

    fn change_groups(&self, change: impl FnOnce(&mut Vec<Weak<dyn Group>>)) -> bool {
        let mut groups = lock(&self.groups);
        if let Groups::Closed = *groups {
            return false;
        }
        let living = groups.as_slice().iter().filter(|it| it.strong_count() > 0);
        let mut list: Vec<_> = living.cloned().collect();
        change(&mut list);
        *groups = match list.len() {
            0 | 1 => Groups::Open(list.pop()),
            _ => Groups::Several(list.into()),
        };
        true
    }
}

impl Groups {
    fn as_slice(&self) -> &[Weak<dyn Group>] {
        match self {
            Self::Open(group) => group.as_slice(),
            Self::Several(groups) => groups,
            Self::Closed => &[],
        }
    }
}
