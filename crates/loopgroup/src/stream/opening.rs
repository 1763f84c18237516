//! Where streams come from.

use std::io;
use std::panic::Location;
use std::sync::Arc;

use loopgroup_core::Source;

use super::whole::Stream;
use crate::address::Address;
use crate::event_loop::Reactor;
use crate::transport::{Bootstrap, Dialer, ServerBootstrap};

impl Stream {
    /// Connects to `address` on the current loop. [`Bootstrap::connect_stream`] has settings.
    ///
    /// # Errors
    ///
    /// The error names the address and the cause.
    pub async fn connect(address: impl Into<Address>) -> io::Result<Self> {
        Self::dial(&Dialer::default(), address.into()).await
    }

    /// Takes over a stream socket that is connected already, such as `Source::new(tcp_stream)`.
    ///
    /// # Errors
    ///
    /// If it is no connected socket, or this thread is running no loop.
    pub fn adopt(socket: Source) -> io::Result<Self> {
        Ok(Self::open(
            &Reactor::current()?,
            Dialer::default().adopt(socket)?,
        ))
    }

    async fn dial(dialer: &Dialer, address: Address) -> io::Result<Self> {
        let opening = dialer.dial(&address).await?;
        Ok(Self::open(&Reactor::current()?, opening))
    }
}

impl Bootstrap {
    /// Like [`Stream::connect`], with this bootstrap's settings. A stream cannot leave its thread,
    /// so it is on the current loop, whichever the bootstrap was given.
    ///
    /// # Errors
    ///
    /// The error names the address and the cause.
    pub async fn connect_stream(&self, address: impl Into<Address>) -> io::Result<Stream> {
        Stream::dial(&self.dialer, address.into()).await
    }
}

impl ServerBootstrap {
    /// Runs `serve` for each connection, on its worker. Its future need not be `Send`. An error
    /// ends that connection alone, becomes its [reason](crate::CloseReason::Error), and is logged at
    /// the debug level.
    #[track_caller]
    pub fn child_stream(
        self,
        serve: impl AsyncFn(Stream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (serve, origin) = (Arc::new(serve), Location::caller());
        self.open_children_with(move |reactor, opening| {
            let (serve, stream) = (serve.clone(), Stream::open(reactor, opening));
            let control = stream.control();
            let future = async move {
                if let Err(error) = serve(stream).await {
                    tracing::debug!(error = error.to_string(), "a stream ended with an error");
                    control.blame_close_on(error);
                }
            };
            reactor.spawn_detached(future, origin);
        })
    }
}
