use std::future::poll_fn;
use std::marker::PhantomData;
use std::{fmt, io};

use loopgroup_core::Chunk;

use super::layer::Yields;
use super::owner::Owner;
use super::reading::Current;
use super::whole::Stream;
use crate::channel::{Channel, ChannelEvent};
use crate::pipeline::{PipelineBuilder, Stages};
use crate::sync::mailbox::MessageType;

/// A [`Stream`] whose stages give it messages of the type `In`, and take those of the type `Out`.
/// Dropping it sends what is queued, and then closes.
///
/// ```
/// use loopgroup::codec::{Lines, Utf8};
/// use loopgroup::{Pipeline, Stream};
///
/// async fn shout(stream: Stream) -> std::io::Result<()> {
///     let mut lines = stream.framed(Pipeline::new().stage(Lines::new(80)).stage(Utf8::new()));
///     while let Some(line) = lines.recv().await? {
///         lines.send(line.to_uppercase()).await?;
///     }
///     Ok(())
/// }
/// ```
pub struct Framed<In, Out> {
    owner: Owner,
    messages: PhantomData<fn(Out) -> In>,
}

impl Stream {
    /// From now on, passes the bytes through `stages`. They get all input that has not been read.
    /// An earlier stage stays beneath them if it [keeps itself](crate::Leftover::keep), as TLS does.
    ///
    /// A [handle](Self::channel) from before goes on working only if they take [`Chunk`]s.
    pub fn framed<S>(mut self, stages: PipelineBuilder<S>) -> Framed<S::In, S::Out>
    where
        S: Stages<In: 'static, Out: 'static>,
    {
        let unread = self.current.take().unwrap_or_default();
        self.owner.set_stages(stages.0, Yields::Frames, unread);
        let (owner, messages) = (self.owner, PhantomData);
        Framed { owner, messages }
    }
}

impl<In: 'static, Out: 'static> Framed<In, Out> {
    /// The next message, or `None` at the end of input.
    ///
    /// # Errors
    ///
    /// If a stage fails, as on a frame that is too long. The next call goes on behind that frame.
    /// Otherwise as for [`Stream::recv`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no message, and no part of one.
    pub async fn recv(&mut self) -> io::Result<Option<In>> {
        poll_fn(|cx| self.owner.0.poll_decoded(cx)).await
    }

    /// See [`Stream::send`].
    ///
    /// # Errors
    ///
    /// As there, or if a stage cannot encode `message`.
    pub async fn send(&mut self, message: impl Into<Out>) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_writable(cx)).await;
        self.owner.write::<Out>(message.into())
    }

    /// See [`Stream::flush`].
    ///
    /// # Errors
    ///
    /// As there.
    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_flush(cx)).await
    }

    /// See [`Stream::shutdown_output`].
    ///
    /// # Errors
    ///
    /// As there.
    pub async fn shutdown_output(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_shutdown(cx)).await
    }

    /// See [`Stream::next_event`]. The stages decode no further than to the next unread message.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv): a stage's error goes to whichever of the two comes to it first.
    pub async fn next_event(&mut self) -> io::Result<Option<ChannelEvent>> {
        poll_fn(|cx| self.owner.0.poll_event(cx)).await
    }

    /// See [`Stream::channel`]. What it writes goes through the stages.
    pub fn channel(&self) -> Channel<Out>
    where
        Out: Send,
    {
        self.owner.channel()
    }

    /// Goes back to bytes, beginning behind the last message that was read. Stages that keep
    /// themselves stay.
    ///
    /// # Errors
    ///
    /// Hands itself back if a message or an error waits to be read. A message does only after
    /// a wait for an event, or a write to a stage that has a handshake to finish.
    pub fn into_inner(self) -> Result<Stream, Self> {
        let layer = &self.owner.0.consumer.layer;
        if layer.borrow().as_ref().is_some_and(|it| it.holds_frame()) {
            return Err(self);
        }
        let (owner, mut current) = (self.owner, Current::default());
        match owner.take_stages(MessageType::of::<Chunk>()).into_unread() {
            Ok(unread) => *current.get() = unread,
            Err(kept) => owner.put_stages(kept, Yields::Bytes),
        }
        Ok(Stream { owner, current })
    }
}

impl<In, Out> fmt::Debug for Framed<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Framed")
            .field(self.owner.endpoint())
            .finish()
    }
}
