use std::io::{self, Read};
use std::net::TcpStream;

use loopgroup::codec::Lines;
use loopgroup::{
    Bytes, BytesMut, Channel, ChannelContext, ChannelOptions, Chunk, EventLoopGroup, Handler,
    Leftover, Pipeline, ServerBootstrap, Stage, StageContext,
};
use support::{Journal, TestBackend, connect};

pub(super) const MIB: usize = 1 << 20;

/// How a file's bytes reach the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Path {
    Direct,
    /// Through [`Invert`].
    Staged,
}

pub(super) const PATHS: [Path; 2] = [Path::Direct, Path::Staged];

/// Stands for TLS: it changes every byte that is written, and stays through an upgrade.
pub(super) struct Invert(pub(super) Option<BytesMut>);

pub(super) fn inverted(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| !byte).collect()
}

impl Stage for Invert {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, bytes: BytesMut) {
        self.0 = Some(bytes);
    }

    fn next(&mut self, _: &mut StageContext<Chunk>) -> io::Result<Option<BytesMut>> {
        Ok(self.0.take())
    }

    fn write(&mut self, ctx: &mut StageContext<Chunk>, chunk: Chunk) -> io::Result<()> {
        ctx.write(inverted(&chunk))
    }

    fn take_unread(self) -> Leftover {
        Leftover::keep(self)
    }
}

/// An event that makes the handler do something.
pub(super) type Order = Box<dyn FnOnce(&mut ChannelContext<Obedient>) -> io::Result<()> + Send>;

/// Gives the test its channel, writes lines, and carries out [`Order`]s.
pub(super) struct Obedient(pub(super) Journal<Channel>);

impl Handler for Obedient {
    type In = Bytes;
    type Out = Chunk;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        self.0.note(ctx.channel());
        Ok(())
    }

    fn on_read(&mut self, _: &mut ChannelContext<Self>, _: Bytes) -> io::Result<()> {
        Ok(())
    }

    fn on_event(
        &mut self,
        ctx: &mut ChannelContext<Self>,
        event: loopgroup::ChannelEvent,
    ) -> io::Result<()> {
        event.downcast::<Order>().ok().unwrap()(ctx)
    }
}

/// One connection, with socket buffers that the tests' files overflow.
pub(super) struct Rig {
    pub(super) client: TcpStream,
    pub(super) channel: Channel,
    pub(super) group: EventLoopGroup,
    path: Path,
}

impl Rig {
    pub(super) fn new(backend: &TestBackend, path: Path) -> Self {
        Self::with(backend.group(2), path, ChannelOptions::new())
    }

    pub(super) fn with(group: EventLoopGroup, path: Path, options: ChannelOptions) -> Self {
        let channels = Journal::new();
        let journal = channels.clone();
        let server = ServerBootstrap::new(&group, &group)
            .child_options(options.send_buffer_size(128 << 10))
            .child_handler(move |_| {
                let stages = Pipeline::new().stage((path == Path::Staged).then_some(Invert(None)));
                Ok(stages
                    .stage(Lines::new(80))
                    .movable(Obedient(journal.clone())))
            })
            .bind("127.0.0.1:0")
            .unwrap();
        let client = connect(&server);
        // Left to itself, the system may grow this until it holds a whole file.
        let socket = socket2::SockRef::from(&client);
        socket.set_recv_buffer_size(256 << 10).unwrap();
        let channel = channels.await_entry();
        Self {
            client,
            channel,
            group,
            path,
        }
    }

    pub(super) fn order(
        &self,
        order: impl FnOnce(&mut ChannelContext<Obedient>) -> io::Result<()> + Send + 'static,
    ) {
        assert!(self.channel.send_event::<Order>(Box::new(order)));
    }

    #[track_caller]
    pub(super) fn expect(&mut self, expected: &[u8]) {
        let mut bytes = vec![0; expected.len()];
        self.client.read_exact(&mut bytes).unwrap();
        if self.path == Path::Staged {
            bytes = inverted(&bytes);
        }
        assert!(bytes == expected, "wrong bytes on {:?}", self.path);
    }

    /// The count of bytes up to the end, or why there was no orderly one.
    pub(super) fn read_to_end(&mut self) -> Result<usize, io::ErrorKind> {
        self.client
            .read_to_end(&mut Vec::new())
            .map_err(|it| it.kind())
    }
}
