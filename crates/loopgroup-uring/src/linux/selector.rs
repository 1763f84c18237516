//! Takes ops, and turns them into requests.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use loopgroup_core::{
    BufferPool, Capability, Event, Op, Refused, Role, Selector, SelectorConfig, Token, TokenMap,
};

use super::buffers::BufferRing;
use super::outgoing::SpareHeaders;
use super::probe::{can_pack, probe};
use super::request::{Completion, Group, Request, Shots};
use super::ring::{KEPT_ROOM, Ring};
use super::source::{Life, Reading, SourceState};
use super::waker::EventFd;
use crate::{Feature, UringProvider};

/// Since Linux 6.13, one system call runs at most this many waiting receives. And where a multishot
/// receive cannot be limited, a flood that takes them all stays under 2 MiB.
const DEFAULT_BUFFERS: u16 = 40;
const MAX_PACKED_BUFFERS: u16 = 16;

pub(super) struct UringSelector {
    pub(super) ring: Ring,
    pub(super) buffers: BufferRing,
    /// For small reads, if the kernel can pack them.
    pub(super) packed: Option<BufferRing>,
    /// The best kind of receive that the kernel has.
    pub(super) shots: Shots,
    pub(super) sources: TokenMap<SourceState>,
    /// Reaped, and not yet interpreted.
    pub(super) completions: VecDeque<Completion>,
    /// Sources to reconcile at the next `select`.
    changed: Vec<Token>,
    /// Streams that found no buffer, in the order in which they did.
    pub(super) starved: VecDeque<Token>,
    /// Whether nothing was sent since the last bulk read.
    pub(super) after_bulk_read: bool,
    pub(super) pool: BufferPool,
    pub(super) headers: SpareHeaders,
    pub(super) waker: Arc<EventFd>,
}

impl UringSelector {
    pub(super) fn open(settings: &UringProvider, config: &SelectorConfig) -> io::Result<Self> {
        let mut ring = Ring::open(settings)?;
        let waker = Arc::new(EventFd::new()?);
        let shots = probe(&mut ring, settings, waker.as_fd())?;
        let max_buffers = settings.receive_buffers.unwrap_or(DEFAULT_BUFFERS);
        // SAFETY: All go into the selector, whose `Drop` ends every receive or else calls `leak`.
        let register =
            |group, count| unsafe { BufferRing::register(&ring, group, count, config.pool()) };
        let buffers = register(Group::Whole, max_buffers)?;
        let packed =
            (settings.allows(Feature::IncrementalBuffers) && shots != Shots::One && can_pack())
                .then(|| register(Group::Packed, max_buffers.min(MAX_PACKED_BUFFERS)))
                .transpose()?;
        ring.push(Request::wake(&waker));
        ring.is_in_use = true;
        Ok(Self {
            ring,
            buffers,
            packed,
            shots,
            sources: TokenMap::new(),
            completions: VecDeque::new(),
            changed: Vec::new(),
            starved: VecDeque::new(),
            after_bulk_read: false,
            pool: config.pool().clone(),
            headers: SpareHeaders::default(),
            waker,
        })
    }

    /// Follows a change of what a source wants or has in flight.
    #[inline(never)]
    pub(super) fn settle(&mut self, token: Token) {
        let Some(state) = self.sources.get_mut(token) else {
            return;
        };
        if state.life == Life::Detaching && state.is_at_rest() {
            state.life = Life::Released;
            self.completions.push_back(Completion::detached(token));
        } else if !state.listed {
            state.listed = true;
            self.changed.push(token);
        }
    }

    #[inline(never)]
    fn control(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        if let Op::Attach(source, role) = op {
            if !self.sources.is_vacant(token) {
                let op = Op::Attach(source, role);
                return Err(Refused::invalid(op, "the token is in use or out of range"));
            }
            self.sources.insert(
                token,
                SourceState::new(source, role, self.group_for_small_reads()),
            );
            return Ok(());
        }
        let Some(state) = attached(&mut self.sources, token) else {
            return Err(Refused::invalid(op, "the token is not attached"));
        };
        match (op, state.role) {
            (Op::Read(on), Role::Stream | Role::Listener) => {
                if state.reading != Reading::Ended {
                    state.reading = if on { Reading::On } else { Reading::Paused };
                }
            }
            (Op::Splice(on), Role::Stream) => state.bulk.set_splice(on),
            (Op::Arm(interest), _) => {
                if state.armed.replace(interest) != Some(interest) {
                    state.ready.outdate();
                }
            }
            (Op::Detach, _) => {
                state.life = Life::Detaching;
                state.armed = None;
                if state.is_blocked() {
                    state.unblock();
                    self.completions.push_back(Completion::unsent(token));
                }
            }
            (op @ Op::Send(_), Role::Stream) => {
                return Err(Refused::invalid(op, "a send is in flight"));
            }
            (op @ (Op::Read(_) | Op::Splice(_) | Op::Send(_)), _) => {
                return Err(Refused::invalid(op, "the op does not fit the role"));
            }
            (op, _) => return Err(Refused::unsupported(op)),
        }
        self.settle(token);
        Ok(())
    }
}

#[inline]
fn attached(sources: &mut TokenMap<SourceState>, token: Token) -> Option<&mut SourceState> {
    sources
        .get_mut(token)
        .filter(|state| state.life == Life::Attached)
}

impl Selector for UringSelector {
    fn waker(&self) -> Waker {
        Arc::clone(&self.waker).into()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        match (op, attached(&mut self.sources, token)) {
            (Op::Send(batch), Some(state)) if state.role == Role::Stream && state.can_send() => {
                self.start_send(token, batch);
                Ok(())
            }
            (op, _) => self.control(token, op),
        }
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        if !self.starved.is_empty() {
            self.feed_starved()?;
        }
        for token in self.changed.drain(..) {
            if let Some(state) = self.sources.get_mut(token) {
                state.listed = false;
                state.reconcile(token, &mut self.ring, self.shots);
            }
        }
        self.buffers.refill();
        self.packed.iter_mut().for_each(BufferRing::refill);
        let idle = self.completions.is_empty() && self.starved.is_empty();
        if idle {
            self.changed.shrink_to(KEPT_ROOM);
            self.starved.shrink_to(KEPT_ROOM);
            self.completions.shrink_to(KEPT_ROOM);
        }
        let timeout = if idle { timeout } else { Some(Duration::ZERO) };
        self.ring.turn(timeout, &mut self.completions)
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        self.take_event()
    }

    fn supports(&self, capability: Capability) -> bool {
        matches!(capability, Capability::SendFile | Capability::Splice)
    }
}
