//! What a handler can do to its channel.

use std::any::Any;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::callbacks::{Callback, ChannelTimer};
use super::erased::Pipeline;
use super::handler::{ChannelContext, Handler, HandlerCallback, LocalCallback};
use super::outbound;
use crate::address::Address;
use crate::channel::{Channel, FileRegion, Move, Pause};
use crate::connection::CloseReason;
use crate::event_loop::EventLoop;
use crate::promise::Promise;
use crate::sync::mailbox::Change;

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
        outbound::write(self.endpoint, self.stages, message.into())
    }

    /// Queues the bytes `range` of `file`, in order with the messages. They go past codecs as they
    /// are, and through the stages that [take files](crate::Stage::takes_files), such as TLS.
    ///
    /// They count for the water marks, but take no memory and so count for no cap. Parts that are
    /// not in the page cache are read on another thread. If the file fails, or ends before its
    /// range does, the channel is reset. Bytes that change, or are cut off, after the system has
    /// taken them may arrive changed, so replace a file that is being served by a rename. One
    /// `Arc<File>` can serve any number of channels at once.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write); also if the channel holds 64 files (`QuotaExceeded`), or the
    /// range is reversed (`InvalidInput`).
    #[doc(alias("FileRegion", "sendfile"))]
    pub fn write_file(&mut self, file: impl Into<Arc<File>>, range: Range<u64>) -> io::Result<()> {
        let region = FileRegion::new(file.into(), range)?;
        outbound::write_file(self.endpoint, self.stages, region)
    }

    /// Completes when the system has taken all that was written so far, and fails if it never will.
    /// Nothing needs this call in order to be sent.
    pub fn flush(&mut self) -> Promise<()> {
        outbound::collect_mail(self.endpoint, self.stages, Change::None);
        let (completer, promise) = self.event_loop().promise();
        self.endpoint.when_flushed(completer);
        promise
    }

    /// Whether the channel takes writes, and is below its water marks.
    #[doc(alias = "isWritable")]
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.endpoint.connection().is_writable()
    }

    /// The bytes that were written and that the system has not taken.
    pub fn queued(&self) -> usize {
        self.endpoint.queued()
    }

    /// Delivers no message, and no end of input, until the guard is dropped.
    pub fn pause(&mut self) -> Pause {
        self.endpoint.pause::<H::Out>()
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
        self.endpoint.connection().shutdown_output();
    }

    /// Sends what is queued, then closes. The handler's next call is `on_inactive`.
    pub fn close(&mut self) {
        self.endpoint.close();
    }

    /// Like [`close`](Self::close), with `error` as the [reason](CloseReason::Error) that
    /// `on_inactive` gets, unless the channel has failed already. `on_error` is not asked.
    pub fn close_with(&mut self, error: io::Error) {
        self.endpoint.connection().close(error.into());
    }

    /// Drops what is queued, and resets the connection.
    pub fn abort(&mut self) {
        self.endpoint.connection().abort(CloseReason::Aborted);
    }

    /// Replaces the pipeline when this call of the handler returns. The new one gets the input that
    /// the old stages had not decoded. Stages that keep themselves, as TLS does, stay beneath it.
    /// Scheduled callbacks and deferred futures are dropped.
    pub fn upgrade<Out>(&mut self, pipeline: Pipeline<Out>) {
        *self.successor = Some(pipeline.pipe);
    }

    /// Like [`Channel::migrate`]. The move begins after this call of the handler, and of any others
    /// that are due.
    pub fn migrate(&mut self, to: &EventLoop) -> Promise<()> {
        let (to, (done, promise)) = (to.0.clone(), to.promise());
        self.endpoint.ask_to_move(Move { to, done });
        promise
    }

    /// Calls `callback` with the handler after `delay`, unless the channel has closed by then.
    pub fn schedule(
        &mut self,
        delay: Duration,
        callback: impl FnOnce(&mut H, &mut ChannelContext<'_, H>) -> io::Result<()> + Send + 'static,
    ) -> ChannelTimer {
        self.schedule_any(delay, Callback::Movable(Box::new(callback)))
    }

    /// Like [`schedule`](Self::schedule), for a callback that is not `Send`. The channel cannot
    /// [move](Channel::migrate) while it waits.
    pub fn schedule_local(
        &mut self,
        delay: Duration,
        callback: impl FnOnce(&mut H, &mut ChannelContext<'_, H>) -> io::Result<()> + 'static,
    ) -> ChannelTimer {
        self.schedule_any(delay, Callback::Local(Box::new(callback)))
    }

    fn schedule_any(&mut self, delay: Duration, callback: HandlerCallback<H>) -> ChannelTimer {
        let at = self.endpoint.reactor.now().after(delay);
        let callbacks = self.callbacks.get_or_insert_default();
        callbacks.schedule(self.endpoint, at, callback)
    }

    /// Drops a scheduled callback. Returns `false` if it has run, or was dropped already.
    pub fn cancel(&mut self, timer: ChannelTimer) -> bool {
        let callbacks = self.callbacks.as_mut();
        callbacks.is_some_and(|it| it.cancel(self.endpoint, timer))
    }

    /// Runs `future` on the channel's loop, and then calls `callback` with the handler and the
    /// result. Both are dropped if the channel ends first. A panic in the future resets the channel.
    ///
    /// Messages keep coming meanwhile, so replies can get out of order, unless the callback holds a
    /// [`pause`](Self::pause). A channel with 1,024 deferred futures pauses by itself, and one with
    /// any cannot [move](Channel::migrate).
    ///
    /// ```
    /// use std::io;
    /// use loopgroup::codec::{Lines, Utf8};
    /// use loopgroup::{ChannelContext, EmbeddedChannel, Handler, Pipeline};
    ///
    /// async fn look_up(key: String) -> io::Result<String> {
    ///     Ok(key.to_uppercase())
    /// }
    ///
    /// struct Directory;
    ///
    /// impl Handler for Directory {
    ///     type In = String;
    ///     type Out = String;
    ///
    ///     fn on_read(&mut self, ctx: &mut ChannelContext<Self>, key: String) -> io::Result<()> {
    ///         let pause = ctx.pause();
    ///         ctx.defer(look_up(key), move |_, ctx, value| {
    ///             drop(pause);
    ///             ctx.write(value?)
    ///         });
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let stages = Pipeline::new().stage(Lines::new(80)).stage(Utf8::new());
    /// let mut channel = EmbeddedChannel::new(stages.handler(Directory));
    /// channel.feed("one\ntwo\n");
    /// assert_eq!(channel.take_output(), "ONE\nTWO\n");
    /// ```
    #[track_caller]
    pub fn defer<T: 'static>(
        &mut self,
        future: impl Future<Output = T> + 'static,
        callback: impl FnOnce(&mut H, &mut ChannelContext<'_, H>, T) -> io::Result<()> + 'static,
    ) {
        let bound = async move {
            let result = future.await;
            Box::new(move |handler: &mut H, ctx: &mut ChannelContext<'_, H>| {
                callback(handler, ctx, result)
            }) as LocalCallback<H>
        };
        self.callbacks
            .get_or_insert_default()
            .defer(self.endpoint, bound);
    }

    /// A handle for use outside the handler, on any thread.
    pub fn channel(&self) -> Channel<H::Out>
    where
        H::Out: Send,
    {
        Channel::new(self.endpoint.remote::<H::Out>(), H::size_of)
    }

    /// The loop that the channel is on.
    pub fn event_loop(&self) -> EventLoop {
        EventLoop(self.endpoint.reactor.shared.clone())
    }

    /// The time on the loop's clock.
    pub fn now(&self) -> Instant {
        self.endpoint.reactor.now().to_instant()
    }

    /// This side's address.
    pub fn local_addr(&self) -> Option<Address> {
        self.endpoint.local_addr()
    }

    /// The peer's address, unless it was gone before the system could tell.
    #[doc(alias = "remoteAddress")]
    pub fn peer_addr(&self) -> Option<Address> {
        self.endpoint.peer_addr()
    }

    /// Offers `setting` to the stages, from the top down.
    pub(crate) fn offer_setting(&mut self, setting: &mut dyn Any) {
        self.stages.offer_setting(self.endpoint, setting);
    }
}

impl<H: Handler> fmt::Debug for ChannelContext<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChannelContext")
            .field(self.endpoint)
            .finish()
    }
}
