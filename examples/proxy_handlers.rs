//! The `proxy` example through two handlers, which see every byte: `proxy_handlers ADDR UPSTREAM`.
//!
//! Back-pressure, half-close and resets pass through, both ways. A client is reset if the upstream
//! cannot be reached.

use std::io::{self, Write};
use std::process::ExitCode;

use loopgroup::{
    Address, Bootstrap, BytesMut, Channel, ChannelContext, ChannelEvent, Chunk, EventLoopGroup,
    Handler, Pause, Pipeline, ServerBootstrap, WriteError,
};

/// A client whose upstream is not connected yet. It reads nothing meanwhile.
struct Waiting {
    upstream: Address,
    pause: Option<Pause>,
}

impl Handler for Waiting {
    type In = BytesMut;
    type Out = Chunk;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        self.pause = Some(ctx.pause());
        let (client, peer) = (ctx.channel(), ctx.channel());
        Bootstrap::on(&ctx.event_loop())
            .connect(&self.upstream, || Ok(relay_to(peer)))
            .on_complete(move |connected| match connected {
                Ok(upstream) => _ = client.send_event(upstream),
                Err(error) => {
                    let _ = writeln!(io::stderr(), "{error}");
                    client.abort();
                }
            });
        Ok(())
    }

    fn on_event(&mut self, ctx: &mut ChannelContext<Self>, event: ChannelEvent) -> io::Result<()> {
        if let Ok(upstream) = event.downcast() {
            ctx.upgrade(relay_to(upstream));
        }
        Ok(())
    }

    fn on_read(&mut self, _: &mut ChannelContext<Self>, _: BytesMut) -> io::Result<()> {
        unreachable!("a paused channel delivers nothing")
    }
}

/// One side of a pair. It gives the other all that it reads.
struct Relay {
    peer: Channel,
}

fn relay_to(peer: Channel) -> Pipeline {
    Pipeline::new().handler(Relay { peer })
}

impl Handler for Relay {
    type In = BytesMut;
    type Out = Chunk;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        let own = ctx.channel();
        self.peer.closed().on_complete(move |reason| match reason {
            Ok(reason) if reason.is_clean() => own.close(),
            // A broken stream must not look like a finished one.
            _ => own.flush().on_complete(move |_| own.abort()),
        });
        Ok(())
    }

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, bytes: BytesMut) -> io::Result<()> {
        match self.peer.write(bytes) {
            Ok(()) => ctx.pause_while_unwritable(&self.peer),
            // The peer may have more to say, and its end will close this side.
            Err(WriteError::Closed(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn on_eof(&mut self, _: &mut ChannelContext<Self>) -> io::Result<()> {
        self.peer.shutdown_output();
        Ok(())
    }
}

fn main() -> ExitCode {
    launch::main(|| {
        let upstream = launch::upstream("proxy_handlers ADDR UPSTREAM")?;
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let server = ServerBootstrap::new(&boss, &workers)
            .child_handler(move |_| {
                let (upstream, pause) = (upstream.clone(), None);
                Ok(Pipeline::new().handler(Waiting { upstream, pause }))
            })
            .bind(launch::address())?;
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
