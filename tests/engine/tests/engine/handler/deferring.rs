//! A handler's futures and local callbacks.

use std::cell::Cell;
use std::future::pending;
use std::io::{Read, Write};
use std::rc::Rc;

use loopgroup::codec::{Lines, Utf8};
use loopgroup::{ChannelOptions, CloseReason, EmbeddedChannel, Pipeline, sleep};
use support::{Echo, Journal, TestBackend, connect, on_every_backend, outcome, value};

use crate::props::{MS, assert_mentions, on_drop};
use crate::script::{Script, bare, serve};

on_every_backend!(a_channel_moves_only_once_its_deferred_future_has_ended);

/// Answers each number after that many milliseconds.
fn replies_to(input: &str, pauses: bool) -> loopgroup::BytesMut {
    let script = Script::<String, String>::new().on_read(move |ctx, line| {
        let (pause, delay) = (
            pauses.then(|| ctx.pause()),
            line.parse::<u32>().unwrap() * MS,
        );
        let work = async move {
            sleep(delay).await;
            Rc::new(line)
        };
        ctx.defer(work, move |_, ctx, line| {
            drop(pause);
            ctx.write(line.as_str())
        });
        Ok(())
    });
    let stages = Pipeline::new().stage(Lines::new(80)).stage(Utf8::new());
    let mut channel = EmbeddedChannel::new(stages.handler(script));
    channel.feed(input);
    channel.advance(100 * MS);
    channel.take_output()
}

#[test]
fn results_come_as_their_futures_end_or_in_order_if_the_handler_pauses() {
    assert_eq!(replies_to("30\n10\n20\n", false), "10\n20\n30\n");
    assert_eq!(replies_to("30\n10\n20\n", true), "30\n10\n20\n");
}

#[test]
fn a_deferred_future_is_dropped_with_its_channel_and_at_an_upgrade() {
    for is_upgrade in [false, true] {
        let drops = Journal::new();
        let journal = drops.clone();
        let mut channel = EmbeddedChannel::new(bare(Script::new().on_read(move |ctx, bytes| {
            if bytes == "begin" {
                let guard = on_drop(journal.noting(()));
                let never = async move { (pending::<()>().await, drop(guard)) };
                ctx.defer(never, |_, _, _| unreachable!());
            } else if is_upgrade {
                ctx.upgrade(Pipeline::new().handler(Echo));
            } else {
                ctx.close();
            }
            Ok(())
        })));
        channel.feed("begin");
        assert_eq!(drops.take(), []);
        channel.feed("end");
        assert_eq!(drops.take(), [()]);
    }
}

#[test]
fn a_panic_in_a_deferred_future_resets_its_channel() {
    let mut channel = EmbeddedChannel::new(bare(Script::new().on_read(|ctx, _| {
        let broken = async { std::panic::resume_unwind(Box::new("on purpose")) };
        ctx.defer(broken, |_, _, ()| Ok(()));
        Ok(())
    })));
    channel.feed("?");
    assert!(matches!(
        channel.close_reason(),
        Some(CloseReason::Panicked)
    ));
}

#[test]
fn a_local_callback_runs_in_turn_with_the_others_and_can_be_cancelled() {
    let mut channel = EmbeddedChannel::new(bare(Script::new().on_active(|ctx, ()| {
        let word = Rc::new(Cell::new("two"));
        ctx.schedule(MS, |_, ctx| ctx.write("one"));
        ctx.schedule_local(MS, move |_, ctx| ctx.write(word.get()));
        let cancelled = ctx.schedule_local(MS, |_, ctx| ctx.write("never"));
        assert!(ctx.cancel(cancelled) && !ctx.cancel(cancelled));
        Ok(())
    })));
    channel.advance(MS);
    assert_eq!(channel.take_output(), "onetwo");
}

fn a_channel_moves_only_once_its_deferred_future_has_ended(backend: &TestBackend) {
    let (group, channels, completers) = (backend.group(2), Journal::new(), Journal::new());
    let journals = (channels.clone(), completers.clone());
    let server = serve(&group, ChannelOptions::new(), move || {
        let completers = journals.1.clone();
        bare(
            Script::new()
                .noting_channel(&journals.0)
                .on_read(move |ctx, _| {
                    let (completer, promise) = ctx.event_loop().promise();
                    completers.note(completer);
                    ctx.defer(promise, |_, ctx, word: Result<&'static str, _>| {
                        ctx.write(word?)
                    });
                    Ok(())
                }),
        )
    });
    let (mut client, channel) = (connect(&server), channels.await_entry());
    let other = &group.loops()[1 - channel.event_loop().index()];
    client.write_all(b"?").unwrap();
    let completer = completers.await_entry();
    assert_mentions(
        outcome(channel.migrate(other)).unwrap_err(),
        &["deferred future"],
    );
    completer.complete("!");
    client.read_exact(&mut [0]).unwrap();
    value(channel.migrate(other));
}
