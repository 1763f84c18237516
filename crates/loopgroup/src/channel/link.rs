//! What the handles of one channel share with its loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use loopgroup_core::Token;

use super::event::ChannelEvent;
use super::port::Move;
use super::reason::CloseReason;
use crate::address::Address;
use crate::event_loop::LoopShared;
use crate::promise::{Completer, Latch};
use crate::sync::gate::Posted;
use crate::sync::mailbox::{Intake, Mailbox, Marks};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

pub(crate) enum Request {
    Flush(Completer<()>),
    WhenWritable(Completer<()>),
    Event(ChannelEvent),
    Move(Move),
    Pause,
    Resume,
    ShutdownOutput,
    Close,
    Abort,
}

/// Where a channel is.
#[derive(Clone)]
pub(crate) struct Home {
    pub(crate) shared: Arc<LoopShared>,
    pub(crate) token: Token,
}

impl Home {
    pub(super) fn notify(self) {
        let token = self.token;
        self.shared.visit(Posted::WAKE_UP, move |reactor| {
            reactor.call_at_turn_end(token)
        });
    }
}

pub(crate) struct Link {
    pub(crate) mailbox: Mailbox<Home, Request>,
    pub(super) id: u64,
    pub(super) local: Option<Address>,
    pub(super) peer: Option<Address>,
    pub(super) closed: Latch<CloseReason>,
}

impl Link {
    pub(super) fn new(
        home: Home,
        marks: Marks,
        local: Option<Address>,
        peer: Option<Address>,
    ) -> Self {
        Self {
            mailbox: Mailbox::new(home, marks),
            id: NEXT_ID.fetch_add(1, Relaxed),
            local,
            peer,
            closed: Latch::new(),
        }
    }

    /// Hands the request back if the channel is gone.
    pub(super) fn ask(&self, request: Request) -> Result<(), Request> {
        let intake = match request {
            Request::ShutdownOutput | Request::Close | Request::Abort => Intake::Requests,
            _ => Intake::Everything,
        };
        if let Some(home) = self.mailbox.request(request, intake)? {
            home.notify();
        }
        Ok(())
    }
}
