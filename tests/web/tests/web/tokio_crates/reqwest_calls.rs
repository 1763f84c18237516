//! `reqwest`, from a handler and from a task.

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use loopgroup::EventLoop;
use support::{PATIENCE, TestBackend, on_every_backend, pattern};

use super::{group_with_tokio, serve};
use crate::on_loop;

on_every_backend!(a_handler_calls_its_upstream_with_reqwest);

fn a_handler_calls_its_upstream_with_reqwest(backend: &TestBackend) {
    let group = group_with_tokio(backend);
    let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE);
    let client = client.build().unwrap();
    let post_to = move |url: String, body: Bytes| {
        let request = client.post(url).body(body);
        async { request.send().await.unwrap().bytes().await.unwrap() }
    };
    let echo = Router::new().route("/", post(async |body: Bytes| body));
    let upstream = format!("http://{}/", serve(&group, echo).local_addr());
    let forward = post_to.clone();
    let proxy = async move |body: Bytes| {
        let answer = forward(upstream, body).await;
        assert!(EventLoop::current().is_some(), "the handler left its loop");
        answer
    };
    let proxy = serve(&group, Router::new().route("/", post(proxy)));
    let url = format!("http://{}/", proxy.local_addr());
    on_loop(&group, async move || {
        for len in [0, 5, 1_000_000] {
            assert!(post_to(url.clone(), pattern(len).into()).await == pattern(len));
        }
    });
}
