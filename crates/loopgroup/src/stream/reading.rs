//! How a future reads a stream.

use std::io;
use std::task::{Context, Poll, ready};

use loopgroup_core::BytesMut;

use super::consumer::{Shutdown, StreamDriver};
use super::layer::Demand;
use crate::channel::ChannelEvent;
use crate::connection::Pull;

/// Input that an I/O trait has taken and not yet given out. Boxed, since `recv` never needs it.
#[derive(Default)]
pub(super) struct Current(Option<Box<BytesMut>>);

impl Current {
    #[inline]
    pub(super) fn get(&mut self) -> &mut BytesMut {
        self.0.get_or_insert_default()
    }

    #[inline]
    pub(super) fn take(&mut self) -> Option<BytesMut> {
        let bytes = self.0.as_deref_mut().filter(|it| !it.is_empty());
        bytes.map(std::mem::take)
    }
}

impl StreamDriver {
    /// `recv`, for a stream whose I/O traits may have left input in `current`.
    #[inline]
    pub(super) fn poll_recv_after(
        &self,
        current: &mut Current,
        cx: &Context<'_>,
    ) -> Poll<io::Result<Option<BytesMut>>> {
        match current.take() {
            Some(bytes) => Poll::Ready(Ok(Some(bytes))),
            None => self.poll_recv(cx),
        }
    }

    /// Makes `current` hold input, unless the input has ended.
    #[inline]
    pub(super) fn poll_fill(
        &self,
        cx: &Context<'_>,
        current: &mut BytesMut,
    ) -> Poll<io::Result<()>> {
        if current.is_empty() {
            self.endpoint.reactor.pool.give(std::mem::take(current));
            *current = ready!(self.poll_recv(cx))?.unwrap_or_default();
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_event(&self, cx: &Context<'_>) -> Poll<io::Result<Option<ChannelEvent>>> {
        let Self { endpoint, consumer } = self;
        let next = || consumer.listeners.get()?.events.borrow_mut().pop_front();
        let catch_up = || self.catch_up().then(next).flatten();
        if let Some(event) = next().or_else(catch_up) {
            return Poll::Ready(Ok(Some(event)));
        }
        let end = match &mut *consumer.layer.borrow_mut() {
            Some(layer) => layer.take_error().map(Err).or_else(|| layer.end()),
            None => endpoint.connection().has_eof().then_some(Ok(())),
        };
        end.map_or_else(|| self.wait_for_input(cx).map(Err), Poll::Ready)
            .map_ok(|()| None)
    }

    #[inline]
    pub(super) fn poll_recv(&self, cx: &Context<'_>) -> Poll<io::Result<Option<BytesMut>>> {
        if self.consumer.has_layer() {
            return self.poll_decoded(cx);
        }
        let mut connection = self.endpoint.connection();
        if !(connection.is_open() && connection.is_paused()) {
            match connection.pull() {
                Pull::Message(bytes) => {
                    if connection.should_resume() {
                        self.endpoint.request_run();
                    }
                    return Poll::Ready(Ok(Some(bytes)));
                }
                Pull::Pending => connection.mark_drained(),
                Pull::End => {
                    drop(connection);
                    return self.reach_end();
                }
            }
        }
        drop(connection);
        self.wait_for_input(cx).map(Err)
    }

    /// The next message of the stages, whose type must be `In`.
    #[inline(never)]
    pub(super) fn poll_decoded<In: 'static>(
        &self,
        cx: &Context<'_>,
    ) -> Poll<io::Result<Option<In>>> {
        let (Self { endpoint, consumer }, mut slot) = (self, None::<In>);
        if !consumer
            .layer
            .borrow()
            .as_ref()
            .is_some_and(|it| it.is_ready())
        {
            self.catch_up();
        }
        let connection = endpoint.connection();
        let is_held = connection.is_open() && connection.is_paused();
        drop(connection);
        let mut layer = consumer.layer.borrow_mut();
        let Some(layer) = layer.as_mut().filter(|_| !is_held) else {
            return self.wait_for_input(cx).map(Err);
        };
        match layer.take(&mut slot)? {
            Pull::Message(()) => {
                if layer.can_decode(endpoint, Demand::Later) {
                    endpoint.request_run();
                }
                Poll::Ready(Ok(slot))
            }
            Pull::End => self.reach_end(),
            // The stages gave nothing for a whole run's worth of calls, so others get a turn.
            Pull::Pending if layer.can_decode(endpoint, Demand::Now) => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Pull::Pending => self.wait_for_input(cx).map(Err),
        }
    }

    /// Does now what the next run would. Returns whether there was anything to do.
    fn catch_up(&self) -> bool {
        let Self { endpoint, consumer } = self;
        // It stays so after a panic, whose reset needs a run.
        let mut has_worked = true;
        consumer.contain(endpoint, || {
            has_worked = consumer.catch_up(endpoint, Demand::Now);
        });
        if has_worked {
            endpoint.request_run();
        }
        has_worked
    }

    fn reach_end<In>(&self) -> Poll<io::Result<Option<In>>> {
        self.endpoint.connection().mark_ended();
        self.endpoint.request_run();
        Poll::Ready(Ok(None))
    }

    /// For a reader that has found nothing. It is ready with an error if nothing will come.
    #[inline]
    fn wait_for_input(&self, cx: &Context<'_>) -> Poll<io::Error> {
        let Self { endpoint, consumer } = self;
        if endpoint.connection().is_open() && consumer.shutdown.get() != Shutdown::Begun {
            consumer.wait_to_read(endpoint, cx);
            return Poll::Pending;
        }
        let connection = endpoint.connection();
        Poll::Ready(
            match connection.reason().filter(|_| !connection.is_open()) {
                Some(reason) => reason.to_error(),
                None => io::Error::new(
                    io::ErrorKind::ConnectionAborted,
                    "the group is shutting down",
                ),
            },
        )
    }
}
