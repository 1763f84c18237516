use std::fs::File;
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::{fmt, io};

use loopgroup_core::{BytesMut, Chunk};

use super::consumer::Shutdown;
use super::control::StreamControl;
use super::halves::{ReadHalf, WriteHalf};
use super::layer::Yields;
use super::owner::Owner;
use super::reading::Current;
use crate::address::Address;
use crate::channel::{Channel, ChannelEvent, FileRegion};
use crate::connection::CloseReason;
use crate::driver::Opening;
use crate::event_loop::Reactor;
use crate::pipeline::{Pipeline, Stage};

/// A connection for `async` code. It belongs to one loop, and is not `Send`.
///
/// [`recv`](Self::recv) and [`send`](Self::send) pass owned buffers, with no copy. The I/O traits
/// of `futures-io` and, with the feature `tokio`, of tokio work too, at the price of one.
/// Dropping a stream sends what is queued, and then closes.
///
/// ```
/// use loopgroup::{EventLoopGroup, ServerBootstrap, Stream};
///
/// let group = EventLoopGroup::new(1)?;
/// let server = ServerBootstrap::new(&group, &group)
///     .child_stream(async |mut stream| {
///         while let Some(bytes) = stream.recv().await? {
///             stream.send(bytes).await?;
///         }
///         Ok(())
///     })
///     .bind("127.0.0.1:0")?;
///
/// let reply = loopgroup::block_on(async {
///     let mut stream = Stream::connect(server.local_addr()).await?;
///     stream.send("!").await?;
///     stream.recv().await
/// })??;
/// assert_eq!(reply.unwrap(), "!");
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Stream {
    pub(super) owner: Owner,
    pub(super) current: Current,
}

impl Stream {
    pub(super) fn open(reactor: &Rc<Reactor>, opening: Opening) -> Self {
        Self {
            owner: Owner::open(reactor, opening),
            current: Current::default(),
        }
    }

    /// The next bytes, never none, or `None` at the end of input. Up to 128 KiB are read ahead,
    /// and as much again is decoded ahead by a stage.
    ///
    /// # Errors
    ///
    /// If the connection has failed. Once the group's graceful shutdown has begun, it also fails
    /// where it would wait, as `ConnectionAborted`; see [`outlast_shutdown`](Self::outlast_shutdown).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no byte.
    #[inline]
    pub async fn recv(&mut self) -> io::Result<Option<BytesMut>> {
        poll_fn(|cx| self.owner.0.poll_recv_after(&mut self.current, cx)).await
    }

    /// Waits until the stream is writable, and queues `bytes`. They are sent when this task next
    /// waits; there is no need to flush.
    ///
    /// # Errors
    ///
    /// If the output has ended.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped before it is done, none of the bytes are sent.
    #[inline]
    pub async fn send(&mut self, bytes: impl Into<Chunk>) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_writable(cx)).await;
        self.owner.write::<Chunk>(bytes.into())
    }

    /// Waits until the stream is writable, and queues the bytes `range` of `file`, as
    /// [`ChannelContext::write_file`](crate::ChannelContext::write_file) does. A
    /// [`flush`](Self::flush) tells when they have gone.
    ///
    /// # Errors
    ///
    /// If the output has ended, or the range is reversed.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped before it is done, none of the bytes are sent.
    #[doc(alias = "sendfile")]
    pub async fn send_file(
        &mut self,
        file: impl Into<Arc<File>>,
        range: Range<u64>,
    ) -> io::Result<()> {
        self.owner
            .send_file(FileRegion::new(file.into(), range)?)
            .await
    }

    /// Waits until the system has taken all that was sent.
    ///
    /// # Errors
    ///
    /// If it never will.
    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_flush(cx)).await
    }

    /// Flushes, and ends the output. Reading goes on.
    ///
    /// # Errors
    ///
    /// As for [`flush`](Self::flush).
    pub async fn shutdown_output(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_shutdown(cx)).await
    }

    /// Drops what is queued, and resets the connection.
    pub fn abort(self) {
        self.owner.0.abort(CloseReason::Aborted);
    }

    /// Splits the stream, so that two futures of this loop can use it.
    pub fn split(self) -> (ReadHalf, WriteHalf) {
        let (owner, current) = (self.owner, self.current);
        let writer = WriteHalf {
            owner: owner.clone(),
        };
        (ReadHalf { owner, current }, writer)
    }

    /// A handle for any thread, by which others can write to the stream, or put it into a
    /// [`ChannelGroup`](crate::ChannelGroup). It does not keep the stream open, and its events come
    /// out of [`next_event`](Self::next_event).
    pub fn channel(&self) -> Channel {
        self.owner.channel()
    }

    /// What watches the stream from this loop, after it has been given away.
    pub fn control(&self) -> StreamControl {
        StreamControl(self.owner.0.clone())
    }

    /// From now on, passes the bytes through `stage`, such as TLS. It gets all input that has not
    /// been read. An earlier stage stays beneath it if it [keeps itself](crate::Leftover::keep).
    ///
    /// A codec that gives frames goes into [`framed`](Self::framed) instead.
    pub fn add_stage<S>(&mut self, stage: S)
    where
        S: Stage<WireIn = BytesMut, In = BytesMut, Out = Chunk, WireOut = Chunk>,
    {
        let (stages, unread) = (Pipeline::new().stage(stage).0, self.current.take());
        self.owner
            .set_stages(stages, Yields::Bytes, unread.unwrap_or_default());
    }

    /// The next event of the stream's stages or handles, or `None` if the input ends first. The latest 16 are
    /// kept. It is cancel safe.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    pub async fn next_event(&mut self) -> io::Result<Option<ChannelEvent>> {
        poll_fn(|cx| self.owner.0.poll_event(cx)).await
    }

    /// Lets reads go on waiting during a graceful shutdown, which then waits for this stream until
    /// its timeout. It is for code that watches `shutdown_requested` and ends in its own way.
    /// The task that last waited for input is still woken when the shutdown begins.
    pub fn outlast_shutdown(&mut self) {
        self.owner.0.consumer.shutdown.set(Shutdown::Outlasted);
    }

    /// This side's address.
    pub fn local_addr(&self) -> Option<Address> {
        self.owner.endpoint().local_addr()
    }

    /// The peer's address, unless it was gone before the system could tell.
    pub fn peer_addr(&self) -> Option<Address> {
        self.owner.endpoint().peer_addr()
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream")
            .field(self.owner.endpoint())
            .finish()
    }
}
