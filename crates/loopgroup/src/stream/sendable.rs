use std::cell::RefCell;
use std::rc::Rc;
use std::{fmt, io};

use loopgroup_core::BytesMut;
use slab::Slab;

use super::ends::Ends;
use super::whole::Stream;
use crate::event_loop::{EventLoop, LoopLocal};
use crate::sync::gate::Posted;

/// What cannot leave the loop waits here.
static STREAMS: LoopLocal<RefCell<Slab<Rc<Ends>>>> = LoopLocal::new(RefCell::default);

/// A [`Stream`] for libraries that demand `Send`, as hyper's upgrades do. It has the same I/O
/// traits. It may be moved and dropped anywhere, but I/O on another thread than its loop's fails.
pub struct SendStream {
    pub(super) ticket: Ticket,
    pub(super) current: BytesMut,
}

pub(super) struct Ticket {
    home: EventLoop,
    /// `None` if the stream's loop was not running when the ticket was made.
    key: Option<usize>,
}

impl Stream {
    /// Makes the stream `Send`. Call it on the stream's loop.
    pub fn into_send(self) -> SendStream {
        let home = EventLoop(self.ends.port().reactor.shared.clone());
        let deposit = || STREAMS.with(|streams| streams.borrow_mut().insert(self.ends));
        let key = Ticket::is_valid_at(&home).then(deposit);
        SendStream {
            ticket: Ticket { home, key },
            current: self.current,
        }
    }
}

impl SendStream {
    /// The inverse of [`Stream::into_send`].
    ///
    /// # Errors
    ///
    /// On another thread than the stream's loop's. The stream is closed then.
    pub fn into_local(self) -> io::Result<Stream> {
        let (ends, current) = (self.ticket.ends()?, self.current);
        Ok(Stream { ends, current })
    }
}

impl Ticket {
    /// A loop that has shut down drops its streams, and their keys may be given out again.
    fn is_valid_at(home: &EventLoop) -> bool {
        home.in_event_loop() && !home.is_shut_down()
    }

    #[inline]
    pub(super) fn ends(&self) -> io::Result<Rc<Ends>> {
        let key = self.key.filter(|_| Self::is_valid_at(&self.home));
        key.and_then(|key| STREAMS.with(|streams| streams.borrow().get(key).cloned()))
            .ok_or_else(|| io::Error::other("a stream works only on its own loop, while that runs"))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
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
