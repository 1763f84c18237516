//! The echo server as one would deploy it: `echo_dressed [ADDR]`. It caps its connections, closes
//! silent ones, and keeps a handle to each.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use loopgroup::codec::{Idle, IdleEvent};
use loopgroup::{
    BytesMut, ChannelContext, ChannelEvent, ChannelGroup, EventLoopGroup, Handler, Pipeline,
    ServerBootstrap,
};

struct Echo {
    everyone: ChannelGroup<BytesMut>,
}

impl Handler for Echo {
    type In = BytesMut;
    type Out = BytesMut;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        self.everyone.add(ctx.channel());
        Ok(())
    }

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, bytes: BytesMut) -> io::Result<()> {
        ctx.write(bytes)
    }

    fn on_event(&mut self, ctx: &mut ChannelContext<Self>, event: ChannelEvent) -> io::Result<()> {
        if event.is::<IdleEvent>() {
            ctx.close();
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    launch::main(|| {
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let everyone = ChannelGroup::new();
        let server = ServerBootstrap::new(&boss, &workers)
            .max_connections(100_000)
            .child_handler(move |_| {
                let idle = Idle::new().on_read(Duration::from_secs(300));
                let everyone = everyone.clone();
                Ok(Pipeline::new().stage(idle).handler(Echo { everyone }))
            })
            .bind(launch::address())?;
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
