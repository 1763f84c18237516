use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

use loopgroup_core::Chunk;

use super::event::ChannelEvent;
use super::file_region::{FILES_AT_HIGH_MARK, FileRegion};
use super::message_size::is_of_unknown_size;
use super::remote::{ChannelId, Home, Remote};
use super::request::{Ending, Move, Request};
use crate::address::Address;
use crate::connection::{CloseReason, cost_of};
use crate::event_loop::EventLoop;
use crate::promise::{Completer, Promise};
use crate::sync::mailbox::{Intake, Refusal};
use crate::sync::pressure::Pressure;

/// A handle to a connection, for any thread. It is cheap to clone, and dropping it closes nothing.
///
/// `Out` is what the channel's handler writes. Messages go out in the order written, and count
/// against the same limits as the handler's own.
///
/// ```
/// use std::io;
/// use loopgroup::Channel;
///
/// /// Sends `lines` from a thread that may block, no faster than the peer reads them.
/// fn pour(channel: &Channel<String>, lines: impl Iterator<Item = String>) -> io::Result<()> {
///     for line in lines {
///         if !channel.is_writable() {
///             channel.writable().wait()?;
///         }
///         channel.write(line)?;
///     }
///     Ok(channel.flush().wait()?)
/// }
/// ```
pub struct Channel<Out = Chunk> {
    pub(super) remote: Arc<Remote>,
    size_of: fn(&Out) -> usize,
}

impl<Out: Send + 'static> Channel<Out> {
    pub(crate) fn new(remote: &Arc<Remote>, size_of: fn(&Out) -> usize) -> Self {
        let remote = remote.clone();
        Self { remote, size_of }
    }

    /// Queues `message`. The loop sends it in its next turn; there is no need to flush.
    ///
    /// # Errors
    ///
    /// Hands the message back if the queue is at its limit or the output has ended, as it has for
    /// this handle after an upgrade to a pipeline that writes another type.
    #[doc(alias = "writeAndFlush")]
    pub fn write(&self, message: impl Into<Out>) -> Result<(), WriteError<Out>> {
        let (message, remote) = (message.into(), &self.remote);
        let mut size = (self.size_of)(&message);
        // The handler's `size_of` knew no better than the size of the type.
        if size == size_of::<Out>() && is_of_unknown_size(&message) {
            size = size.max(remote.typical_size.get());
        }
        match remote
            .mailbox
            .write(message, cost_of(size), &remote.common.limits.marks)
        {
            Ok(to_wake) => to_wake.into_iter().for_each(Home::wake),
            Err((Refusal::Full, message)) => return Err(WriteError::Full(message)),
            Err((Refusal::Closed, message)) => return Err(WriteError::Closed(message)),
        }
        Ok(())
    }
}

impl<Out> Channel<Out> {
    /// Queues the bytes `range` of `file`, in order with the messages. See
    /// [`ChannelContext::write_file`](crate::ChannelContext::write_file).
    ///
    /// # Errors
    ///
    /// If the output has ended (`BrokenPipe`), the channel holds 64 files (`QuotaExceeded`), or the
    /// range is reversed (`InvalidInput`).
    pub fn write_file(&self, file: impl Into<Arc<File>>, range: Range<u64>) -> io::Result<()> {
        let (region, remote) = (FileRegion::new(file.into(), range)?, &self.remote);
        let is_one_of_many = remote.files.reserve()? >= FILES_AT_HIGH_MARK;
        let is_large = region.len() > remote.common.limits.marks.high as u64;
        let pressure = match is_one_of_many || is_large {
            true => Pressure::High,
            false => Pressure::Low,
        };
        let Ok(to_wake) = remote.mailbox.request_with(Request::File(region), pressure) else {
            remote.files.release();
            return Err(WriteError::Closed(()).into());
        };
        to_wake.into_iter().for_each(Home::wake);
        Ok(())
    }

    /// Completes when the system has taken all that was written so far, and fails if it never will,
    /// as when a stage could not encode an earlier message.
    pub fn flush(&self) -> Promise<()> {
        self.ask_for(Request::Flush)
    }

    /// Whether the channel takes writes, and is below its water marks.
    #[doc(alias = "isWritable")]
    pub fn is_writable(&self) -> bool {
        self.remote.mailbox.status() == (Intake::Everything, Pressure::Low)
    }

    /// The bytes that were written and that the system had not taken when the loop last looked.
    /// A message that is still on its way to the loop counts for 64 more than its size. Files
    /// are left out, though they count for [`is_writable`](Self::is_writable).
    pub fn queued(&self) -> usize {
        self.remote.mailbox.queued()
    }

    /// Completes when the channel [is writable](Self::is_writable), and fails if it never will be.
    pub fn writable(&self) -> Promise<()> {
        self.ask_for(Request::WhenWritable)
    }

    /// Stops the delivery of messages, from the loop's next turn until the guard is dropped.
    pub fn pause(&self) -> Pause {
        let _ = self.remote.ask(Request::Pause);
        Pause(self.remote.clone())
    }

    /// Gives `event` to the handler's `on_event`. It is delivered before any close that
    /// a handle asks for later. Returns `false` if the channel is closing or gone.
    #[doc(alias = "fireUserEventTriggered")]
    pub fn send_event<T: Send + 'static>(&self, event: T) -> bool {
        self.remote
            .ask(Request::Event(ChannelEvent::new(event)))
            .is_ok()
    }

    /// Sends what is queued, then ends the output. Reading goes on.
    #[doc(alias = "shutdownOutput")]
    pub fn shutdown_output(&self) {
        let _ = self.remote.ask(Request::End(Ending::ShutdownOutput));
    }

    /// Sends what is queued, then closes. [`closed`](Self::closed) tells when that is done.
    pub fn close(&self) {
        let _ = self.remote.ask(Request::End(Ending::Close(None)));
    }

    /// Like [`close`](Self::close), with `error` as the [reason](CloseReason::Error) that
    /// `on_inactive` and [`closed`](Self::closed) give, unless the channel has failed already.
    pub fn close_with(&self, error: io::Error) {
        let _ = self
            .remote
            .ask(Request::End(Ending::Close(Some(error.into()))));
    }

    /// Drops what is queued, and resets the connection.
    pub fn abort(&self) {
        self.abort_for(CloseReason::Aborted);
    }

    pub(super) fn abort_for(&self, reason: CloseReason) {
        let _ = self.remote.ask(Request::End(Ending::Abort(reason)));
    }

    /// Completes when the socket has been closed.
    #[doc(alias = "closeFuture")]
    pub fn closed(&self) -> Promise<CloseReason> {
        self.remote.closed().promise()
    }

    /// Whether the socket has been closed.
    pub fn is_closed(&self) -> bool {
        self.remote.mailbox.status().0 == Intake::Nothing
    }

    /// A number that no other channel of this process has.
    pub fn id(&self) -> ChannelId {
        self.remote.id
    }

    /// This side's address.
    pub fn local_addr(&self) -> Option<&Address> {
        self.remote.common.local.as_ref()
    }

    /// The peer's address, unless it was gone before the system could tell.
    #[doc(alias = "remoteAddress")]
    pub fn peer_addr(&self) -> Option<&Address> {
        self.remote.peer.as_ref()
    }

    /// The loop that the channel is on.
    pub fn event_loop(&self) -> EventLoop {
        EventLoop(self.remote.mailbox.address().shared)
    }

    /// Moves the channel to the loop `to`, with its pipeline, unread input, queued writes and
    /// timers. Its handles keep working, in order. The promise fails, and the channel stays, unless
    /// its pipeline is [`movable`](crate::PipelineBuilder::movable) and both loops are running.
    #[doc(alias("register", "deregister"))]
    pub fn migrate(&self, to: &EventLoop) -> Promise<()> {
        let to = to.0.clone();
        self.ask_for(|done| Request::Move(Move { to, done }))
    }

    fn ask_for(&self, request: impl FnOnce(Completer<()>) -> Request) -> Promise<()> {
        let (completer, promise) = self.event_loop().promise();
        if let Err(
            Request::Flush(completer)
            | Request::WhenWritable(completer)
            | Request::Move(Move {
                done: completer, ..
            }),
        ) = self.remote.ask(request(completer))
        {
            let reason = self.remote.closed().get().unwrap_or(CloseReason::Closed);
            completer.fail(reason.to_error());
        }
        promise
    }
}

impl<Out> Clone for Channel<Out> {
    fn clone(&self) -> Self {
        let remote = self.remote.clone();
        Self { remote, ..*self }
    }
}

impl<Out> fmt::Debug for Channel<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("id", &self.remote.id.0)
            .field("peer", &self.remote.peer)
            .finish()
    }
}

/// Keeps a channel from delivering messages. It resumes when its last guard is dropped, on any
/// thread.
#[doc(alias("setAutoRead", "AUTO_READ"))]
#[must_use = "the channel resumes when the guard is dropped"]
pub struct Pause(pub(crate) Arc<Remote>);

impl Drop for Pause {
    fn drop(&mut self) {
        let _ = self.0.ask(Request::Resume);
    }
}

impl fmt::Debug for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pause").field(&self.0.id.0).finish()
    }
}

/// A message that a channel did not take. It converts into an [`io::Error`].
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum WriteError<Out> {
    /// The channel has [`max_queued`](crate::ChannelOptions::max_queued) bytes queued.
    #[error("the channel's write queue is full; wait until it is writable")]
    Full(Out),
    /// The channel's output has ended.
    #[error("the channel's output has ended")]
    Closed(Out),
}

impl<Out> WriteError<Out> {
    /// The message.
    pub fn into_message(self) -> Out {
        let (Self::Full(message) | Self::Closed(message)) = self;
        message
    }
}

impl<Out> fmt::Debug for WriteError<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<Out> From<WriteError<Out>> for io::Error {
    fn from(error: WriteError<Out>) -> Self {
        match error {
            WriteError::Full(_) => Self::new(io::ErrorKind::QuotaExceeded, WriteError::Full(())),
            WriteError::Closed(_) => Self::new(io::ErrorKind::BrokenPipe, WriteError::Closed(())),
        }
    }
}
