//! The echo server in `async` code: `echo_async [ADDR]`.

use std::io;
use std::process::ExitCode;

use loopgroup::{EventLoopGroup, ServerBootstrap, Stream};

async fn echo(mut stream: Stream) -> io::Result<()> {
    while let Some(bytes) = stream.recv().await? {
        stream.send(bytes).await?;
    }
    Ok(())
}

fn main() -> ExitCode {
    launch::main(|| {
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let server = ServerBootstrap::new(&boss, &workers)
            .child_stream(echo)
            .bind(launch::address())?;
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
