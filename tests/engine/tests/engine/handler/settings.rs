//! What a server decides while a channel is live.

use std::io::{self, ErrorKind};

use loopgroup::codec::{Idle, Lines};
use loopgroup::{Bytes, Chunk, EmbeddedChannel, Pipeline};
use support::{Journal, value};

use crate::props::MS;
use crate::script::{Script, bare, kind_of};

#[test]
fn a_close_with_an_error_sends_what_is_queued_and_gives_that_reason() {
    let denied = || io::Error::from(ErrorKind::PermissionDenied);
    for is_from_a_handle in [false, true] {
        let ends = Journal::new();
        let script = Script::new()
            .noting_ends(&ends)
            .on_error(|_, _| unreachable!());
        let mut embedded = EmbeddedChannel::new(bare(script.on_read(move |ctx, _| {
            ctx.write("no")?;
            match is_from_a_handle {
                true => ctx.channel().close_with(denied()),
                false => ctx.close_with(denied()),
            }
            Ok(())
        })));
        embedded.feed("let me in");
        assert!(embedded.take_output() == "no" && embedded.output_has_ended());
        assert_eq!(kind_of(&ends.await_entry()), Some(denied().kind()));
        assert_eq!(
            kind_of(&value(embedded.channel().closed())),
            Some(denied().kind())
        );
    }
}

/// Each line is a new timeout in milliseconds.
fn negotiating(idle: Option<Idle>) -> EmbeddedChannel {
    let script = Script::<Bytes, Chunk>::new().on_event(|ctx, _| ctx.write("idle"));
    let script = script.on_read(|ctx, line| {
        let millis: u32 = str::from_utf8(&line).unwrap().parse().unwrap();
        ctx.set_idle(Idle::new().on_read(millis * MS))
    });
    EmbeddedChannel::new(
        Pipeline::new()
            .stage(idle)
            .stage(Lines::new(9))
            .handler(script),
    )
}

#[test]
fn an_idle_timeout_can_be_set_shortened_lengthened_and_turned_off() {
    let mut channel = negotiating(Some(Idle::new()));
    for millis in [100, 10, 1000] {
        channel.feed(format!("{millis}\n"));
        channel.advance((millis - 1) * MS);
        assert_eq!(channel.take_output(), "");
        channel.advance(MS);
        assert_eq!(channel.take_output(), "idle\n");
    }
    channel.feed("0\n");
    channel.advance(100_000 * MS);
    assert_eq!(channel.take_output(), "");
}

#[test]
fn a_stage_that_is_none_passes_messages_and_takes_no_setting() {
    let mut channel = negotiating(None);
    channel.write("out").unwrap();
    assert_eq!(channel.take_output(), "out\n");
    channel.feed("100\n");
    assert_eq!(
        kind_of(&channel.close_reason().unwrap()),
        Some(ErrorKind::NotFound)
    );
}
