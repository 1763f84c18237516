//! What the adapter knows of one source, and what it asks the poller for.

use std::io;

use super::{BulkReads, Poller, Trigger, socket};
use crate::{Batch, Interest, Ready, Role, Source, Token};

pub(super) struct Watched {
    pub(super) source: Source,
    pub(super) role: Role,
    pub(super) reading: Reading,
    pub(super) input: Input,
    pub(super) bulk: BulkReads,
    pub(super) sending: Sending,
    pub(super) armed: Option<Interest>,
    /// Whether the token is in the selector's list of sources to read.
    pub(super) listed: bool,
    /// What a report of input means for this source.
    input_when_ready: Input,
    registration: Registration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Paused,
    On,
    /// `Eof` or `Failed` was reported.
    Ended,
}

/// What a read would find.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Input {
    Drained,
    /// A short read drains it.
    Available,
    /// A read may stop short of the rest, and no new edge will say so: before an end of input, an
    /// error, an urgent mark or a passed descriptor. Only `WouldBlock` drains it.
    Segmented,
}

pub(super) enum Sending {
    Idle,
    /// Submitted, and not yet tried.
    Untried(Batch),
    Blocked(Batch),
    /// `Sent` is queued, and not yet taken.
    Reported,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Registration {
    None,
    Active(Interest),
    /// The poller has the source, but cannot be relied on to report it before the next `modify`.
    Spent,
}

impl Watched {
    pub(super) fn new(source: Source, role: Role, trigger: Trigger) -> Self {
        // A Unix socket ends a read at each descriptor that is passed, and no flag tells of one.
        let may_stall =
            trigger == Trigger::Edge && role == Role::Stream && !socket::is_tcp(&source);
        Self {
            input_when_ready: if may_stall {
                Input::Segmented
            } else {
                Input::Available
            },
            source,
            role,
            reading: Reading::Paused,
            input: Input::Drained,
            bulk: BulkReads::default(),
            sending: Sending::Idle,
            armed: None,
            listed: false,
            registration: Registration::None,
        }
    }

    #[inline]
    pub(super) fn can_read(&self) -> bool {
        self.reading == Reading::On && self.input != Input::Drained
    }

    #[inline]
    pub(super) fn can_send(&self) -> bool {
        self.role == Role::Stream && matches!(self.sending, Sending::Idle)
    }

    /// Returns whether the caller must put it in the list of sources to read.
    #[inline]
    pub(super) fn enlist(&mut self) -> bool {
        self.can_read() && !std::mem::replace(&mut self.listed, true)
    }

    /// The usual state, in which [`watch`](Self::watch) has nothing to do.
    #[inline]
    pub(super) fn is_only_reading(&self) -> bool {
        matches!(self.registration, Registration::Active(interest) if interest.has_read())
            && self.armed.is_none()
            && !matches!(self.sending, Sending::Blocked(_))
    }

    /// Whether the poller reports input that is known already, and that nobody waits for.
    #[inline]
    pub(super) fn has_spare_reports(&self) -> bool {
        self.reading == Reading::Paused
            && self.input != Input::Drained
            && self.role == Role::Stream
            && matches!(self.registration, Registration::Active(interest) if interest.has_read())
            && !self.armed.is_some_and(Interest::has_read)
    }

    /// Ends the interest in input, or each packet would wake the loop until the socket is full.
    #[cold]
    pub(super) fn mute(&mut self, poller: &mut impl Poller, token: Token) {
        // No interest is empty. A failure costs only more spare reports.
        let _ = poller.modify(&self.source, token, Interest::Write);
        self.registration = Registration::Spent;
    }

    #[inline]
    pub(super) fn note(&mut self, ready: Ready, trigger: Trigger) {
        if trigger == Trigger::Oneshot {
            self.registration = Registration::Spent;
        }
        if ready.intersects(Ready::HANG_UP | Ready::ERROR | Ready::URGENT) {
            self.input = Input::Segmented;
            if ready.contains(Ready::URGENT) && self.role == Role::Stream {
                socket::discard_urgent_byte(&self.source);
            }
        } else if ready.contains(Ready::READABLE) {
            self.input = self.input.max(self.input_when_ready);
        }
    }

    /// Takes the batch of a send that has not ended, whose `Sent` the caller must queue.
    #[inline]
    pub(super) fn take_batch(&mut self) -> Option<Batch> {
        match std::mem::replace(&mut self.sending, Sending::Reported) {
            Sending::Untried(batch) | Sending::Blocked(batch) => Some(batch),
            other => {
                self.sending = other;
                None
            }
        }
    }

    /// Makes sure that the poller reports all that this source waits for. Interest that is no
    /// longer needed is left in place: one spare report is cheaper than a system call.
    #[inline]
    pub(super) fn watch(&mut self, poller: &mut impl Poller, token: Token) -> io::Result<()> {
        let read = (self.reading == Reading::On && self.input == Input::Drained)
            || self.armed.is_some_and(Interest::has_read);
        let write = matches!(self.sending, Sending::Blocked(_))
            || self.armed.is_some_and(Interest::has_write);
        let (has_read, has_write) = match self.registration {
            Registration::Active(interest) => (interest.has_read(), interest.has_write()),
            Registration::None | Registration::Spent => (false, false),
        };
        if (has_read || !read) && (has_write || !write) {
            return Ok(());
        }
        let Some(interest) = Interest::new(read || has_read, write || has_write) else {
            return Ok(());
        };
        match self.registration {
            Registration::None => poller.add(&self.source, token, interest)?,
            _ => poller.modify(&self.source, token, interest)?,
        }
        self.registration = Registration::Active(interest);
        Ok(())
    }

    /// Makes the next [`watch`](Self::watch) ask again, since an edge may have passed already.
    pub(super) fn forget_interest(&mut self) {
        if self.registration != Registration::None {
            self.registration = Registration::Spent;
        }
    }

    pub(super) fn unwatch(&self, poller: &mut impl Poller, token: Token) {
        if self.registration != Registration::None {
            // Nothing can be done about a failure, and the generation screens out late reports.
            let _ = poller.remove(&self.source, token);
        }
    }
}
