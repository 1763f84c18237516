//! What was accepted happens, in order, or is reported.

use std::io::{self, Read, Write};

use loopgroup::codec::Lines;
use loopgroup::{
    Bytes, BytesMut, ChannelContext, ChannelOptions, Chunk, EmbeddedChannel, Handler, Leftover,
    Pipeline, Stage, StageContext,
};
use support::{Echo, Journal, TestBackend, connect, on_every_backend, outcome, value};

use crate::props::{assert_mentions, occupy};
use crate::script::{Script, bare, serve};

on_every_backend!(
    an_event_is_delivered_before_a_close_or_a_shutdown_that_follows_it,
    a_pipeline_that_takes_over_during_a_shutdown_hears_of_it,
);

fn an_event_is_delivered_before_a_close_or_a_shutdown_that_follows_it(backend: &TestBackend) {
    for is_shutdown in [false, true] {
        let (group, channels) = (backend.group(1), Journal::new());
        let journal = channels.clone();
        let server = serve(&group, ChannelOptions::new(), move || {
            bare(
                Script::new()
                    .noting_channel(&journal)
                    .on_event(|ctx, _| ctx.write("bye")),
            )
        });
        let (client, channel) = (connect(&server), channels.await_entry());
        let occupation = occupy(group.next());
        channel.write("hello, ").unwrap();
        assert!(channel.send_event(()));
        if is_shutdown {
            group.shutdown_gracefully();
        } else {
            channel.close();
            assert!(
                !channel.send_event(()),
                "an event that nobody will hear was accepted"
            );
        }
        drop(occupation);
        assert_eq!(io::read_to_string(client).unwrap(), "hello, bye");
    }
}

#[test]
fn a_flush_fails_if_an_earlier_message_was_dropped_and_not_if_a_later_one_was() {
    let carries_on = Script::<Bytes, Chunk>::new().on_error(|_, _| Ok(()));
    let mut embedded =
        EmbeddedChannel::new(Pipeline::new().stage(Lines::new(80)).handler(carries_on));
    let channel = embedded.channel();
    let flushes = ["one", "two\nlines", "three"].map(|message| {
        channel.write(message).unwrap();
        channel.flush()
    });
    assert_eq!(embedded.take_output(), "one\nthree\n");
    let [first, second, third] = flushes.map(outcome);
    assert!(first.is_ok() && third.is_err());
    assert_mentions(second.unwrap_err(), &["an earlier message was dropped"]);
}

#[test]
fn a_flush_does_not_wait_for_a_later_message() {
    let mut embedded = EmbeddedChannel::new(bare(Script::new()));
    embedded.set_output_capacity(5);
    let channel = embedded.channel();
    channel.write("first").unwrap();
    let flush = channel.flush();
    channel.write("second").unwrap();
    embedded.run();
    value(flush);
}

/// Gathers what is written. It either passes that down at a flush without ever saying that it
/// holds any, or says so and keeps it.
struct Gathers {
    held: Vec<Chunk>,
    keeps: bool,
}

fn gathering(keeps: bool, script: Script) -> EmbeddedChannel {
    let held = Vec::new();
    EmbeddedChannel::new(
        Pipeline::new()
            .stage(Gathers { held, keeps })
            .handler(script),
    )
}

impl Stage for Gathers {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, _: BytesMut) {}

    fn next(&mut self, _: &mut StageContext<'_, Chunk>) -> io::Result<Option<BytesMut>> {
        Ok(None)
    }

    fn write(&mut self, _: &mut StageContext<'_, Chunk>, bytes: Chunk) -> io::Result<()> {
        self.held.push(bytes);
        Ok(())
    }

    fn on_flush(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        match self.keeps {
            true => Ok(()),
            false => self.held.drain(..).try_for_each(|it| ctx.write(it)),
        }
    }

    fn queued(&self) -> usize {
        usize::from(self.keeps) * self.held.len()
    }

    fn take_unread(self) -> Leftover {
        Leftover::none()
    }
}

#[test]
fn a_flush_covers_what_a_stage_has_gathered_without_saying_so() {
    let mut embedded = gathering(false, Script::new());
    embedded.set_output_capacity(0);
    let channel = embedded.channel();
    channel.write("first").unwrap();
    let flush = channel.flush();
    channel.write("second").unwrap();
    embedded.run();
    assert!(!flush.is_done());
    embedded.set_output_capacity(5);
    value(flush);
}

#[test]
fn a_flush_fails_if_an_upgrade_dropped_what_a_stage_held() {
    let script = Script::new().on_event(|ctx, _| {
        ctx.upgrade(bare(Script::new()));
        Ok(())
    });
    let mut embedded = gathering(true, script);
    let channel = embedded.channel();
    channel.write("held").unwrap();
    let flush = channel.flush();
    channel.send_event(());
    embedded.run();
    assert_mentions(outcome(flush).unwrap_err(), &["taken away"]);
}

/// Says why it is about to fail.
struct Complains(bool);

impl Stage for Complains {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, _: BytesMut) {
        self.0 = true;
    }

    fn next(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<Option<BytesMut>> {
        if !std::mem::take(&mut self.0) {
            return Ok(None);
        }
        ctx.emit("a complaint");
        Err(io::Error::other("bad input"))
    }

    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, bytes: Chunk) -> io::Result<()> {
        ctx.write(bytes)
    }

    fn take_unread(self) -> Leftover {
        Leftover::none()
    }
}

#[test]
fn a_stages_event_is_delivered_before_the_error_that_follows_it() {
    let script: Script = Script::new().on_event(|ctx, _| ctx.write("heard"));
    let mut channel = EmbeddedChannel::new(Pipeline::new().stage(Complains(false)).handler(script));
    channel.feed("?");
    assert_eq!(channel.take_output(), "heard");
    assert_eq!(channel.close_reason().unwrap().to_string(), "bad input");
}

/// Outlasts a shutdown, which it tells of, and hands over at the first message.
struct Handshake;

impl Handler for Handshake {
    type In = BytesMut;
    type Out = Chunk;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        ctx.write("a")
    }

    fn on_shutdown(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        ctx.write("s")
    }

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, _: BytesMut) -> io::Result<()> {
        ctx.upgrade(Pipeline::new().handler(Echo));
        Ok(())
    }
}

fn a_pipeline_that_takes_over_during_a_shutdown_hears_of_it(backend: &TestBackend) {
    let group = backend.group(1);
    let server = serve(&group, ChannelOptions::new(), || {
        Pipeline::new().handler(Handshake)
    });
    let mut client = connect(&server);
    client.read_exact(&mut [0]).unwrap();
    let shutdown = group.shutdown_gracefully();
    client.read_exact(&mut [0]).unwrap();
    client.write_all(b"upgrade").unwrap();
    assert_eq!(io::read_to_string(client).unwrap(), "");
    assert!(value(shutdown).is_clean());
}
