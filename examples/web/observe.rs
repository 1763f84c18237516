//! An HTTP server with metrics and the stall watchdog, which logs to stderr: `observe [ADDR]`.
//!
//! `GET /metrics` gives Prometheus text. `GET /block?ms=N` blocks its loop, as no handler should.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;
use std::{io, thread};

use axum::Router;
use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::routing::get;
use loopgroup::{EventLoopGroup, GroupHandle, ServerBootstrap, policy};
use loopgroup_hyper::Http;
use metrics_exporter_prometheus::PrometheusBuilder;

const MAX_BLOCK_MS: u64 = 60_000;
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

async fn block(Query(query): Query<HashMap<String, String>>) -> (StatusCode, String) {
    let Some(Ok(ms @ ..=MAX_BLOCK_MS)) = query.get("ms").map(|ms| ms.parse()) else {
        let usage = format!("usage: /block?ms=N, with N from 0 to {MAX_BLOCK_MS}");
        return (StatusCode::BAD_REQUEST, usage);
    };
    thread::sleep(Duration::from_millis(ms));
    (StatusCode::OK, format!("blocked for {ms} ms"))
}

fn router(boss: GroupHandle, workers: GroupHandle) -> io::Result<Router> {
    let recorder = PrometheusBuilder::new().install_recorder();
    let recorder = recorder.map_err(io::Error::other)?;
    let metrics = async move || {
        boss.record_metrics("boss");
        workers.record_metrics("workers");
        ([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], recorder.render())
    };
    Ok(Router::new()
        .route("/", get(async || "hello"))
        .route("/metrics", get(metrics))
        .route("/block", get(block)))
}

fn main() -> ExitCode {
    launch::main(|| {
        // A boss of its own and this chooser keep new clients, the scraper too, off a stuck loop
        // while other loops have fewer connections.
        let workers = EventLoopGroup::builder()
            .watchdog(Duration::from_millis(100))
            .chooser(policy::least_loaded())
            .build()?;
        let boss = EventLoopGroup::new(1)?;
        let http = Http::new(router(boss.handle(), workers.handle())?);
        let server = ServerBootstrap::new(&boss, &workers)
            .child_stream(async move |stream| http.serve_connection(stream).await)
            .bind(launch::address())?;
        // Only now, so that a failure to start is one line.
        let log = tracing_subscriber::fmt().with_ansi(false);
        log.with_writer(io::stderr).init();
        boss.shutdown_on_signal()?;
        launch::serve_until_signal(server.local_addr(), &workers)
    })
}
