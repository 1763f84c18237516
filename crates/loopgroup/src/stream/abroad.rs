//! Reads and writes a stream from another thread than its loop's.
//!
//! Writes go through the stream's handle. Each read is a future on the stream's loop.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use loopgroup_core::BytesMut;

use super::consumer::StreamDriver;
use super::owner::gather;
use crate::channel::Channel;
use crate::connection::CloseReason;
use crate::event_loop::{EventLoop, spawn_local};
use crate::promise::{self, Completer, Promise, PromiseError};
use crate::sync::gate::Posted;

/// The most that one write takes.
const MAX_WRITE: usize = 32 * 1024;

/// It is `Pending` if the read was woken with no input, as by a shutdown. Its caller is woken too,
/// and begins another.
type Read = Poll<io::Result<Option<BytesMut>>>;

/// What has been asked of the loop. It outlives any one call, so that a cancelled read loses nothing.
#[derive(Default)]
pub(super) struct Abroad {
    read: Option<Promise<Read>>,
    writable: Option<Promise<()>>,
    flush: Option<Promise<()>>,
    closed: Option<Promise<CloseReason>>,
}

impl Abroad {
    /// `find` gets the stream, on its loop.
    pub(super) fn poll_recv(
        &mut self,
        cx: &mut Context<'_>,
        home: &EventLoop,
        find: impl FnOnce() -> Option<Rc<StreamDriver>> + Copy + Send + 'static,
    ) -> Read {
        loop {
            let begin = || {
                let (completer, promise) = promise::pair(None);
                home.0.post(Posted::CONTROL, move |_| {
                    find().map(|driver| spawn_local(read_for(driver, completer)));
                });
                promise
            };
            if let Poll::Ready(read) = ready!(poll_slot(&mut self.read, cx, begin))? {
                return Poll::Ready(read);
            }
        }
    }

    /// On the stream's loop: withdraws a read that was begun abroad, and returns what it has got.
    pub(super) fn withdraw_read(&mut self, driver: &StreamDriver) -> Option<BytesMut> {
        let read = self.read.take()?;
        if read.cancel() {
            driver.consumer.wake_reader(&driver.endpoint);
        }
        // An error, or the end, is found again by the next read.
        match read.wait_timeout(std::time::Duration::ZERO) {
            Ok(Poll::Ready(Ok(bytes))) => bytes,
            _ => None,
        }
    }

    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        channel: &Channel,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        while self.writable.is_some() || !channel.is_writable() {
            ready!(poll_slot(&mut self.writable, cx, || channel.writable()))?;
        }
        let buffer = gather(slices, MAX_WRITE, BytesMut::with_capacity);
        let count = buffer.len();
        self.forget_flush();
        channel.write(buffer)?;
        Poll::Ready(Ok(count))
    }

    /// A flush that was asked for does not cover a later write.
    pub(super) fn forget_flush(&mut self) {
        self.flush = None;
    }

    pub(super) fn poll_flush(
        &mut self,
        cx: &mut Context<'_>,
        channel: &Channel,
    ) -> Poll<io::Result<()>> {
        if self.closed.is_none() {
            match ready!(poll_slot(&mut self.flush, cx, || channel.flush())) {
                Err(_) if channel.is_closed() => {}
                flushed => return Poll::Ready(flushed),
            }
        }
        // The request came too late. A clean end means that all was sent.
        let reason = ready!(poll_slot(&mut self.closed, cx, || channel.closed()))?;
        Poll::Ready(
            reason
                .is_clean()
                .then_some(())
                .ok_or_else(|| reason.to_error()),
        )
    }
}

impl Drop for Abroad {
    fn drop(&mut self) {
        // By the time that the loop begins the read, another stream may have this one's key.
        self.read.as_ref().map(Promise::cancel);
    }
}

/// Waits for the promise in `slot`, which `begin` makes if there is none, and then empties it.
fn poll_slot<T>(
    slot: &mut Option<Promise<T>>,
    cx: &mut Context<'_>,
    begin: impl FnOnce() -> Promise<T>,
) -> Poll<io::Result<T>> {
    let result = ready!(Pin::new(slot.get_or_insert_with(begin)).poll(cx));
    *slot = None;
    Poll::Ready(result.map_err(|error| match error {
        PromiseError::Cancelled => io::Error::new(
            io::ErrorKind::ConnectionAborted,
            "the stream's loop has ended",
        ),
        other => other.into(),
    }))
}

async fn read_for(driver: Rc<StreamDriver>, completer: Completer<Read>) {
    let mut has_waited = false;
    let read = poll_fn(|cx| match completer.is_cancelled() {
        true => Poll::Ready(Poll::Pending),
        false => match driver.poll_recv(cx) {
            Poll::Pending if !std::mem::replace(&mut has_waited, true) => Poll::Pending,
            read => Poll::Ready(read),
        },
    });
    let read = read.await;
    completer.complete(read);
}
