//! `loopgroup-rustls`.

mod bulk;
mod closing;
mod early_data;
mod flow;
mod handshakes;
mod patience;
mod starttls;

use std::io::{self, ErrorKind};

use loopgroup::codec::Lines;
use loopgroup::{
    Bytes, ChannelContext, ChannelEvent, CloseReason, EventLoopGroup, Handler, Pause, Pipeline,
    Server, ServerBootstrap,
};
use loopgroup_rustls::{Acceptor, Handshake};
use support::{Journal, uninterrupted};

use crate::certificates::{Client, server_config};

/// What a [`Scribe`] has heard.
#[derive(Debug, PartialEq)]
enum Heard {
    Handshake,
    Line(String),
    Eof,
    Error(ErrorKind),
    End { is_clean: bool },
}

fn line(text: &str) -> Heard {
    Heard::Line(text.to_owned())
}

/// Echoes lines, and notes all that it hears. `pause`, `close` and `fail` make it do so, and `burst`
/// makes it write a hundred lines.
#[derive(Clone, Default)]
struct Scribe {
    heard: Journal<Heard>,
    pauses: Journal<Pause>,
}

impl Scribe {
    fn serve(&self, group: &EventLoopGroup) -> Server {
        let (tls, scribe) = (Acceptor::new(server_config()), self.clone());
        serve(group, move || {
            let stages = Pipeline::new().stage(tls.stage()?).stage(Lines::new(1024));
            Ok(stages.handler(scribe.clone()))
        })
    }

    #[track_caller]
    fn assert_hears(&self, expected: &[Heard]) {
        assert_eq!(self.heard.await_entries(expected.len()), expected);
    }
}

impl Handler for Scribe {
    type In = Bytes;
    type Out = Bytes;

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, text: Bytes) -> io::Result<()> {
        self.heard.note(line(&String::from_utf8_lossy(&text)));
        ctx.write(text.clone())?;
        match &text[..] {
            b"pause" => self.pauses.note(ctx.pause()),
            b"close" => ctx.close(),
            b"fail" => return Err(io::Error::other("on purpose")),
            b"burst" => (0..100).try_for_each(|_| ctx.write("."))?,
            _ => {}
        }
        Ok(())
    }

    fn on_event(&mut self, _: &mut ChannelContext<Self>, event: ChannelEvent) -> io::Result<()> {
        assert!(event.is::<Handshake>());
        self.heard.note(Heard::Handshake);
        Ok(())
    }

    fn on_eof(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        self.heard.note(Heard::Eof);
        ctx.close();
        Ok(())
    }

    fn on_error(&mut self, _: &mut ChannelContext<Self>, error: io::Error) -> io::Result<()> {
        self.heard.note(Heard::Error(error.kind()));
        Err(error)
    }

    fn on_inactive(&mut self, reason: CloseReason) {
        let is_clean = reason.is_clean();
        self.heard.note(Heard::End { is_clean });
    }
}

fn serve<Out>(
    group: &EventLoopGroup,
    pipeline: impl Fn() -> io::Result<Pipeline<Out>> + Send + Sync + 'static,
) -> Server {
    let bootstrap = ServerBootstrap::new(group, group).child_handler(move |_| pipeline());
    bootstrap.bind("127.0.0.1:0").unwrap()
}

/// Shakes hands, but keeps the client's last message back for [`take_records`].
fn almost_shake_hands(client: &mut Client) {
    client.conn.write_tls(&mut client.sock).unwrap();
    while client.conn.is_handshaking() {
        assert_ne!(
            uninterrupted(|| client.conn.read_tls(&mut client.sock)).unwrap(),
            0
        );
        client.conn.process_new_packets().unwrap();
    }
}

/// Makes a record of each text, and returns all that the client has to send.
fn take_records(client: &mut Client, texts: &[&str]) -> Vec<u8> {
    for text in texts {
        io::Write::write_all(&mut client.conn.writer(), text.as_bytes()).unwrap();
    }
    let mut records = Vec::new();
    while client.conn.write_tls(&mut records).unwrap() > 0 {}
    records
}
