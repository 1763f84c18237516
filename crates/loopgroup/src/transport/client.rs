use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use loopgroup_core::Source;

use super::dial::Dialer;
use crate::address::Address;
use crate::channel::{Channel, ChannelOptions};
use crate::driver::Opening;
use crate::event_loop::{EventLoop, Reactor};
use crate::group::GroupHandle;
use crate::pipeline::{Pipeline, PipelineDriver};
use crate::promise::{Promise, PromiseError};

/// Sets up outgoing connections. One bootstrap can make any number.
///
/// ```
/// use loopgroup::{Bootstrap, BytesMut, ChannelContext, Chunk, EventLoopGroup, Handler, Pipeline};
///
/// struct Print;
///
/// impl Handler for Print {
///     type In = BytesMut;
///     type Out = Chunk;
///
///     fn on_read(&mut self, _: &mut ChannelContext<Self>, bytes: BytesMut) -> std::io::Result<()> {
///         println!("{bytes:?}");
///         Ok(())
///     }
/// }
///
/// # let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
/// # let address = listener.local_addr()?;
/// let group = EventLoopGroup::new(1)?;
/// let connected = Bootstrap::new(&group).connect(address, || Ok(Pipeline::new().handler(Print)));
/// let channel = connected.wait()?;
/// channel.write("hello")?;
/// channel.flush().wait()?;
/// # channel.abort();
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a bootstrap does nothing until `connect` is called"]
pub struct Bootstrap {
    place: Place,
    pub(crate) dialer: Dialer,
}

#[derive(Clone, Debug)]
enum Place {
    Group(GroupHandle),
    Loop(EventLoop),
}

impl Bootstrap {
    /// Puts each channel on the loop that the group's chooser picks.
    pub fn new(group: &GroupHandle) -> Self {
        Self::at(Place::Group(group.clone()))
    }

    /// Puts each channel on this loop. A proxy keeps both of its sides on one loop this way.
    pub fn on(event_loop: &EventLoop) -> Self {
        Self::at(Place::Loop(event_loop.clone()))
    }

    fn at(place: Place) -> Self {
        let dialer = Dialer::default();
        Self { place, dialer }
    }

    /// The limits and socket options of each connection.
    pub fn options(mut self, options: ChannelOptions) -> Self {
        self.dialer.options = Arc::new(options);
        self
    }

    /// How long a connect may take, with its look-up. The default is 30 s, and `Duration::MAX`
    /// leaves it to the system.
    #[doc(alias = "CONNECT_TIMEOUT_MILLIS")]
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.dialer.timeout = timeout;
        self
    }

    /// What turns `host:port` into addresses, the preferred one first. It runs on a thread that
    /// may block. The default is the system's resolver.
    ///
    /// The addresses race as in RFC 8305: IPv6 and IPv4 take turns, and each attempt starts when
    /// the one before has failed or has had 250 ms.
    pub fn resolver(
        mut self,
        resolver: impl Fn(&str) -> io::Result<Vec<SocketAddr>> + Send + Sync + 'static,
    ) -> Self {
        self.dialer.resolver = Arc::new(resolver);
        self
    }

    /// Connects to `address`, and then calls `pipeline` on the channel's loop. A failure names the
    /// address and the cause. Cancelling the promise gives the attempt up.
    #[track_caller]
    pub fn connect<Out: Send + 'static>(
        &self,
        address: impl Into<Address>,
        pipeline: impl FnOnce() -> io::Result<Pipeline<Out>> + Send + 'static,
    ) -> Promise<Channel<Out>> {
        let (dialer, address) = (self.dialer.clone(), address.into());
        let dial = async move || {
            let opening = dialer.dial(&address).await;
            // A value that is being returned leaks if a destructor panics, as a resolver's may.
            drop(dialer);
            opening
        };
        self.open(dial, pipeline)
    }

    /// Like [`connect`](Self::connect), for a stream socket that is connected already, such as
    /// `Source::new(tcp_stream)`.
    #[track_caller]
    pub fn adopt<Out: Send + 'static>(
        &self,
        socket: Source,
        pipeline: impl FnOnce() -> io::Result<Pipeline<Out>> + Send + 'static,
    ) -> Promise<Channel<Out>> {
        let opening = self.dialer.adopt(socket);
        self.open(async move || opening, pipeline)
    }

    #[track_caller]
    fn open<Out: Send + 'static>(
        &self,
        opening: impl AsyncFnOnce() -> io::Result<Opening> + Send + 'static,
        pipeline: impl FnOnce() -> io::Result<Pipeline<Out>> + Send + 'static,
    ) -> Promise<Channel<Out>> {
        let event_loop = match &self.place {
            Place::Group(group) => group.next(),
            Place::Loop(event_loop) => event_loop,
        };
        let (completer, promise) = event_loop.promise();
        let attempt = event_loop.spawn_with(async move || {
            let (opening, pipeline) = (opening().await?, pipeline()?);
            let size_of = pipeline.size_of;
            let driver = PipelineDriver::open(&Reactor::current()?, opening, pipeline);
            let channel = Channel::new(driver.endpoint.remote::<Out>(), size_of);
            driver.start();
            Ok(Unclaimed(Some(channel)))
        });
        match attempt {
            Ok(attempt) => {
                completer.on_cancel(attempt.canceller());
                attempt.on_complete(|result| match result {
                    Ok(Ok(channel)) if completer.begin() => _ = completer.finish(channel.claim()),
                    Ok(Ok(_cancelled)) => {}
                    Ok(Err(error)) => _ = completer.fail(error),
                    Err(error) => _ = completer.finish(Err(error)),
                });
            }
            Err(rejected) => _ = completer.fail(rejected.into()),
        }
        promise
    }
}

/// Resets a connection whose promise was cancelled just as it was made.
struct Unclaimed<Out>(Option<Channel<Out>>);

impl<Out> Unclaimed<Out> {
    fn claim(mut self) -> Result<Channel<Out>, PromiseError> {
        self.0.take().ok_or(PromiseError::Taken)
    }
}

impl<Out> Drop for Unclaimed<Out> {
    fn drop(&mut self) {
        self.0.iter().for_each(Channel::abort);
    }
}

impl fmt::Debug for Bootstrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bootstrap")
            .field("place", &self.place)
            .field("connect_timeout", &self.dialer.timeout)
            .finish_non_exhaustive()
    }
}
