//! The future's side of a stream, which the whole stream and its halves share.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use loopgroup_core::{BytesMut, Chunk};

use super::feeder::{ENTRY_OVERHEAD, End, Feed, Feeder, MAX_UNREAD, Shutdown};
use crate::channel::{ChannelEvent, CloseReason, Opening, Output, Port};
use crate::connection::Connection;
use crate::event_loop::Reactor;
use crate::pipeline::{Pipeline, PipelineBuilder, Stages};

/// Dropping it closes the connection gracefully.
pub(super) struct Ends {
    connection: Rc<Connection>,
    feed: Rc<RefCell<Feed>>,
}

impl Ends {
    pub(super) fn open(reactor: &Rc<Reactor>, opening: Opening) -> Rc<Self> {
        let feed = Rc::<RefCell<Feed>>::default();
        let pipeline = Pipeline::new().handler(Feeder::new(&feed, reactor));
        let connection = Connection::new(reactor, opening, pipeline.pipe);
        connection.start();
        Rc::new(Self { connection, feed })
    }

    #[inline]
    pub(super) fn port(&self) -> &Port {
        &self.connection.port
    }

    /// Has the port act on `request` at the end of the turn.
    pub(super) fn ask(&self, request: impl FnOnce(&Port)) {
        request(self.port());
        self.port().stir();
    }

    /// A reply that a panic has cut short must not end as a whole one does.
    pub(super) fn abort_if_panicking(&self) {
        if std::thread::panicking() {
            self.port().abort(CloseReason::Panicked);
        }
    }

    #[inline]
    pub(super) fn poll_recv(&self, cx: &Context<'_>) -> Poll<io::Result<Option<BytesMut>>> {
        let mut feed = self.feed.borrow_mut();
        match self.take_unread(&mut feed) {
            Some(bytes) => Poll::Ready(Ok(Some(bytes))),
            None => {
                self.reach_eof(&mut feed);
                wait_for_input(&self.port().reactor, &mut feed, cx).map_ok(|()| None)
            }
        }
    }

    #[inline]
    fn reach_eof(&self, feed: &mut Feed) {
        if let Some(end @ End::UnreachedEof) = &mut feed.end {
            *end = End::Eof;
            self.ask(Port::remove_pause);
        }
    }

    #[inline]
    fn take_unread(&self, feed: &mut Feed) -> Option<BytesMut> {
        let bytes = feed.unread.pop_front()?;
        let was_full = feed.unread_cost > MAX_UNREAD;
        feed.unread_cost -= bytes.len() + ENTRY_OVERHEAD;
        if was_full && feed.unread_cost <= MAX_UNREAD {
            self.ask(Port::remove_pause);
        }
        Some(bytes)
    }

    /// Makes `current` hold input, unless the input has ended.
    #[inline]
    pub(super) fn poll_fill(
        &self,
        cx: &Context<'_>,
        current: &mut BytesMut,
    ) -> Poll<io::Result<()>> {
        if current.is_empty() {
            self.port().reactor.pool.give(std::mem::take(current));
            *current = ready!(self.poll_recv(cx))?.unwrap_or_default();
        }
        Poll::Ready(Ok(()))
    }

    pub(super) async fn recv(&self, current: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        if !current.is_empty() {
            return Ok(Some(std::mem::take(current)));
        }
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    pub(super) fn poll_event(&self, cx: &Context<'_>) -> Poll<io::Result<Option<ChannelEvent>>> {
        let mut feed = self.feed.borrow_mut();
        match feed.events.pop_front() {
            Some(event) => Poll::Ready(Ok(Some(event))),
            None => wait_for_input(&self.port().reactor, &mut feed, cx).map_ok(|()| None),
        }
    }

    pub(super) fn outlast_shutdown(&self) {
        self.feed.borrow_mut().shutdown = Shutdown::Outlasted;
    }

    /// Puts `stages` under the stream. They get `unread`, and then all that it has not read.
    pub(super) fn upgrade<S>(&self, stages: PipelineBuilder<S>, mut unread: BytesMut)
    where
        S: Stages<In = BytesMut, Out = Chunk>,
    {
        let mut feed = self.feed.borrow_mut();
        while let Some(bytes) = self.take_unread(&mut feed) {
            unread.unsplit(bytes);
        }
        self.reach_eof(&mut feed);
        if let Some(End::Eof) = feed.end {
            // The new stages decide whether that is a proper end, unless it is too late for them.
            let failure = self.port().reason().filter(|it| !it.is_clean());
            if self.port().is_open() {
                feed.end = None;
            } else if let Some(reason) = failure {
                feed.end = Some(End::Broken(reason));
            }
        }
        drop(feed);
        let pipeline = stages.handler(Feeder::new(&self.feed, &self.port().reactor));
        self.connection.upgrade(pipeline.pipe, unread);
    }

    #[inline]
    fn poll_writable(&self, cx: &Context<'_>) -> Poll<()> {
        let port = self.port();
        // The limit of the queue may be below the high water mark.
        if port.is_writable() && port.check_write().is_ok() || port.output() != Output::Open {
            return Poll::Ready(());
        }
        self.feed.borrow_mut().writer = Some(cx.waker().clone());
        // A failed output drains, too, though it never becomes writable.
        port.poll_drained(cx).map(drop)
    }

    #[inline]
    pub(super) async fn send(&self, chunk: Chunk) -> io::Result<()> {
        poll_fn(|cx| self.poll_writable(cx)).await;
        self.connection.write(chunk)
    }

    /// Copies as much of `slices` as one of the loop's buffers holds.
    pub(super) fn poll_write(
        &self,
        cx: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_writable(cx));
        let pool = &self.port().reactor.pool;
        let count = slices
            .iter()
            .map(|slice| slice.len())
            .sum::<usize>()
            .min(pool.buffer_size());
        let mut buffer = pool.take_for(count);
        for slice in slices {
            buffer.extend_from_slice(&slice[..slice.len().min(count - buffer.len())]);
        }
        Poll::Ready(self.connection.write(Chunk::from(buffer)).map(|()| count))
    }

    pub(super) fn poll_flush(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        self.port().poll_drained(cx)
    }

    pub(super) fn poll_shutdown(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.port().output() == Output::Open {
            self.ask(Port::shutdown_output);
        }
        self.poll_flush(cx)
    }
}

/// For a reader that has found nothing. `Ok` is the end of input.
#[inline]
fn wait_for_input(reactor: &Reactor, feed: &mut Feed, cx: &Context<'_>) -> Poll<io::Result<()>> {
    Poll::Ready(match &feed.end {
        Some(End::Eof | End::UnreachedEof) => Ok(()),
        Some(End::Broken(reason)) => Err(reason.to_error()),
        None if feed.shutdown == Shutdown::Begun => Err(io::Error::new(
            io::ErrorKind::ConnectionAborted,
            "the group is shutting down",
        )),
        None => {
            reactor.renew(feed.reader.get_or_insert_with(|| reactor.waker(cx)), cx);
            return Poll::Pending;
        }
    })
}

impl Drop for Ends {
    fn drop(&mut self) {
        self.abort_if_panicking();
        self.ask(Port::close);
    }
}
