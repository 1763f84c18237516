use std::cell::RefCell;
use std::fmt;
use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};

use loopgroup_core::BytesMut;
use slab::Slab;

use super::abroad::Abroad;
use super::owner::Owner;
use super::reading::Current;
use super::whole::Stream;
use crate::channel::Channel;
use crate::event_loop::{EventLoop, LoopLocal};
use crate::sync::gate::Posted;

/// What cannot leave the loop waits here.
static STREAMS: LoopLocal<RefCell<Slab<Owner>>> = LoopLocal::new(RefCell::default);

/// A [`Stream`] for any thread and any executor, with the same I/O traits, back-pressure and cancel
/// safety. On the stream's own loop it works directly. Elsewhere each read, and each batch of
/// writes, is a message between threads.
pub struct SendStream {
    pub(super) ticket: Ticket,
    pub(super) current: Current,
}

pub(super) struct Ticket {
    home: EventLoop,
    /// `None` if the stream's loop was not running when the ticket was made.
    key: Option<usize>,
    channel: Channel,
    abroad: Abroad,
}

impl Stream {
    /// Makes the stream `Send`. Call it on the stream's loop.
    pub fn into_send(self) -> SendStream {
        let home = EventLoop(self.owner.endpoint().reactor.shared.clone());
        let channel = self.channel();
        let deposit = || STREAMS.with(|streams| streams.borrow_mut().insert(self.owner));
        let ticket = Ticket {
            key: Ticket::is_valid_at(&home).then(deposit),
            home,
            channel,
            abroad: Abroad::default(),
        };
        let current = self.current;
        SendStream { ticket, current }
    }
}

impl SendStream {
    /// The inverse of [`Stream::into_send`].
    ///
    /// # Errors
    ///
    /// On another thread than the stream's loop's. The stream is closed then.
    pub fn into_local(mut self) -> io::Result<Stream> {
        let abroad = || io::Error::other("a stream is local only on its own loop, while that runs");
        let (owner, mut current) = (self.ticket.owner().ok_or_else(abroad)?, self.current);
        // A read is begun only when nothing is left of the one before.
        if let Some(bytes) = self.ticket.abroad.withdraw_read(&owner.0) {
            *current.get() = bytes;
        }
        Ok(Stream { owner, current })
    }
}

fn find(key: usize) -> Option<Owner> {
    STREAMS.with(|streams| streams.borrow().get(key).cloned())
}

impl Ticket {
    /// A loop that has shut down drops its streams, and their keys may be given out again.
    #[inline]
    fn is_valid_at(home: &EventLoop) -> bool {
        home.in_event_loop() && !home.is_shut_down()
    }

    /// `None` abroad.
    #[inline]
    fn owner(&self) -> Option<Owner> {
        find(self.key.filter(|_| Self::is_valid_at(&self.home))?)
    }

    #[inline]
    pub(super) fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        current: &mut BytesMut,
    ) -> Poll<io::Result<()>> {
        if !current.is_empty() {
            return Poll::Ready(Ok(()));
        }
        if let Some(owner) = self.owner() {
            if let Some(bytes) = self.abroad.withdraw_read(&owner.0) {
                *current = bytes;
            }
            return owner.poll_fill(cx, current);
        }
        let key = self.key;
        let find = move || find(key?).map(|owner| owner.0.clone());
        *current = ready!(self.abroad.poll_recv(cx, &self.home, find))?.unwrap_or_default();
        Poll::Ready(Ok(()))
    }

    #[inline]
    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Some(owner) = self.owner() else {
            return self.abroad.poll_write(cx, &self.channel, slices);
        };
        self.abroad.forget_flush();
        owner.poll_write(cx, slices)
    }

    #[inline]
    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.owner() {
            Some(owner) => owner.poll_flush(cx),
            None => self.abroad.poll_flush(cx, &self.channel),
        }
    }

    pub(super) fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(owner) = self.owner() {
            return owner.poll_shutdown(cx);
        }
        self.channel.shutdown_output();
        self.abroad.poll_flush(cx, &self.channel)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // A reply that a panic has cut short must not end as a whole one does.
        if std::thread::panicking() && !self.home.in_event_loop() {
            self.channel.abort();
        }
        if let Some(key) = self.key.filter(|_| !self.home.is_shut_down()) {
            let withdraw = move || STREAMS.with(|streams| streams.borrow_mut().try_remove(key));
            self.home
                .0
                .visit(Posted::CONTROL, move |_| drop(withdraw()));
        }
    }
}

impl fmt::Debug for SendStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SendStream")
            .field(&self.ticket.home)
            .finish()
    }
}
