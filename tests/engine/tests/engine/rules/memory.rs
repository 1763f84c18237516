//! A peer cannot make us hold memory.

use std::io::{self, ErrorKind, Read};

use loopgroup::codec::{Lines, Utf8};
use loopgroup::{
    Bytes, BytesMut, ChannelGroup, ChannelOptions, Chunk, EmbeddedChannel, Pipeline, WriteError,
    spawn_local, yield_now,
};
use support::{Journal, TestBackend, connect, eventually, on_every_backend, value};

use crate::props::MS;
use crate::script::{Context, Script, bare, kind_of, serve};
use crate::transports::kit::{pair, read_to_end, run};

on_every_backend!(
    the_groups_limit_sheds_the_longest_queues_and_spares_the_rest,
    a_streams_replies_through_its_handle_count_for_the_automatic_pause,
);

const REQUESTS: usize = 2000;
const REPLY: usize = 1000;

fn reply() -> String {
    "-".repeat(REPLY - 1)
}

/// A peer sends `request` many times, and reads only when the channel has come to rest.
#[track_caller]
fn assert_is_held_back(script: Script<String, String>, request: &[u8]) {
    let stages = Pipeline::new().stage(Lines::new(REPLY)).stage(Utf8::new());
    let mut channel = EmbeddedChannel::new(stages.handler(script));
    channel.set_output_capacity(0);
    for _ in 0..REQUESTS {
        channel.feed(request);
        channel.advance(MS);
    }
    let queued = channel.channel().queued();
    assert!(queued < 70 << 10, "{queued} bytes are queued");
    channel.set_output_capacity(usize::MAX);
    channel.advance(MS);
    assert_eq!(channel.take_output().len(), REQUESTS * REPLY);
}

#[test]
fn replies_count_for_the_automatic_pause_whichever_call_writes_them() {
    let write = |ctx: &mut Context<'_, String, String>| ctx.write(reply());
    assert_is_held_back(Script::new().on_error(move |ctx, _| write(ctx)), b"\xff\n");
    let through_the_handle = Script::new().on_read(|ctx, _| Ok(ctx.channel().write(reply())?));
    assert_is_held_back(through_the_handle, b"?\n");
    let by_an_event = Script::new()
        .on_event(move |ctx, _| write(ctx))
        .on_read(|ctx, _| {
            ctx.channel().send_event(());
            Ok(())
        });
    assert_is_held_back(by_an_event, b"?\n");
    let scheduled = Script::new().on_read(move |ctx, _| {
        ctx.schedule(MS, move |_, ctx| write(ctx));
        Ok(())
    });
    assert_is_held_back(scheduled, b"?\n");
    let deferred = Script::new().on_read(move |ctx, _| {
        ctx.defer(async {}, move |_, ctx, ()| write(ctx));
        Ok(())
    });
    assert_is_held_back(deferred, b"?\n");
}

#[test]
fn a_broadcast_counts_against_its_sender_and_not_against_a_listener() {
    let room = ChannelGroup::<Chunk>::new();
    let member = || {
        let room = room.clone();
        let script = Script::new().on_read(move |ctx, bytes: BytesMut| match &bytes[..] {
            b"ping" => ctx.write("pong"),
            _ => {
                room.broadcast(Bytes::from(reply()));
                Ok(())
            }
        });
        let mut channel = EmbeddedChannel::new(bare(script));
        channel.set_output_capacity(0);
        channel
    };
    let (mut sender, mut listener) = (member(), member());
    room.add(sender.channel());
    room.add(listener.channel());
    (0..REQUESTS).for_each(|_| sender.feed("news"));
    assert!(sender.unread() > 0 && sender.channel().queued() < 70 << 10);

    listener.channel().write(vec![0; 1 << 20]).unwrap();
    listener.run();
    let before = listener.channel().queued();
    (0..100).for_each(|_| listener.feed("ping"));
    assert_eq!(listener.channel().queued(), before + 100 * "pong".len());
}

struct Boxed(Vec<u8>);

impl From<Boxed> for Chunk {
    fn from(message: Boxed) -> Self {
        message.0.into()
    }
}

#[test]
fn the_cap_holds_for_messages_whose_size_the_handler_does_not_tell() {
    const CAP: usize = 1 << 20;
    let pipeline = Pipeline::new().handler(Script::<BytesMut, Boxed>::new());
    let options = ChannelOptions::new().max_queued(CAP);
    let mut embedded = EmbeddedChannel::with_options(pipeline, options).unwrap();
    let channel = embedded.channel();
    // The loop does not run meanwhile, so no message is encoded.
    let fill = || {
        (0..)
            .take_while(|_| {
                !matches!(
                    channel.write(Boxed(vec![0; 4096])),
                    Err(WriteError::Full(_))
                )
            })
            .count()
    };
    assert!(fill() * 4096 < 8 * CAP);
    embedded.take_output();
    assert!((CAP * 9 / 10..CAP * 11 / 10).contains(&(fill() * 4096)));
}

fn the_groups_limit_sheds_the_longest_queues_and_spares_the_rest(backend: &TestBackend) {
    let group = backend
        .builder()
        .threads(2)
        .max_queued(14 << 20)
        .build()
        .unwrap();
    let channels = Journal::new();
    let (journal, options) = (
        channels.clone(),
        ChannelOptions::new().send_buffer_size(4096),
    );
    let server = serve(&group, options, move || {
        bare(Script::new().noting_channel(&journal))
    });
    let [small, large, medium] = [2, 10, 6].map(|mib| {
        let (client, channel) = (connect(&server), channels.await_entry());
        channel.write(vec![7; mib << 20]).unwrap();
        (client, channel)
    });
    assert_eq!(
        kind_of(&value(large.1.closed())),
        Some(ErrorKind::QuotaExceeded)
    );
    // A buffer this small makes a transfer too slow for a test, so the survivors only begin one.
    for (mut client, channel) in [small, medium] {
        client.read_exact(&mut [0; 100]).unwrap();
        assert!(!channel.is_closed());
        channel.abort();
    }
    eventually("the gauge to fall", || group.metrics().bytes_queued() == 0);
}

#[test]
fn a_channel_with_too_many_deferred_futures_reads_nothing_until_one_ends() {
    let reads = Journal::new();
    let journal = reads.clone();
    let script = Script::<Bytes, Chunk>::new().on_read(move |ctx, _| {
        journal.note(());
        ctx.defer(loopgroup::sleep(MS), |_, _, ()| Ok(()));
        Ok(())
    });
    let mut channel = EmbeddedChannel::new(Pipeline::new().stage(Lines::new(9)).handler(script));
    channel.feed("?\n".repeat(1500));
    assert_eq!(reads.take().len(), 1024);
    channel.advance(MS);
    assert_eq!(reads.take().len(), 1500 - 1024);
}

#[test]
fn what_a_successor_writes_as_it_begins_counts_for_the_automatic_pause() {
    fn upgrading() -> Script<String, String> {
        Script::new().on_read(|ctx, _| {
            let stages = Pipeline::new().stage(Lines::new(REPLY)).stage(Utf8::new());
            let greeting = upgrading().on_active(|ctx, ()| ctx.write(reply()));
            ctx.upgrade(stages.handler(greeting));
            Ok(())
        })
    }
    assert_is_held_back(upgrading(), b"?\n");
}

fn a_streams_replies_through_its_handle_count_for_the_automatic_pause(backend: &TestBackend) {
    run(backend, async |group| {
        let options = ChannelOptions::new().send_buffer_size(64 << 10);
        let (mut client, served) = pair(group, "memory:chat", options).await?;
        let mut lines = served.framed(Pipeline::new().stage(Lines::new(REPLY)));
        let channel = lines.channel();
        let answering = spawn_local(async move {
            while lines.recv().await?.is_some() {
                lines.channel().write(reply())?;
            }
            io::Result::Ok(())
        });
        yield_now().await;
        client.send("?\n".repeat(REQUESTS)).await?;
        client.shutdown_output().await?;
        for _ in 0..100 {
            yield_now().await;
            assert!(channel.queued() < 70 << 10, "{} bytes", channel.queued());
        }
        assert_eq!(read_to_end(&mut client).await?.len(), REQUESTS * REPLY);
        answering.await?
    });
}
