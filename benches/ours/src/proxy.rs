//! The proxy, with its upstream calls on loopgroup's sockets or on tokio's.

use anyhow::Result;
use bench_jobs::{ANY_LOOPBACK_PORT, proxy};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use loopgroup::EventLoopGroup;
use loopgroup_hyper::client::{Client, Connector};

pub(crate) fn serve(upstream_port: u16) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let client = Client::new(&group, Connector::new());
    run(
        &group,
        proxy::router(upstream_port, move |it| client.request(it)),
    )
}

/// As `reqwest` or `redis` do it: the connection is a task on tokio's thread.
pub(crate) fn serve_through_tokio(upstream_port: u16) -> Result<()> {
    let group = EventLoopGroup::builder().threads(1).own_tokio().build()?;
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = legacy::Client::builder(TokioExecutor::new()).build(connector);
    run(
        &group,
        proxy::router(upstream_port, move |it| client.request(it)),
    )
}

fn run(group: &EventLoopGroup, router: proxy::Router) -> Result<()> {
    let server = loopgroup_hyper::serve(group, ANY_LOOPBACK_PORT, router)?;
    bench_jobs::announce(server.local_addr());
    Ok(server.wait()?)
}
