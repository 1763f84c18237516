//! The echo server, with the `poll(2)` backend among those that `LOOPGROUP_BACKEND` can name:
//! `echo_poll [ADDR]`.

use std::process::ExitCode;

use loopgroup::{EventLoopGroup, ServerBootstrap};

fn main() -> ExitCode {
    launch::main(|| {
        let providers = loopgroup::provider();
        #[cfg(unix)]
        let providers = providers.with(poll_backend::PollProvider);
        providers.install()?;
        let group = EventLoopGroup::new(0)?;
        let server = ServerBootstrap::new(&group, &group)
            .child_stream(async |mut stream| {
                while let Some(bytes) = stream.recv().await? {
                    stream.send(bytes).await?;
                }
                Ok(())
            })
            .bind(launch::address())?;
        launch::serve_until_signal(server.local_addr(), &group)
    })
}
