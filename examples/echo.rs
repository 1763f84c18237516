//! Sends back whatever it receives: `echo [ADDR]`.

use std::io;
use std::process::ExitCode;

use loopgroup::{BytesMut, ChannelContext, EventLoopGroup, Handler, Pipeline, ServerBootstrap};

struct Echo;

impl Handler for Echo {
    type In = BytesMut;
    type Out = BytesMut;

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, bytes: BytesMut) -> io::Result<()> {
        ctx.write(bytes)
    }
}

fn main() -> ExitCode {
    launch::main(|| {
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let server = ServerBootstrap::new(&boss, &workers)
            .child_handler(|_| Ok(Pipeline::new().handler(Echo)))
            .bind(launch::address())?;
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
