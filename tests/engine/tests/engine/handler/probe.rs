//! A handler that notes each call, and does what a test tells it to.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use loopgroup::{
    BytesMut, Channel, ChannelContext, ChannelEvent, ChannelOptions, Chunk, CloseReason, Source,
};
use loopgroup::{EventLoopGroup, GroupBuilder, Handler, Pipeline, Server, ServerBootstrap};
use support::{Journal, connect_to};

pub(super) type Context<'a> = ChannelContext<'a, Probe>;
type Order = Box<dyn FnOnce(&mut Context<'_>) -> io::Result<()> + Send>;

/// It echoes, and panics in the call that `panic_in` names.
pub(super) struct Probe {
    pub(super) heard: Journal<String>,
    channels: Journal<Channel>,
    panic_in: &'static str,
}

impl Probe {
    fn note(&self, call: &str) {
        self.heard.note(call.to_owned());
        assert!(call.split(' ').next() != Some(self.panic_in), "broken");
    }
}

impl Handler for Probe {
    type In = BytesMut;
    type Out = Chunk;

    fn on_active(&mut self, ctx: &mut Context<'_>) -> io::Result<()> {
        self.channels.note(ctx.channel());
        self.note("active");
        Ok(())
    }

    fn on_read(&mut self, ctx: &mut Context<'_>, bytes: BytesMut) -> io::Result<()> {
        self.note("read");
        ctx.write(bytes)
    }

    fn on_read_complete(&mut self, _: &mut Context<'_>) -> io::Result<()> {
        self.note("complete");
        Ok(())
    }

    fn on_writability(&mut self, _: &mut Context<'_>, is_writable: bool) -> io::Result<()> {
        self.note(if is_writable {
            "writable"
        } else {
            "unwritable"
        });
        Ok(())
    }

    fn on_eof(&mut self, ctx: &mut Context<'_>) -> io::Result<()> {
        self.note("eof");
        ctx.close();
        Ok(())
    }

    /// It survives an error of the kind `Interrupted`.
    fn on_error(&mut self, _: &mut Context<'_>, error: io::Error) -> io::Result<()> {
        self.note("error");
        match error.kind() {
            io::ErrorKind::Interrupted => Ok(()),
            _ => Err(error),
        }
    }

    fn on_event(&mut self, ctx: &mut Context<'_>, event: ChannelEvent) -> io::Result<()> {
        match event.downcast::<Order>() {
            Ok(order) => return order(ctx),
            Err(event) => self.note(&format!("event {}", event.downcast_ref::<u8>().unwrap())),
        }
        Ok(())
    }

    fn on_shutdown(&mut self, ctx: &mut Context<'_>) -> io::Result<()> {
        self.note("shutdown");
        ctx.write("bye")?;
        ctx.close();
        Ok(())
    }

    fn on_inactive(&mut self, reason: CloseReason) {
        match reason.error() {
            Some(error) => self.note(&format!("inactive {:?}", error.kind())),
            None => self.note(&format!("inactive {reason:?}")),
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.note("drop");
    }
}

/// A connection to a [`Probe`]. The client goes first, so that the group need not linger.
pub(super) struct Rig {
    pub(super) client: TcpStream,
    pub(super) channel: Channel,
    pub(super) heard: Journal<String>,
    pub(super) server: Server,
    pub(super) group: EventLoopGroup,
}

impl Rig {
    pub(super) fn new(builder: GroupBuilder) -> Self {
        Self::with(builder, ChannelOptions::new(), "")
    }

    pub(super) fn with(
        builder: GroupBuilder,
        options: ChannelOptions,
        panic_in: &'static str,
    ) -> Self {
        let group = builder.threads(1).build().unwrap();
        let (heard, channels) = (Journal::new(), Journal::new());
        let journals = (heard.clone(), channels.clone());
        let bootstrap = ServerBootstrap::new(&group, &group).child_handler(move |_| {
            let (heard, channels) = journals.clone();
            Ok(Pipeline::new().handler(Probe {
                heard,
                channels,
                panic_in,
            }))
        });
        // The client comes first: the reset after a panic in `on_active` could fail its `connect`.
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = connect_to(listener.local_addr().unwrap());
        let server = (bootstrap
            .child_options(options)
            .adopt(Source::new(listener)))
        .unwrap();
        assert_eq!(heard.await_entry(), "active");
        Self {
            client,
            channel: channels.await_entry(),
            heard,
            server,
            group,
        }
    }

    /// Has the handler run `order`.
    pub(super) fn tell(
        &self,
        order: impl FnOnce(&mut Context<'_>) -> io::Result<()> + Send + 'static,
    ) {
        assert!(self.channel.send_event::<Order>(Box::new(order)));
    }

    /// The result of `question` in the handler.
    pub(super) fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Context<'_>) -> T + Send + 'static,
    ) -> T {
        let (completer, answer) = self.group.next().promise();
        self.tell(|ctx| {
            completer.complete(question(ctx));
            Ok(())
        });
        support::value(answer)
    }

    #[track_caller]
    pub(super) fn expect(&self, calls: &[&str]) {
        assert_eq!(self.heard.await_entries(calls.len()), calls);
    }

    /// These calls come, then the handler is dropped, and nothing follows.
    #[track_caller]
    pub(super) fn expect_last(&self, calls: &[&str]) {
        support::value(self.channel.closed());
        assert_eq!(self.heard.take(), [calls, &["drop"]].concat());
    }

    pub(super) fn send(&self, bytes: &[u8]) {
        (&self.client).write_all(bytes).unwrap();
    }

    #[track_caller]
    pub(super) fn receive(&self, expected: &[u8]) {
        let mut bytes = vec![0; expected.len()];
        (&self.client).read_exact(&mut bytes).unwrap();
        assert!(bytes == expected, "other bytes came");
    }

    /// Reads to the end, and ends the client's output too.
    pub(super) fn finish(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&self.client).read_to_end(&mut bytes)?;
        let _ = self.client.shutdown(std::net::Shutdown::Write);
        Ok(bytes)
    }
}
