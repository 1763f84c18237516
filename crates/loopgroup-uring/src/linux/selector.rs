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
use super::probe::probe;
use super::request::{Completion, Request, Shots};
use super::ring::{KEPT_ROOM, Ring};
use super::source::{Life, Reading, SourceState};
use super::waker::EventFd;
use crate::UringProvider;

const DEFAULT_BUFFERS: u16 = 64;
/// Where one multishot receive can take the whole ring. With what the turn after it can take,
/// a flood stays under 2 MiB.
const DEFAULT_BUFFERS_UNLIMITED: u16 = 44;

pub(super) struct UringSelector {
    pub(super) ring: Ring,
    pub(super) buffers: BufferRing,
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
        let max_buffers = settings.receive_buffers.unwrap_or(match shots {
            Shots::Many => DEFAULT_BUFFERS_UNLIMITED,
            Shots::One | Shots::UpTo(_) => DEFAULT_BUFFERS,
        });
        // SAFETY: Both go into the selector, whose `Drop` ends every receive or else calls `leak`.
        let buffers = unsafe { BufferRing::register(&ring, max_buffers, config.pool()) }?;
        ring.push(Request::wake(&waker));
        ring.is_in_use = true;
        Ok(Self {
            ring,
            buffers,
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
            self.sources.insert(token, SourceState::new(source, role));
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
        capability == Capability::Splice
    }
}
