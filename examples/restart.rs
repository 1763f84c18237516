//! Serves on a socket that it inherits, so that a restart refuses nobody: `restart [ADDR]`.
//!
//! It greets with its process number, and then echoes. Under systemd's socket activation, or any
//! supervisor that sets `LISTEN_FDS`, it takes that socket; otherwise it binds ADDR.

use std::io;
use std::process::{self, ExitCode};

use listenfd::ListenFd;
use loopgroup::{EventLoopGroup, ServerBootstrap, Source, Stream};

async fn serve(mut stream: Stream) -> io::Result<()> {
    // A client that was accepted just before the shutdown may not have sent its request yet.
    stream.outlast_shutdown();
    stream.send(format!("process {}\n", process::id())).await?;
    while let Some(bytes) = stream.recv().await? {
        stream.send(bytes).await?;
    }
    Ok(())
}

fn main() -> ExitCode {
    launch::main(|| {
        // This changes the environment, so it comes before any thread.
        let inherited = ListenFd::from_env().take_tcp_listener(0)?;
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let bootstrap = ServerBootstrap::new(&boss, &workers).child_stream(serve);
        let server = match inherited {
            Some(listener) => bootstrap.adopt(Source::new(listener))?,
            None => bootstrap.bind(launch::address())?,
        };
        // The boss first, so that the workers get all that it has accepted before they drain.
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
