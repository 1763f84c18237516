//! Web crates that need a tokio runtime, on loops.

mod axum_extras;
mod grpc;
mod reqwest_calls;

use axum::Router;
use loopgroup::{EventLoopGroup, Server};
use support::{PATIENCE, TestBackend};

fn group_with_tokio(backend: &TestBackend) -> EventLoopGroup {
    let builder = backend.builder().threads(2).own_tokio();
    builder.shutdown_timeout(2 * PATIENCE).build().unwrap()
}

fn serve(group: &EventLoopGroup, app: Router) -> Server {
    loopgroup_hyper::serve(group, "127.0.0.1:0", app).unwrap()
}
