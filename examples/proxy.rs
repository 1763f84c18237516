//! Connects each client to another server: `proxy ADDR UPSTREAM`.
//!
//! Back-pressure, half-close and resets pass through, both ways. A client is reset if the upstream
//! cannot be reached.

use std::io::{self, Write};
use std::process::ExitCode;

use loopgroup::{Address, EventLoopGroup, ServerBootstrap, Stream, copy_bidirectional};

async fn serve(mut client: Stream, upstream: Address) -> io::Result<()> {
    match Stream::connect(upstream).await {
        Ok(mut upstream) => _ = copy_bidirectional(&mut client, &mut upstream).await?,
        Err(error) => {
            let _ = writeln!(io::stderr(), "{error}");
            client.abort();
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    launch::main(|| {
        let upstream = launch::upstream("proxy ADDR UPSTREAM")?;
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let server = ServerBootstrap::new(&boss, &workers)
            .child_stream(move |client| serve(client, upstream.clone()))
            .bind(launch::address())?;
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
