//! No destructor of a connection's values can end a loop or the process.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::TcpStream;

use loopgroup::{
    Bytes, BytesMut, Channel, ChannelOptions, Chunk, EventLoopGroup, Leftover, Pipeline,
    ServerBootstrap, Stage, StageContext,
};
use support::{Echo, Journal, TestBackend, connect, on_every_backend, value};

use crate::props::{HOUR, await_a_turn};
use crate::script::{Script, bare, serve};

on_every_backend!(
    a_chunks_owner_may_panic_whether_it_is_sent_or_discarded,
    each_stage_callback_message_and_event_may_panic_as_it_is_dropped,
    a_streams_stages_may_panic_as_they_are_dropped,
    the_error_that_closed_a_channel_may_panic_as_it_is_dropped,
    a_stage_that_has_panicked_may_panic_when_asked_what_it_holds,
    a_chunks_owner_may_panic_in_a_streams_last_mail,
);

#[derive(Debug, Default)]
struct Bomb(Vec<u8>, Option<BytesMut>);

impl Drop for Bomb {
    fn drop(&mut self) {
        std::panic::resume_unwind(Box::new("on purpose"));
    }
}

impl AsRef<[u8]> for Bomb {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Bomb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a bomb")
    }
}

impl std::error::Error for Bomb {}

impl From<Bomb> for Chunk {
    fn from(bomb: Bomb) -> Self {
        Bytes::from_owner(bomb).into()
    }
}

impl Stage for Bomb {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, bytes: BytesMut) {
        self.1 = Some(bytes);
    }

    fn next(&mut self, _: &mut StageContext<'_, Chunk>) -> io::Result<Option<BytesMut>> {
        Ok(self.1.take())
    }

    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, bytes: Chunk) -> io::Result<()> {
        ctx.write(bytes)
    }

    fn take_unread(self) -> Leftover {
        Leftover::keep(self)
    }
}

/// One loop, with a connection that has done nothing wrong.
struct Rig {
    bystander: TcpStream,
    reports: Journal<()>,
    group: EventLoopGroup,
}

impl Rig {
    fn new(backend: &TestBackend) -> Self {
        let reports = Journal::new();
        let (journal, builder) = (reports.clone(), backend.builder().threads(1));
        let group = builder.on_panic(move |_| journal.note(())).build().unwrap();
        let echo = serve(&group, ChannelOptions::new(), || {
            Pipeline::new().handler(Echo)
        });
        Self {
            bystander: connect(&echo),
            reports,
            group,
        }
    }

    fn open(
        &self,
        pipeline: fn(Script<BytesMut, Bomb>) -> Pipeline<Bomb>,
    ) -> (TcpStream, Channel<Bomb>) {
        let channels = Journal::new();
        let journal = channels.clone();
        let pipeline = move || pipeline(Script::new().noting_channel(&journal));
        let server = serve(&self.group, ChannelOptions::new(), pipeline);
        (connect(&server), channels.await_entry())
    }

    #[track_caller]
    fn assert_survives(&mut self, panics: usize) {
        self.reports.await_entries(panics);
        self.bystander.write_all(b"?").unwrap();
        self.bystander.read_exact(&mut [0]).unwrap();
        await_a_turn(self.group.next());
        assert_eq!(self.reports.take(), [], "a panic was reported twice");
    }
}

fn a_chunks_owner_may_panic_whether_it_is_sent_or_discarded(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let (mut client, channel) = rig.open(|script| Pipeline::new().handler(script));
    assert!(channel.write(Bomb(vec![7; 1000], None)).is_ok());
    client.read_exact(&mut [0; 1000]).unwrap();
    rig.assert_survives(1);
    assert!(channel.write(Bomb(vec![7; 32 << 20], None)).is_ok());
    client.read_exact(&mut [0]).unwrap();
    channel.abort();
    value(channel.closed());
    rig.assert_survives(1);
}

fn each_stage_callback_message_and_event_may_panic_as_it_is_dropped(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let (mut client, channel) = rig.open(|script| {
        let (held, stages) = (Bomb::default(), Pipeline::new().stage(Bomb::default()));
        stages
            .stage(Bomb::default())
            .handler(script.on_read(move |ctx, _| {
                let _ = &held;
                for bomb in [Bomb::default(), Bomb::default()] {
                    ctx.schedule(HOUR, move |_, ctx| ctx.write(bomb));
                }
                let channel = ctx.channel();
                ctx.abort();
                for _ in 0..2 {
                    assert!(
                        channel.write(Bomb::default()).is_ok()
                            && channel.send_event(Bomb::default())
                    );
                }
                Ok(())
            }))
    });
    client.write_all(b"?").unwrap();
    value(channel.closed());
    // The handler, and two each of stages, callbacks, messages and events.
    rig.assert_survives(9);
}

fn a_streams_stages_may_panic_as_they_are_dropped(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let bootstrap =
        ServerBootstrap::new(&rig.group, &rig.group).child_stream(async |mut stream| {
            (0..2).for_each(|_| stream.add_stage(Bomb::default()));
            stream.send("whole").await
        });
    let client = connect(&bootstrap.bind("127.0.0.1:0").unwrap());
    assert_eq!(io::read_to_string(client).unwrap(), "whole");
    rig.assert_survives(2);
}

fn the_error_that_closed_a_channel_may_panic_as_it_is_dropped(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let server = serve(&rig.group, ChannelOptions::new(), || {
        bare(Script::new().on_active(|_, ()| Err(io::Error::other(Bomb::default()))))
    });
    assert_eq!(io::read_to_string(connect(&server)).unwrap(), "");
    rig.assert_survives(1);
}

/// Its first input makes it panic, and leaves it in a state in which `queued` panics too.
struct Brittle {
    is_broken: bool,
}

impl Stage for Brittle {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, _: BytesMut) {
        self.is_broken = true;
    }

    fn next(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<Option<BytesMut>> {
        ctx.set_timer(HOUR);
        self.queued();
        Ok(None)
    }

    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, bytes: Chunk) -> io::Result<()> {
        ctx.write(bytes)
    }

    fn take_unread(self) -> Leftover {
        Leftover::none()
    }

    fn queued(&self) -> usize {
        if self.is_broken {
            std::panic::resume_unwind(Box::new("on purpose"));
        }
        0
    }
}

fn a_stage_that_has_panicked_may_panic_when_asked_what_it_holds(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let (mut client, channel) = rig.open(|script| {
        let stage = Brittle { is_broken: false };
        Pipeline::new().stage(stage).handler(script)
    });
    client.write_all(b"?").unwrap();
    value(channel.closed());
    rig.assert_survives(1);
}

fn a_chunks_owner_may_panic_in_a_streams_last_mail(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let server = ServerBootstrap::new(&rig.group, &rig.group).child_stream(async |mut stream| {
        stream.send("ready").await?;
        stream.recv().await?;
        // The second is so small that it is copied behind the first, and dropped at once.
        stream.channel().write(BytesMut::from("one"))?;
        Ok(stream.channel().write(Bomb(vec![7], None))?)
    });
    let mut client = connect(&server.bind("127.0.0.1:0").unwrap());
    client.read_exact(&mut [0; 5]).unwrap();
    client.write_all(b"?").unwrap();
    rig.assert_survives(1);
}
