use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::Poll;

use super::consumer::{StreamConsumer, StreamDriver, renew};
use crate::connection::CloseReason;

/// Watches a [`Stream`](crate::Stream) that other code reads and writes, such as a protocol library.
/// It belongs to the stream's loop, and does not keep the stream open.
#[derive(Clone)]
pub struct StreamControl(pub(super) Rc<StreamDriver>);

impl StreamControl {
    /// Waits until the socket has been closed. It is cancel safe.
    ///
    /// A reset by the peer closes it even if nobody reads. If the stream is paused, or has read as
    /// far ahead as it may, that takes up to half a second. On Windows and on a Unix socket it then
    /// waits until reading goes on.
    pub async fn closed(&self) -> CloseReason {
        let StreamDriver { endpoint, consumer } = &*self.0;
        let waiter = Waiter(
            consumer,
            consumer.listeners().for_end.borrow_mut().insert(None),
        );
        consumer.watch_for_reset(endpoint);
        poll_fn(|cx| {
            if let Some(reason) = endpoint.connection().final_reason() {
                return Poll::Ready(reason);
            }
            let mut waiters = consumer.listeners().for_end.borrow_mut();
            renew(Cell::from_mut(&mut waiters[waiter.1]), endpoint, cx);
            Poll::Pending
        })
        .await
    }

    /// Drops what is queued, and resets the connection.
    pub fn abort(&self) {
        self.0.abort(CloseReason::Aborted);
    }

    /// The bytes, in all, that the peer has acknowledged. Where the system cannot tell, they are
    /// those that it has taken. Behind a stage, they are counted as they are on the wire.
    pub fn acknowledged(&self) -> u64 {
        let sent = self.0.endpoint.connection().sent();
        sent.saturating_sub(self.held_by_system())
    }

    /// The bytes that were written and that the peer has not acknowledged.
    pub fn unacknowledged(&self) -> u64 {
        let unsent = self.0.endpoint.connection().unsent();
        unsent as u64 + self.held_by_system()
    }

    fn held_by_system(&self) -> u64 {
        self.0.endpoint.unacknowledged().unwrap_or(0) as u64
    }

    /// If the stream has been dropped, says that `error` is why.
    pub(super) fn blame_close_on(&self, error: io::Error) {
        let mut connection = self.0.endpoint.connection();
        if self.0.consumer.owners.get() == 0 && connection.is_attached() {
            connection.close(error.into());
        }
    }
}

/// A place among the futures that wait for a stream's end.
struct Waiter<'a>(&'a StreamConsumer, usize);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let _waker = self.0.listeners().for_end.borrow_mut().remove(self.1);
    }
}

impl fmt::Debug for StreamControl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StreamControl")
            .field(&self.0.endpoint)
            .finish()
    }
}
