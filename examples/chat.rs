//! Passes each line to everybody else who is connected: `chat [ADDR [IDLE_SECONDS]]`.
//!
//! A member who says nothing for `IDLE_SECONDS` (300) is told so and closed. One who stops reading
//! is reset by the group, and holds nobody up.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use loopgroup::codec::{FrameError, Idle, IdleEvent, Lines, Utf8};
use loopgroup::{
    ChannelContext, ChannelEvent, ChannelGroup, EventLoopGroup, Handler, Pipeline, ServerBootstrap,
};

const MAX_LINE: usize = 8192;

struct Member {
    room: ChannelGroup<String>,
    name: String,
}

impl Handler for Member {
    type In = String;
    type Out = String;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        ctx.write(format!("* welcome, {}", self.name))?;
        self.room.add(ctx.channel());
        Ok(())
    }

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, line: String) -> io::Result<()> {
        // Control characters would let one member steer the terminals of the others.
        let text = line.replace(|it: char| it.is_control() && it != '\t', "\u{fffd}");
        let (said, speaker) = (format!("[{}] {text}", self.name), ctx.channel().id());
        self.room.broadcast_if(said, |it| it.id() != speaker);
        Ok(())
    }

    fn on_error(&mut self, ctx: &mut ChannelContext<Self>, error: io::Error) -> io::Result<()> {
        let Some(problem) = FrameError::of(&error) else {
            return Err(error);
        };
        ctx.write(format!("* not sent: {problem}"))
    }

    fn on_event(&mut self, ctx: &mut ChannelContext<Self>, event: ChannelEvent) -> io::Result<()> {
        if event.is::<IdleEvent>() {
            ctx.write("* goodbye: idle for too long")?;
            ctx.close();
        }
        Ok(())
    }
}

fn idle_timeout() -> io::Result<Duration> {
    let text = launch::argument(2).unwrap_or_else(|| "300".to_owned());
    let seconds = text.trim().parse().ok();
    let timeout = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
    timeout.ok_or_else(|| io::Error::other(format!("{text:?} is not a number of seconds")))
}

fn main() -> ExitCode {
    launch::main(|| {
        let (room, timeout) = (ChannelGroup::new(), idle_timeout()?);
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let server = ServerBootstrap::new(&boss, &workers)
            .child_handler(move |incoming| {
                let peer = incoming.peer_addr().ok_or(io::ErrorKind::NotConnected)?;
                let (room, name) = (room.clone(), peer.to_string());
                Ok(Pipeline::new()
                    .stage(Lines::new(MAX_LINE).deliver_unfinished())
                    .stage(Idle::new().on_read(timeout))
                    .stage(Utf8::new())
                    .handler(Member { room, name }))
            })
            .bind(launch::address())?;
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
