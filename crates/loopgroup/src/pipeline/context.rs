use std::time::{Duration, Instant};
use std::{fmt, io};

use super::erased::{AnyPipe, Pipeline};
use super::handler::Handler;
use super::stage::Sink;
use crate::address::Address;
use crate::channel::{Channel, ChannelTimer, CloseReason, Move, Pause, Port, Signal};
use crate::event_loop::EventLoop;
use crate::promise::Promise;
use crate::sync::mailbox::Afterwards;

pub(super) type Callback<H> =
    Box<dyn FnOnce(&mut H, &mut ChannelContext<'_, H>) -> io::Result<()> + Send>;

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
    pub(super) port: &'a Port,
    pub(super) stages: &'a mut dyn Sink<H::Out>,
    pub(super) successor: &'a mut Option<AnyPipe>,
}

impl<H: Handler> ChannelContext<'_, H> {
    /// Queues `message`. It is sent when the handler returns, with all else that is queued.
    ///
    /// # Errors
    ///
    /// If the output has ended (`BrokenPipe`, or the error that ended it), the queue is at its
    /// [limit](crate::ChannelOptions::max_queued) (`QuotaExceeded`), or a stage cannot encode it.
    #[doc(alias = "writeAndFlush")]
    #[inline]
    pub fn write(&mut self, message: impl Into<H::Out>) -> io::Result<()> {
        write(self.port, self.stages, message.into())
    }

    /// Completes when the system has taken all that was written so far, and fails if it never will.
    /// Nothing needs this call in order to be sent.
    pub fn flush(&mut self) -> Promise<()> {
        write_mail(self.port, self.stages, Afterwards::StayOpen);
        let (completer, promise) = self.event_loop().promise();
        self.port.when_flushed(completer);
        promise
    }

    /// Whether the channel takes writes, and is below its water marks.
    #[doc(alias = "isWritable")]
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.port.is_writable()
    }

    /// The bytes that were written and that the system has not taken.
    pub fn queued(&self) -> usize {
        self.port.unsent()
    }

    /// Delivers no message, and no end of input, until the guard is dropped.
    pub fn pause(&mut self) -> Pause {
        self.port.pause()
    }

    /// If `peer` is unwritable, pauses until it is writable again or has ended. A proxy calls it
    /// after each write to `peer`.
    pub fn pause_while_unwritable<Out>(&mut self, peer: &Channel<Out>) {
        if !peer.is_writable() {
            let pause = self.pause();
            peer.writable().on_complete(|_| drop(pause));
        }
    }

    /// Sends what is queued, then ends the output. Reading goes on, and the channel closes once
    /// the input has ended too.
    #[doc(alias = "shutdownOutput")]
    pub fn shutdown_output(&mut self) {
        self.port.shutdown_output();
    }

    /// Sends what is queued, then closes. The handler's next call is `on_inactive`.
    pub fn close(&mut self) {
        self.port.close();
    }

    /// Drops what is queued, and resets the connection.
    pub fn abort(&mut self) {
        self.port.abort(CloseReason::Aborted);
    }

    /// Replaces the pipeline when this call of the handler returns. The new one gets the input that
    /// the old stages had not decoded. Stages that keep themselves, as TLS does, stay beneath it.
    /// Scheduled callbacks are dropped.
    pub fn upgrade<Out>(&mut self, pipeline: Pipeline<Out>) {
        *self.successor = Some(pipeline.pipe);
    }

    /// Like [`Channel::migrate`]. The move begins after this call of the handler, and of any others
    /// that are due.
    pub fn migrate(&mut self, to: &EventLoop) -> Promise<()> {
        let (to, (done, promise)) = (to.0.clone(), to.promise());
        self.port.ask_to_move(Move { to, done });
        promise
    }

    /// Calls `callback` with the handler after `delay`, unless the channel has closed by then.
    pub fn schedule(
        &mut self,
        delay: Duration,
        callback: impl FnOnce(&mut H, &mut ChannelContext<'_, H>) -> io::Result<()> + Send + 'static,
    ) -> ChannelTimer {
        let callback: Callback<H> = Box::new(callback);
        self.port
            .schedule(self.port.reactor.now().after(delay), Box::new(callback))
    }

    /// Drops a scheduled callback. Returns `false` if it has run, or was dropped already.
    pub fn cancel(&mut self, timer: ChannelTimer) -> bool {
        self.port.cancel(timer)
    }

    /// A handle for use outside the handler, on any thread.
    pub fn channel(&self) -> Channel<H::Out>
    where
        H::Out: Send,
    {
        Channel::new(self.port.link(), H::size_of)
    }

    /// The loop that the channel is on.
    pub fn event_loop(&self) -> EventLoop {
        EventLoop(self.port.reactor.shared.clone())
    }

    /// The time on the loop's clock.
    pub fn now(&self) -> Instant {
        self.port.reactor.now().to_instant()
    }

    /// This side's address.
    pub fn local_addr(&self) -> Option<Address> {
        self.port.local_addr()
    }

    /// The peer's address, unless it was gone before the system could tell.
    #[doc(alias = "remoteAddress")]
    pub fn peer_addr(&self) -> Option<Address> {
        self.port.peer_addr()
    }

    pub(crate) fn port(&self) -> &Port {
        self.port
    }
}

#[inline]
pub(super) fn write<M: 'static>(
    port: &Port,
    stages: &mut dyn Sink<M>,
    message: M,
) -> io::Result<()> {
    // What a handle wrote earlier goes first.
    if port.has_mail() {
        write_mail(port, stages, Afterwards::StayOpen);
    }
    port.check_write()?;
    let result = stages.put(port, message);
    port.after_write(stages.held());
    result
}

/// These messages were counted when they were written, so no limit applies.
pub(super) fn write_mail<M: 'static>(
    port: &Port,
    stages: &mut dyn Sink<M>,
    afterwards: Afterwards,
) {
    for message in port.take_messages(afterwards) {
        if let Err(error) = stages.put(port, message) {
            port.signal(Signal::Error(error));
        }
    }
    port.after_write(stages.held());
}

impl<H: Handler> fmt::Debug for ChannelContext<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelContext").field(self.port).finish()
    }
}
