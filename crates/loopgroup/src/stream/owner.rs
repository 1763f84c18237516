//! What all public forms of a stream share: keeping it open, writing, and changing its stages.

use std::any::Any;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use loopgroup_core::{BytesMut, Chunk};

use super::consumer::{Goal, StreamConsumer, StreamDriver};
use super::layer::{Layer, Layered, Yields};
use crate::channel::{Channel, FileRegion, default_size_of};
use crate::connection::{CloseReason, OutputPhase};
use crate::driver::{Endpoint, Opening};
use crate::event_loop::Reactor;
use crate::pipeline::{Base, Stages, outbound};
use crate::sync::mailbox::{Change, MessageType};

/// Keeps the connection open. Dropping the last one closes it gracefully.
pub(super) struct Owner(pub(super) Rc<StreamDriver>);

impl Owner {
    pub(super) fn open(reactor: &Rc<Reactor>, opening: Opening) -> Self {
        let owner = Self::of(StreamDriver::new(
            reactor,
            opening,
            StreamConsumer::default(),
        ));
        owner.0.start();
        owner
    }

    fn of(driver: Rc<StreamDriver>) -> Self {
        driver.consumer.owners.update(|count| count + 1);
        Self(driver)
    }

    #[inline]
    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    pub(super) fn channel<Out: Send + 'static>(&self) -> Channel<Out> {
        Channel::new(self.endpoint().remote::<Out>(), default_size_of)
    }

    /// A reply that a panic has cut short must not end as a whole one does.
    pub(super) fn abort_if_panicking(&self) {
        if std::thread::panicking() {
            self.0.abort(CloseReason::Panicked);
        }
    }

    pub(super) fn shutdown_output(&self) {
        self.endpoint().connection().shutdown_output();
        self.endpoint().request_run();
    }

    #[inline]
    pub(super) fn poll_writable(&self, cx: &Context<'_>) -> Poll<()> {
        let StreamDriver { endpoint, consumer } = &*self.0;
        // What a handle wrote earlier goes first.
        if endpoint.has_mail() {
            consumer.collect_mail(endpoint, Change::None);
        }
        if Goal::Room.is_reached(endpoint) {
            return Poll::Ready(());
        }
        self.wait_for_room(cx)
    }

    #[inline(never)]
    fn wait_for_room(&self, cx: &Context<'_>) -> Poll<()> {
        let StreamDriver { endpoint, consumer } = &*self.0;
        // The last large write may have left since the stream last ran.
        endpoint.update_writability();
        if Goal::Room.is_reached(endpoint) {
            return Poll::Ready(());
        }
        consumer.wait_to_write(endpoint, Goal::Room, cx);
        Poll::Pending
    }

    /// Follows `poll_writable`. `Out` must be what the stages take, or `Chunk` if there are none.
    #[inline]
    pub(super) fn write<Out: 'static>(&self, message: Out) -> io::Result<()> {
        let StreamDriver { endpoint, consumer } = &*self.0;
        endpoint.check_write()?;
        endpoint.request_run();
        let slot: &mut dyn Any = &mut Some(message);
        match &mut *consumer.layer.borrow_mut() {
            Some(layer) => layer.put(endpoint, slot),
            None => {
                let chunk = slot.downcast_mut().and_then(Option::<Chunk>::take);
                outbound::put(endpoint, &mut Base::default(), chunk.expect("bytes go out"))
            }
        }
    }

    pub(super) async fn send_file(&self, region: FileRegion) -> io::Result<()> {
        poll_fn(|cx| self.poll_writable(cx)).await;
        let StreamDriver { endpoint, consumer } = &*self.0;
        endpoint.request_run();
        match &mut *consumer.layer.borrow_mut() {
            Some(layer) => layer.write_file(endpoint, region),
            None => outbound::write_file::<Chunk>(endpoint, &mut Base::default(), region),
        }
    }

    #[inline]
    pub(super) fn poll_fill(
        &self,
        cx: &Context<'_>,
        current: &mut BytesMut,
    ) -> Poll<io::Result<()>> {
        self.0.poll_fill(cx, current)
    }

    /// Copies as much of `slices` as one of the loop's buffers holds.
    pub(super) fn poll_write(
        &self,
        cx: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_writable(cx));
        let pool = &self.endpoint().reactor.pool;
        let buffer = gather(slices, pool.buffer_size(), |len| pool.take_for(len));
        let count = buffer.len();
        Poll::Ready(self.write(Chunk::from(buffer)).map(|()| count))
    }

    #[inline]
    pub(super) fn poll_flush(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let StreamDriver { endpoint, consumer } = &*self.0;
        if endpoint.has_mail() {
            consumer.collect_mail(endpoint, Change::None);
        }
        endpoint.flush_result().map(Poll::Ready).unwrap_or_else(|| {
            consumer.wait_to_write(endpoint, Goal::Flush, cx);
            Poll::Pending
        })
    }

    pub(super) fn poll_shutdown(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.endpoint().connection().output_phase() == OutputPhase::Open {
            self.shutdown_output();
        }
        self.poll_flush(cx)
    }

    /// Puts `stages` under the stream. They get `unread`, and then all that it has not read.
    pub(super) fn set_stages<S>(&self, mut stages: S, yields: Yields, unread: BytesMut)
    where
        S: Stages<In: 'static, Out: 'static>,
    {
        *stages.base() = self.take_stages(MessageType::of::<S::Out>());
        stages.base().unread(unread);
        self.put_stages(stages, yields);
    }

    /// The stream must have no stages.
    pub(super) fn put_stages(
        &self,
        stages: impl Stages<In: 'static, Out: 'static>,
        yields: Yields,
    ) {
        let mut layer = self.0.consumer.layer.borrow_mut();
        let new: Box<dyn Layer> = Box::new(Layered::new(stages, yields));
        layer.insert(new).activate(self.endpoint());
    }

    /// Takes the stages away, and returns what they leave. Handles write `out_type` from now on.
    pub(super) fn take_stages(&self, out_type: MessageType) -> Base {
        let StreamDriver { endpoint, consumer } = &*self.0;
        consumer.collect_mail(endpoint, Change::MessageType(out_type));
        consumer.flush(endpoint);
        endpoint.restart_delivery();
        endpoint.request_run();
        let layer = consumer.layer.take();
        layer.map_or_else(Base::default, |it| it.dismantle(endpoint))
    }
}

impl Clone for Owner {
    #[inline]
    fn clone(&self) -> Self {
        Self::of(self.0.clone())
    }
}

impl Drop for Owner {
    #[inline]
    fn drop(&mut self) {
        let owners = &self.0.consumer.owners;
        owners.update(|count| count - 1);
        if owners.get() == 0 {
            self.abort_if_panicking();
            self.0.on_last_owner_gone();
        }
    }
}

impl StreamDriver {
    pub(super) fn abort(&self, reason: CloseReason) {
        self.endpoint.connection().abort(reason);
        self.endpoint.request_run();
    }

    fn on_last_owner_gone(&self) {
        let Self { endpoint, consumer } = self;
        endpoint.close();
        // A stage may still need input to send its last bytes.
        if !consumer.has_layer() {
            endpoint.connection().mark_ended();
        }
        endpoint.request_run();
        consumer.release_if_unused(endpoint);
    }
}

/// Copies at most `most` bytes of `slices`, into the buffer that `new` makes for that many.
#[inline]
pub(super) fn gather(
    slices: &[IoSlice<'_>],
    most: usize,
    new: impl FnOnce(usize) -> BytesMut,
) -> BytesMut {
    let count = slices
        .iter()
        .map(|slice| slice.len())
        .sum::<usize>()
        .min(most);
    let mut buffer = new(count);
    for slice in slices {
        buffer.extend_from_slice(&slice[..slice.len().min(count - buffer.len())]);
    }
    buffer
}
