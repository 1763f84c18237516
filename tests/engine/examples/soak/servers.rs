//! What the clients connect to.

use std::io;
use std::time::Duration;

use fastrand::Rng;
use loopgroup::{
    BytesMut, Channel, ChannelContext, Chunk, CloseReason, GroupHandle, Handler, Pipeline, Server,
    ServerBootstrap, Stream, copy_bidirectional,
};
use support::Journal;

use crate::ledger::{LEDGER, panic_on_purpose};

pub(crate) struct Servers {
    /// A handler, a stream, and a relay to the handler.
    echoes: [Server; 3],
    pub(crate) checksum: Server,
    pub(crate) panicking: Server,
    /// It leaves the writing to whoever takes the channel from `lent`.
    pub(crate) lending: Server,
    pub(crate) lent: Journal<Channel>,
}

impl Servers {
    pub(crate) fn start(boss: &GroupHandle, workers: &GroupHandle) -> Self {
        let (bootstrap, lent) = (ServerBootstrap::new(boss, workers), Journal::new());
        let stream = bootstrap.clone().child_stream(async |mut stream| {
            while let Some(bytes) = stream.recv().await? {
                stream.send(bytes).await?;
            }
            Ok(())
        });
        let handler = Service::Echo.serve(&bootstrap);
        let upstream = handler.local_addr().clone();
        let relay = bootstrap.clone().child_stream(async move |mut client| {
            let mut upstream = Stream::connect(&upstream).await?;
            copy_bidirectional(&mut client, &mut upstream).await?;
            Ok(())
        });
        let [stream, relay] = [stream, relay].map(|it| it.bind("127.0.0.1:0").unwrap());
        Self {
            echoes: [handler, stream, relay],
            checksum: Service::Checksum(0).serve(&bootstrap),
            panicking: Service::Panic.serve(&bootstrap),
            lending: Service::Lend(lent.clone()).serve(&bootstrap),
            lent,
        }
    }

    pub(crate) fn echo(&self, rng: &mut Rng) -> &Server {
        rng.choice(&self.echoes).unwrap()
    }
}

/// Continues `sum` over `bytes`. It depends on their order, and not on how they are split.
pub(crate) fn checksum(sum: u64, bytes: &[u8]) -> u64 {
    let step = |sum: u64, byte: &u8| {
        sum.wrapping_mul(1_000_003)
            .wrapping_add(u64::from(*byte) + 1)
    };
    bytes.iter().fold(sum, step)
}

#[derive(Clone)]
pub(crate) enum Service {
    Echo,
    /// Answers the end of input with the checksum.
    Checksum(u64),
    Panic,
    Lend(Journal<Channel>),
}

impl Service {
    pub(crate) fn serve(self, bootstrap: &ServerBootstrap) -> Server {
        let pipeline = move || Pipeline::new().handler(self.clone());
        let bootstrap = bootstrap.clone().child_handler(move |_| Ok(pipeline()));
        bootstrap.bind("127.0.0.1:0").unwrap()
    }
}

impl Handler for Service {
    type In = BytesMut;
    type Out = Chunk;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        LEDGER.handlers_begun.add(1);
        match self {
            Self::Lend(lent) => lent.note(ctx.channel()),
            // A timer that must end with its channel.
            Self::Checksum(_) => _ = ctx.schedule(Duration::from_secs(3600), |_, _| Ok(())),
            _ => {}
        }
        Ok(())
    }

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, bytes: BytesMut) -> io::Result<()> {
        match self {
            Self::Echo | Self::Lend(_) => ctx.write(bytes)?,
            Self::Checksum(sum) => *sum = checksum(*sum, &bytes),
            Self::Panic => {
                ctx.write(bytes)?;
                panic_on_purpose();
            }
        }
        Ok(())
    }

    fn on_eof(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        if let Self::Checksum(sum) = self {
            ctx.write(sum.to_le_bytes().to_vec())?;
        }
        ctx.close();
        Ok(())
    }

    fn on_inactive(&mut self, _: CloseReason) {
        LEDGER.handlers_ended.add(1);
    }
}
