//! What the selector knows of one source: what is wanted of it, and what the kernel has.

use std::mem;

use io_uring::types::Fd;
use loopgroup_core::{Batch, BulkReads, Interest, Role, Source, Token};
use rustix::net::AddressFamily;
use rustix::net::sockopt::socket_domain;

use super::outgoing::{Outgoing, SpareHeaders};
use super::request::{Group, Kind, Request, Shots, raw};
use super::ring::Ring;

pub(super) struct SourceState {
    pub(super) source: Source,
    /// The descriptor of `source`, which a send would have to fetch from another cache line.
    fd: Fd,
    pub(super) role: Role,
    pub(super) life: Life,
    pub(super) reading: Reading,
    pub(super) armed: Option<Interest>,
    /// Whether the token is in the selector's list of sources to reconcile.
    pub(super) listed: bool,
    receives: Receives,
    pub(super) bulk: BulkReads,
    /// The receive, or the poll that comes before an accept or a bulk read.
    pub(super) input: Progress,
    /// Which of the two that is.
    input_kind: Kind,
    pub(super) ready: Progress,
    pub(super) writable: Progress,
    output: Output,
    /// The kernel may read it while `output` is `Sending`.
    outgoing: Option<Outgoing>,
}

// This is all that an idle connection costs here.
const _: () = assert!(size_of::<Option<(u32, SourceState)>>() <= 48);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Attached,
    Detaching,
    /// `Detached` is queued, and not yet taken.
    Released,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Paused,
    On,
    /// `Eof` or `Failed` was reported.
    Ended,
}

/// What a stream asks for, unless it is read in bulk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Receives {
    /// Multishot receives, if the kernel has them, into the buffers that suit the stream's reads.
    Multishot(Group),
    /// For any stream but TCP's. Before Linux 7.0, a multishot receive misses an end of its input
    /// that comes with the last bytes (liburing issue 1549).
    Single,
}

/// Where a request that can be cancelled stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Idle,
    /// A receive that waits in the selector's line for a buffer. The kernel does not have it.
    Starved,
    Active,
    /// It is to be cancelled, even if another like it is wanted afterwards.
    Stale,
    Cancelling,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Idle,
    Sending,
    /// The socket was full.
    Blocked,
}

impl SourceState {
    pub(super) fn new(source: Source, role: Role, group: Group) -> Self {
        let is_ip = |domain| matches!(domain, AddressFamily::INET | AddressFamily::INET6);
        Self {
            receives: if role == Role::Stream && socket_domain(&source).is_ok_and(is_ip) {
                Receives::Multishot(group)
            } else {
                Receives::Single
            },
            bulk: BulkReads::default(),
            input_kind: Kind::Receive,
            fd: raw(&source),
            source,
            role,
            life: Life::Attached,
            reading: Reading::Paused,
            armed: None,
            listed: false,
            input: Progress::Idle,
            ready: Progress::Idle,
            writable: Progress::Idle,
            output: Output::Idle,
            outgoing: None,
        }
    }

    pub(super) fn wants_input(&self) -> bool {
        self.life == Life::Attached && self.reading == Reading::On
    }

    /// Starts the requests that are wanted, and cancels those that are not.
    pub(super) fn reconcile(&mut self, token: Token, ring: &mut Ring, shots: Shots) {
        let wanted = self.wants_input();
        if self.input.steer(wanted, token, self.input_kind, ring) {
            self.request_input(token, ring, shots);
        }
        if self
            .ready
            .steer(self.armed.is_some(), token, Kind::Ready, ring)
            && let Some(interest) = self.armed
        {
            ring.push(Request::ready(token, &self.source, interest));
        }
        if self
            .writable
            .steer(self.is_blocked(), token, Kind::Writable, ring)
        {
            ring.push(Request::writable(token, &self.source));
        }
    }

    /// Ends the wait for a buffer. Returns whether the stream asked for one.
    pub(super) fn feed(&mut self, token: Token, ring: &mut Ring, shots: Shots) -> bool {
        if self.input != Progress::Starved {
            return false;
        }
        self.input = Progress::Idle;
        if self.wants_input() {
            self.input = Progress::Active;
            self.request_input(token, ring, shots);
        }
        self.input == Progress::Active
    }

    fn request_input(&mut self, token: Token, ring: &mut Ring, shots: Shots) {
        if self.role == Role::Listener || self.bulk.is_on() {
            self.input_kind = Kind::Readable;
            ring.push(Request::readable(token, &self.source));
        } else {
            self.input_kind = Kind::Receive;
            let (shots, group) = match self.receives {
                Receives::Multishot(group) if shots != Shots::One => (shots, group),
                // A kernel thread may take this over, and would use up a packed buffer's room.
                _ => (Shots::One, Group::Whole),
            };
            ring.push(Request::receive(token, &self.source, shots, group));
        }
    }

    /// Sets the buffers for its next receive. Returns those that were set before.
    pub(super) fn change_group(&mut self, next: Group) -> Group {
        match &mut self.receives {
            Receives::Multishot(group) => mem::replace(group, next),
            Receives::Single => Group::Whole,
        }
    }

    /// Makes the next `reconcile` repeat the cancels that have not yet had their effect.
    pub(super) fn cancel_again(&mut self) {
        for request in [&mut self.input, &mut self.ready, &mut self.writable] {
            if *request == Progress::Cancelling {
                *request = Progress::Stale;
            }
        }
    }

    /// Whether nothing is in flight.
    pub(super) fn is_at_rest(&self) -> bool {
        let requests = [self.input, self.ready, self.writable];
        self.can_send()
            && requests
                .iter()
                .all(|request| matches!(request, Progress::Idle | Progress::Starved))
    }

    #[inline]
    pub(super) fn can_send(&self) -> bool {
        self.output == Output::Idle
    }

    #[inline]
    pub(super) fn is_blocked(&self) -> bool {
        self.output == Output::Blocked
    }

    /// Takes `outgoing` on. The caller then calls `send`, or queues the completion itself.
    #[inline]
    pub(super) fn hold(&mut self, outgoing: Outgoing) {
        // To replace a batch in flight would free what the kernel still reads.
        assert!(self.can_send());
        self.outgoing = Some(outgoing);
        self.output = Output::Sending;
    }

    /// Sends what is held, for the first time or after it was blocked.
    #[inline(always)]
    pub(super) fn send(&mut self, token: Token, ring: &mut Ring) {
        if let Some(outgoing) = &self.outgoing {
            self.output = Output::Sending;
            // SAFETY: `outgoing` leaves `self` only by `end_send`, on this request's completion,
            // or by `leak`. `self` is dropped only when at rest, or after `leak`.
            ring.push_with(
                #[inline(always)]
                || unsafe { outgoing.request(token, self.fd) },
            );
        }
    }

    /// Notes that the send has completed without taking a byte.
    pub(super) fn block(&mut self) {
        self.output = Output::Blocked;
    }

    /// Gives up a blocked send. The caller queues its completion.
    pub(super) fn unblock(&mut self) {
        self.output = Output::Sending;
    }

    /// Notes that the send has completed for good.
    #[inline]
    pub(super) fn end_send(&mut self, spares: &mut SpareHeaders) -> Option<Batch> {
        self.output = Output::Idle;
        Some(self.outgoing.take()?.into_batch(spares))
    }

    /// Leaves a send in flight to the kernel for good.
    pub(super) fn leak(&mut self) {
        if self.output == Output::Sending {
            mem::forget(self.outgoing.take());
        }
    }
}

impl Progress {
    /// Cancels the request if need be. Returns whether the caller must now start it.
    fn steer(&mut self, wanted: bool, token: Token, kind: Kind, ring: &mut Ring) -> bool {
        match (*self, wanted) {
            (Self::Idle, true) => {
                *self = Self::Active;
                return true;
            }
            (Self::Active, false) | (Self::Stale, _) => {
                *self = Self::Cancelling;
                ring.push(Request::cancel(token, kind));
            }
            _ => {}
        }
        false
    }

    /// Marks a request in flight for replacement.
    pub(super) fn outdate(&mut self) {
        if *self == Self::Active {
            *self = Self::Stale;
        }
    }
}
