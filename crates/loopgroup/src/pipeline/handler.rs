use std::io;

use super::callbacks::{Callback, Callbacks};
use super::erased::Pipe;
use super::stage::Sink;
use crate::channel::{ChannelEvent, default_size_of};
use crate::connection::CloseReason;
use crate::driver::Endpoint;

/// The code of one connection. It runs on the connection's loop, so it needs no lock, and must not
/// block.
///
/// What it writes is sent when it returns. An error that it returns goes to
/// [`on_error`](Self::on_error). A panic resets its channel, and no other.
///
/// ```
/// use loopgroup::{BytesMut, ChannelContext, Handler};
///
/// struct Echo;
///
/// impl Handler for Echo {
///     type In = BytesMut;
///     type Out = BytesMut;
///
///     fn on_read(&mut self, ctx: &mut ChannelContext<Self>, bytes: BytesMut) -> std::io::Result<()> {
///         ctx.write(bytes)
///     }
/// }
/// ```
#[doc(alias(
    "ChannelHandler",
    "ChannelInboundHandler",
    "SimpleChannelInboundHandler"
))]
#[allow(unused_variables)]
pub trait Handler: Sized + 'static {
    /// What it reads: the top stage's messages, or [`BytesMut`](crate::BytesMut) if there is no stage.
    type In;
    /// What it writes: anything that converts into what the top stage takes, or into a
    /// [`Chunk`](crate::Chunk).
    type Out: 'static;

    /// A message has come.
    #[doc(alias = "channelRead")]
    fn on_read(&mut self, ctx: &mut ChannelContext<'_, Self>, message: Self::In) -> io::Result<()>;

    /// The channel is open, or has been upgraded to this handler. It is the first call.
    #[doc(alias = "channelActive")]
    fn on_active(&mut self, ctx: &mut ChannelContext<'_, Self>) -> io::Result<()> {
        Ok(())
    }

    /// No more messages come for now. It follows one `on_read` or more.
    #[doc(alias = "channelReadComplete")]
    fn on_read_complete(&mut self, ctx: &mut ChannelContext<'_, Self>) -> io::Result<()> {
        Ok(())
    }

    /// The queued bytes have passed the high water mark, or fallen below the low one. They also fall
    /// when the output fails, so a handler that waits for this call is never left waiting.
    #[doc(alias = "channelWritabilityChanged")]
    fn on_writability(
        &mut self,
        ctx: &mut ChannelContext<'_, Self>,
        is_writable: bool,
    ) -> io::Result<()> {
        Ok(())
    }

    /// The peer sends no more, though it may still read. The default closes.
    #[doc(alias("ChannelInputShutdownEvent", "ALLOW_HALF_CLOSURE"))]
    fn on_eof(&mut self, ctx: &mut ChannelContext<'_, Self>) -> io::Result<()> {
        ctx.close();
        Ok(())
    }

    /// A stage or this handler returned `error`. `Ok` carries on. The default returns the error,
    /// which closes the channel for that reason, after what is queued has been sent.
    ///
    /// A failure of the socket cannot be survived, and goes straight to `on_inactive`.
    #[doc(alias = "exceptionCaught")]
    fn on_error(&mut self, ctx: &mut ChannelContext<'_, Self>, error: io::Error) -> io::Result<()> {
        Err(error)
    }

    /// A stage, or the holder of a [`Channel`](crate::Channel), has news.
    #[doc(alias = "userEventTriggered")]
    fn on_event(
        &mut self,
        ctx: &mut ChannelContext<'_, Self>,
        event: ChannelEvent,
    ) -> io::Result<()> {
        Ok(())
    }

    /// The group's graceful shutdown has begun, and waits for this channel. The default closes.
    /// A handler that takes over by an upgrade hears of it anew.
    fn on_shutdown(&mut self, ctx: &mut ChannelContext<'_, Self>) -> io::Result<()> {
        ctx.close();
        Ok(())
    }

    /// The socket has been closed, or another handler has taken over. It comes exactly once, and
    /// last. Between a `close` and this call, the handler hears nothing.
    #[doc(alias = "channelInactive")]
    fn on_inactive(&mut self, reason: CloseReason) {}

    /// The bytes that `message` counts for while it is on its way from a
    /// [`Channel`](crate::Channel) to the loop. The default knows the usual byte containers and
    /// `String`, and takes the size of the type for anything else. If such a type may own more
    /// memory, the channel guesses from what its latest messages came to once encoded, and 512
    /// before it has any. So a first burst of larger ones can pass the cap many times over. Where
    /// messages are large or vary widely, override this to make the limits exact.
    #[doc(alias = "MessageSizeEstimator")]
    fn size_of(message: &Self::Out) -> usize {
        default_size_of(message)
    }
}

/// What the handler `H` can do to its channel.
///
/// ```
/// use std::{io, time::Duration};
/// use loopgroup::{BytesMut, ChannelContext, EmbeddedChannel, Handler, Pipeline};
///
/// const DELAY: Duration = Duration::from_secs(5);
///
/// struct SlowEcho;
///
/// impl Handler for SlowEcho {
///     type In = BytesMut;
///     type Out = BytesMut;
///
///     fn on_read(&mut self, ctx: &mut ChannelContext<Self>, bytes: BytesMut) -> io::Result<()> {
///         let pause = ctx.pause();
///         ctx.schedule(DELAY, move |_, ctx| {
///             drop(pause);
///             ctx.write(bytes)
///         });
///         Ok(())
///     }
/// }
///
/// let mut channel = EmbeddedChannel::new(Pipeline::new().handler(SlowEcho));
/// channel.feed("hello");
/// assert_eq!(channel.take_output(), "");
/// channel.advance(DELAY);
/// assert_eq!(channel.take_output(), "hello");
/// ```
#[doc(alias = "ChannelHandlerContext")]
pub struct ChannelContext<'a, H: Handler> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) stages: &'a mut dyn Sink<H::Out>,
    pub(super) callbacks: &'a mut Option<Box<HandlerCallbacks<H>>>,
    pub(super) successor: &'a mut Option<Box<dyn Pipe>>,
}

type MovableCallback<H> =
    Box<dyn FnOnce(&mut H, &mut ChannelContext<'_, H>) -> io::Result<()> + Send>;
pub(super) type LocalCallback<H> =
    Box<dyn FnOnce(&mut H, &mut ChannelContext<'_, H>) -> io::Result<()>>;
pub(super) type HandlerCallback<H> = Callback<MovableCallback<H>, LocalCallback<H>>;
pub(super) type HandlerCallbacks<H> = Callbacks<MovableCallback<H>, LocalCallback<H>>;
