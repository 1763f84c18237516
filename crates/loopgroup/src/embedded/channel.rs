use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use loopgroup_core::{Batch, BytesMut, Chunk};

use crate::address::MemoryAddress;
use crate::channel::{Channel, ChannelOptions};
use crate::connection::CloseReason;
use crate::driver::{Opening, Wire};
use crate::event_loop::{Direction, EventLoop};
use crate::group::{GroupBuilder, ManualLoop};
use crate::memory::{End, Tail};
use crate::pipeline::{Pipeline, PipelineDriver};

/// A limit, so that a handler that writes for as long as it can comes to rest.
const OUTPUT_CAPACITY: usize = 16 << 20;

/// A channel whose peer is the test. It has no socket, no descriptor and a virtual clock, and is
/// in all else an accepted channel on a loop of its own. `Out` is what its handler writes.
///
/// Each method runs the loop until nothing is left to do, so its effects show when it returns.
/// [`EmbeddedStages`](crate::EmbeddedStages) tests stages without a handler.
///
/// ```
/// use loopgroup::{BytesMut, ChannelContext, CloseReason, EmbeddedChannel, Handler, Pipeline};
///
/// struct Shout;
///
/// impl Handler for Shout {
///     type In = BytesMut;
///     type Out = Vec<u8>;
///
///     fn on_read(&mut self, ctx: &mut ChannelContext<Self>, it: BytesMut) -> std::io::Result<()> {
///         ctx.write(it.to_ascii_uppercase())
///     }
/// }
///
/// let mut channel = EmbeddedChannel::new(Pipeline::new().handler(Shout));
/// channel.feed("hello");
/// assert_eq!(channel.take_output(), "HELLO");
/// channel.end_input();
/// assert!(matches!(channel.close_reason(), Some(CloseReason::PeerClosed)));
/// ```
pub struct EmbeddedChannel<Out = Chunk> {
    driver: Rc<PipelineDriver>,
    size_of: fn(&Out) -> usize,
    /// Dropped before the peer, so that the handler sees a shutdown and no reset.
    manual: ManualLoop,
    peer: End,
}

impl<Out: 'static> EmbeddedChannel<Out> {
    /// Activates `pipeline`. The options are the defaults, except that a close does not linger.
    pub fn new(pipeline: Pipeline<Out>) -> Self {
        let options = ChannelOptions::new().linger(Duration::ZERO, Duration::ZERO);
        Self::with_options(pipeline, options).expect("the default settings are valid")
    }

    /// Activates `pipeline` with the limits of `options`.
    ///
    /// # Errors
    ///
    /// If an option is wrong.
    pub fn with_options(pipeline: Pipeline<Out>, options: ChannelOptions) -> io::Result<Self> {
        options.check()?;
        let mut manual = GroupBuilder::default().build_socketless()?;
        let capacities = [OUTPUT_CAPACITY, usize::MAX];
        let [peer, own] = End::pair(MemoryAddress::new("embedded"), capacities);
        let opening = Opening {
            wire: Wire::Memory(Arc::new(own)),
            peer: None,
            direction: Direction::Inbound,
            options: Arc::new(options),
            permit: None,
        };
        let size_of = pipeline.size_of;
        let driver = manual.enter(|reactor| {
            let driver = PipelineDriver::open(reactor, opening, pipeline);
            driver.start();
            driver
        });
        manual.run_for(Duration::ZERO);
        Ok(Self {
            driver,
            size_of,
            manual,
            peer,
        })
    }

    /// The peer sends `bytes`. Unless the channel is paused, they are one read, or several of
    /// 32 KiB. Bytes after the end of input, or after the channel has closed, go nowhere.
    #[doc(alias = "writeInbound")]
    pub fn feed(&mut self, bytes: impl AsRef<[u8]>) {
        let batch = Batch::from_iter([bytes.as_ref().to_vec()]);
        let _ = self.peer.send(&batch, usize::MAX);
        self.run();
    }

    /// The peer ends its output, and reads on.
    pub fn end_input(&mut self) {
        self.peer.shutdown_output();
        self.run();
    }

    /// The peer resets the connection.
    pub fn reset(&mut self) {
        self.peer.reset_on_close();
        self.peer.close();
        self.run();
    }

    /// The count of fed bytes that the channel has not read, as when it is paused.
    pub fn unread(&self) -> usize {
        self.peer.unreceived()
    }

    /// Takes the bytes that have reached the peer.
    #[doc(alias = "readOutbound")]
    pub fn take_output(&mut self) -> BytesMut {
        self.run();
        let output = self.peer.receive(usize::MAX).unwrap_or_default();
        self.run();
        output
    }

    /// How many bytes the peer holds for [`take_output`](Self::take_output). Any more stay queued in
    /// the channel. The default is 16 MiB, and 0 makes a peer that has stopped reading.
    pub fn set_output_capacity(&mut self, bytes: usize) {
        self.peer.set_capacity(bytes);
        self.run();
    }

    /// Whether the peer has been sent the orderly end of the output. A reset is none.
    pub fn output_has_ended(&self) -> bool {
        self.peer.tail() == Tail::Eof
    }

    /// Writes `message` through the stages, as the handler would.
    ///
    /// # Errors
    ///
    /// As for [`ChannelContext::write`](crate::ChannelContext::write).
    #[doc(alias = "writeOutbound")]
    pub fn write(&mut self, message: impl Into<Out>) -> io::Result<()> {
        let result = self.manual.enter(|_| self.driver.write(message.into()));
        self.run();
        result
    }

    /// Closes the channel, as the handler would.
    pub fn close(&mut self) {
        self.driver.endpoint.close();
        self.driver.endpoint.request_run();
        self.run();
    }

    /// Moves the time forward. Each timer on the way fires at its own time.
    #[doc(alias = "advanceTimeBy")]
    pub fn advance(&mut self, by: Duration) {
        self.manual.run_for(by);
    }

    /// Does what is waiting. It is needed only after using a handle, such as a [`Channel`].
    #[doc(alias = "runPendingTasks")]
    pub fn run(&mut self) {
        self.advance(Duration::ZERO);
    }

    /// Why the channel has ended, or `None` if the handler's `on_inactive` is still to come.
    pub fn close_reason(&self) -> Option<CloseReason> {
        let connection = self.driver.endpoint.connection();
        connection
            .reason()
            .filter(|_| !connection.is_attached())
            .cloned()
    }

    /// A handle to the channel.
    pub fn channel(&self) -> Channel<Out>
    where
        Out: Send,
    {
        Channel::new(self.driver.endpoint.remote::<Out>(), self.size_of)
    }

    /// The channel's loop, which tells the time.
    pub fn event_loop(&self) -> &EventLoop {
        &self.manual.loops()[0]
    }
}

impl<Out> fmt::Debug for EmbeddedChannel<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EmbeddedChannel")
            .field(&self.driver.endpoint)
            .finish()
    }
}
