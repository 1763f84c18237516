//! What the handshake's timeout does not count.

use std::io::{self, Write};
use std::time::Duration;

use loopgroup::{BytesMut, ChannelContext, CloseReason, Handler, Pause, Pipeline, VirtualClock};
use loopgroup_rustls::Acceptor;
use support::{Echo, Journal, TestBackend, connect, on_every_backend};

use super::{Heard, Scribe, almost_shake_hands, serve};
use crate::certificates::{secure, server_config};
use crate::{
    SHORT_TIMEOUT, group_on, pass_time, read_through, while_loop_is_held, while_time_flies,
};

on_every_backend!(
    a_pause_does_not_count_against_the_handshake,
    a_loop_that_is_held_up_does_not_count_against_the_handshake,
    one_jump_of_a_virtual_clock_ends_a_handshake,
);

/// It pauses as soon as its channel is open, and later echoes.
#[derive(Clone, Default)]
struct Hesitant {
    pauses: Journal<Pause>,
    ends: Journal<CloseReason>,
}

impl Handler for Hesitant {
    type In = BytesMut;
    type Out = BytesMut;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        self.pauses.note(ctx.pause());
        Ok(())
    }

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, bytes: BytesMut) -> io::Result<()> {
        ctx.write(bytes)
    }

    fn on_inactive(&mut self, reason: CloseReason) {
        self.ends.note(reason);
    }
}

fn a_pause_does_not_count_against_the_handshake(backend: &TestBackend) {
    let (clock, handler) = (VirtualClock::new(), Hesitant::default());
    let (group, tls) = (group_on(backend, &clock), Acceptor::new(server_config()));
    let Hesitant { pauses, ends } = handler.clone();
    let server = serve(&group, move || {
        Ok(Pipeline::new().stage(tls.stage()?).handler(handler.clone()))
    });
    let (mut client, _silent) = (secure(connect(&server)), connect(&server));
    let pauses = pauses.await_entries(2);
    pass_time(&group, &clock, 60);
    assert!(ends.take().is_empty());

    drop(pauses);
    pass_time(&group, &clock, 4);
    client.write_all(b"late\n").unwrap();
    assert_eq!(read_through(&mut client, "\n"), "late\n");
    let end = while_time_flies(&clock, || ends.await_entry());
    assert_eq!(end.error().unwrap().kind(), io::ErrorKind::TimedOut);
}

fn a_loop_that_is_held_up_does_not_count_against_the_handshake(backend: &TestBackend) {
    let group = backend.group(1);
    let tls = Acceptor::new(server_config()).handshake_timeout(SHORT_TIMEOUT);
    let server = serve(&group, move || {
        Ok(Pipeline::new().stage(tls.stage()?).handler(Echo))
    });
    let mut client = secure(connect(&server));
    almost_shake_hands(&mut client);
    while_loop_is_held(&group, || ());
    client.write_all(b"late\n").unwrap();
    assert_eq!(read_through(&mut client, "\n"), "late\n");
}

fn one_jump_of_a_virtual_clock_ends_a_handshake(backend: &TestBackend) {
    let (clock, scribe) = (VirtualClock::new(), Scribe::default());
    let group = group_on(backend, &clock);
    let mut client = secure(connect(&scribe.serve(&group)));
    almost_shake_hands(&mut client);
    clock.advance(Duration::from_secs(10));
    scribe.assert_hears(&[Heard::Error(io::ErrorKind::TimedOut)]);
}
