//! A key-value store that speaks the Redis protocol: `kv [ADDR]`.
//!
//! It knows PING, SET, GET, INCR and DEL. Each key belongs to one loop, and only that loop touches
//! it, so there is no lock. A client's commands take effect in order for each key, and its replies
//! come in order. Commands for different keys may run at the same time.

mod client;
mod parser;
mod resp;
mod store;

use std::process::ExitCode;

use loopgroup::{EventLoopGroup, Pipeline, ServerBootstrap};

use crate::client::Client;
use crate::resp::Resp;

fn main() -> ExitCode {
    launch::main(|| {
        let workers = EventLoopGroup::new(0)?;
        let boss = EventLoopGroup::new(1)?;
        let shards = workers.clone();
        let server = ServerBootstrap::new(&boss, &workers)
            .child_handler(move |_| {
                let client = Client::new(shards.clone());
                Ok(Pipeline::new().stage(Resp::default()).handler(client))
            })
            .bind(launch::address())?;
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
