use std::any::Any;
use std::time::{Duration, Instant};
use std::{fmt, io};

use loopgroup_core::{BytesMut, Chunk};

use crate::address::Address;
use crate::channel::ChannelEvent;
use crate::connection::CloseReason;
use crate::driver::{Endpoint, Notice};
use crate::time::clock::Time;

/// One layer between the socket and the handler, such as a codec or TLS.
///
/// Input is pulled. The pipeline calls [`next`](Self::next) until it returns `None`, and only then
/// [`feed`](Self::feed)s more. So a pause or an upgrade takes hold between any two messages.
///
/// An error from any method goes to the handler's `on_error`, which may carry on. A stage that
/// returns one from `next` must therefore have skipped the bad input, or have called
/// [`StageContext::end_input`].
///
/// ```
/// use std::io;
/// use loopgroup::{BytesMut, Chunk, Leftover, Stage, StageContext};
///
/// /// Turns each byte into a message.
/// #[derive(Default)]
/// struct Octets(BytesMut);
///
/// impl Stage for Octets {
///     type WireIn = BytesMut;
///     type In = u8;
///     type Out = u8;
///     type WireOut = Chunk;
///
///     fn feed(&mut self, bytes: BytesMut) {
///         self.0.unsplit(bytes);
///     }
///
///     fn next(&mut self, _: &mut StageContext<Chunk>) -> io::Result<Option<u8>> {
///         Ok((!self.0.is_empty()).then(|| self.0.split_to(1)[0]))
///     }
///
///     fn write(&mut self, ctx: &mut StageContext<Chunk>, byte: u8) -> io::Result<()> {
///         ctx.write(vec![byte])
///     }
///
///     fn take_unread(self) -> Leftover {
///         Leftover::bytes(self.0)
///     }
/// }
/// ```
#[doc(alias("ByteToMessageDecoder", "MessageToByteEncoder", "ChannelDuplexHandler"))]
#[allow(unused_variables)]
pub trait Stage: 'static {
    /// What it takes from below: [`BytesMut`] if it is the first.
    type WireIn;
    /// What it gives to the layer above.
    type In;
    /// What the layer above writes to it.
    type Out;
    /// What it writes to the layer below: [`Chunk`] if it is the first.
    type WireOut;

    /// Takes input from below.
    fn feed(&mut self, input: Self::WireIn);

    /// The next message, or `None` if that needs more input.
    fn next(&mut self, ctx: &mut StageContext<'_, Self::WireOut>) -> io::Result<Option<Self::In>>;

    /// Passes `message` down, through `ctx`. An error here goes to the writer.
    fn write(
        &mut self,
        ctx: &mut StageContext<'_, Self::WireOut>,
        message: Self::Out,
    ) -> io::Result<()>;

    /// Says what the next pipeline inherits from this stage on an upgrade.
    fn take_unread(self) -> Leftover
    where
        Self: Sized;

    /// The channel is open. Stages hear of it from the bottom up, before the handler.
    fn on_active(&mut self, ctx: &mut StageContext<'_, Self::WireOut>) -> io::Result<()> {
        Ok(())
    }

    /// Nothing more will be fed. `next` is still called until it returns `None`. A decoder that
    /// holds part of a frame returns an error here.
    fn on_eof(&mut self, ctx: &mut StageContext<'_, Self::WireOut>) -> io::Result<()> {
        Ok(())
    }

    /// The channel is about to send. A stage that gathers writes passes them down now.
    fn on_flush(&mut self, ctx: &mut StageContext<'_, Self::WireOut>) -> io::Result<()> {
        Ok(())
    }

    /// The output is ending in order, and this is the last chance to write.
    fn on_close(&mut self, ctx: &mut StageContext<'_, Self::WireOut>) -> io::Result<()> {
        Ok(())
    }

    /// The time of [`StageContext::set_timer`] has come.
    fn on_timer(&mut self, ctx: &mut StageContext<'_, Self::WireOut>) -> io::Result<()> {
        Ok(())
    }

    /// The bytes that were written to the stage and that it has not passed down. They count toward
    /// the water marks. A close waits for them while input can still come. Unless the stage has a
    /// timer set, the [write timeout](crate::ChannelOptions::write_timeout) runs meanwhile.
    fn queued(&self) -> usize {
        0
    }

    /// Whether the bytes of a [file](crate::ChannelContext::write_file) must pass through it, as
    /// they must through TLS. They come to `write` in pieces of any size. A stage that frames
    /// messages says no, and files go past it, as they do past any whose `Out` is not [`Chunk`].
    ///
    /// The answer must not change.
    fn takes_files(&self) -> bool {
        self.needs_bytes()
    }

    /// What a pipeline calls in place of `feed`. A stage that changes nothing returns the message,
    /// and so needs no room for it.
    #[doc(hidden)]
    #[inline]
    fn feed_through(&mut self, input: Self::WireIn) -> Option<Self::In> {
        self.feed(input);
        None
    }

    /// Whether bytes must pass through it. If not, a relay may splice them past it, and offers it a
    /// `Bypass` as a setting each time.
    #[doc(hidden)]
    fn needs_bytes(&self) -> bool {
        true
    }

    /// `setting` is an `Option`, whose value the stage takes if that is meant for it.
    #[doc(hidden)]
    fn take_setting(&mut self, ctx: &mut StageContext<'_, Self::WireOut>, setting: &mut dyn Any) {}
}

/// Bytes have gone past the stages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bypass {
    Read,
    Written,
}

/// What a stage leaves to the next pipeline on an upgrade.
pub struct Leftover(pub(super) Remains);

pub(super) type ByteStage =
    dyn Stage<WireIn = BytesMut, In = BytesMut, Out = Chunk, WireOut = Chunk> + Send;

pub(super) enum Remains {
    Bytes(BytesMut),
    Stage(Box<ByteStage>),
}

impl Leftover {
    /// The stage holds no input.
    pub fn none() -> Self {
        Self::bytes(BytesMut::new())
    }

    /// Input that it was fed and has not decoded. The next pipeline reads it first.
    pub fn bytes(unread: BytesMut) -> Self {
        Self(Remains::Bytes(unread))
    }

    /// The stage itself stays, under the next pipeline and all later ones, as a TLS session does.
    pub fn keep<S>(stage: S) -> Self
    where
        S: Stage<WireIn = BytesMut, In = BytesMut, Out = Chunk, WireOut = Chunk> + Send,
    {
        Self(Remains::Stage(Box::new(stage)))
    }
}

impl fmt::Debug for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Remains::Bytes(bytes) => write!(f, "Leftover({} bytes)", bytes.len()),
            Remains::Stage(_) => f.write_str("Leftover(the stage)"),
        }
    }
}

/// The layers below a writer, whatever their type.
pub(crate) trait Sink<M> {
    fn put(&mut self, endpoint: &Endpoint, message: M) -> io::Result<()>;
    fn held(&self) -> usize;
    /// Has the stages pass down what they have gathered.
    fn pass_down(&mut self, endpoint: &Endpoint) -> io::Result<()>;
    /// Like `pass_down`, and returns how many take files.
    fn make_way_for_file(&mut self, endpoint: &Endpoint) -> io::Result<usize>;
    fn offer_setting(&mut self, endpoint: &Endpoint, setting: &mut dyn Any);
}

/// What the pipeline keeps for each stage.
#[derive(Clone, Copy)]
pub(super) struct StageState {
    pub(super) deadline: Time,
    pub(super) input_has_ended: bool,
}

/// What a [`Stage`] can do to its channel. `W` is what it writes.
pub struct StageContext<'a, W> {
    pub(crate) endpoint: &'a Endpoint,
    pub(super) below: &'a mut dyn Sink<W>,
    pub(super) state: &'a mut StageState,
}

impl<W> StageContext<'_, W> {
    /// Gives `message` to the layer below.
    ///
    /// # Errors
    ///
    /// If a stage below cannot encode it.
    #[inline]
    pub fn write(&mut self, message: impl Into<W>) -> io::Result<()> {
        self.below.put(self.endpoint, message.into())
    }

    /// Gives `event` to the handler's `on_event`. If `next` then returns `None`, the handler gets
    /// the event before `next` is called again, and so before any further message.
    pub fn emit<T: Send + 'static>(&mut self, event: T) {
        self.endpoint
            .notify(Notice::Event(ChannelEvent::new(event)));
    }

    /// Nothing more is fed. Once `next` returns `None`, the layers above see the end of input.
    pub fn end_input(&mut self) {
        self.state.input_has_ended = true;
        self.endpoint.connection().mark_due();
    }

    /// Has `on_timer` called once after `delay`, in place of any earlier request.
    /// `Duration::MAX` means never.
    pub fn set_timer(&mut self, delay: Duration) {
        self.state.deadline = self.endpoint.reactor.now().after(delay);
        self.endpoint.note_new_deadline();
    }

    /// The time on the loop's clock.
    pub fn now(&self) -> Instant {
        self.endpoint.reactor.now().to_instant()
    }

    /// The bytes that were written to the channel and that the system has not taken.
    pub fn queued(&self) -> usize {
        self.endpoint.queued()
    }

    /// For how long, in all, the channel has not been listening: it was paused, or input waited
    /// for its reader. A timeout on the peer's silence should leave that time out.
    pub fn time_paused(&self) -> Duration {
        self.endpoint
            .connection()
            .time_paused(self.endpoint.reactor.now())
    }

    /// Why the channel is ending, if it is. In `on_close`, one that is not clean means that the
    /// output may be incomplete.
    pub fn close_reason(&self) -> Option<CloseReason> {
        self.endpoint.connection().reason().cloned()
    }

    /// The peer's address.
    pub fn peer_addr(&self) -> Option<Address> {
        self.endpoint.peer_addr()
    }
}

impl<W> fmt::Debug for StageContext<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StageContext").field(self.endpoint).finish()
    }
}
