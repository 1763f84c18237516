//! The pooled client, and its connector.

use std::collections::HashSet;
use std::error::Error;
use std::net::TcpListener;

use axum::body::{Body, Bytes, to_bytes};
use axum::routing::get;
use axum::{Extension, Router};
use hyper::{Request, Response, Version};
use hyper_util::client::legacy::{self, ResponseFuture};
use loopgroup::{Bootstrap, EventLoop, EventLoopGroup, Server};
use loopgroup_hyper::client::{Client, Connector};
use loopgroup_hyper::{Executor, Http, PeerAddr};
use support::{Journal, TestBackend, connect, eventually, on_every_backend, pattern, value};

use super::{app, send_get, serve, serve_tls};
use crate::certificates::client_config;
use crate::{on_loop, patient_group, read_text};

on_every_backend!(
    each_loop_keeps_and_reuses_a_connection_of_its_own,
    alpn_decides_between_http1_and_http2,
    a_thread_outside_the_group_can_use_the_client,
    the_connector_works_in_a_plain_hyper_util_client,
    a_call_fails_while_its_upstream_is_down_and_works_once_it_is_back,
    a_uri_that_cannot_be_reached_fails_with_the_cause,
    a_shutdown_finishes_a_proxied_request_and_closes_the_idle_pool,
);

fn get_request(uri: String) -> Request<Body> {
    Request::get(uri).body(Body::empty()).unwrap()
}

async fn whole(call: ResponseFuture) -> Result<Response<Bytes>, legacy::Error> {
    let (head, body) = call.await?.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await;
    Ok(Response::from_parts(head, body.unwrap()))
}

fn call(
    from: &EventLoop,
    client: &Client<Body>,
    request: Request<Body>,
) -> Result<Response<Bytes>, legacy::Error> {
    let client = client.clone();
    let call = from.spawn(async move { whole(client.request(request)).await });
    value(call.unwrap())
}

/// It answers with the client's address.
fn serve_who(group: &EventLoopGroup) -> Server {
    let who = async |Extension(PeerAddr(peer))| peer.to_string();
    let http = Http::new(Router::new().route("/", get(who))).with_peer_addr();
    http.bind(group, "127.0.0.1:0").unwrap()
}

fn each_loop_keeps_and_reuses_a_connection_of_its_own(backend: &TestBackend) {
    let (group, upstreams) = (backend.group(2), backend.group(1));
    let uri = format!("http://{}/", serve_who(&upstreams).local_addr());
    let client = Client::new(&group, Connector::new());
    let mut connections = HashSet::new();
    for event_loop in group.loops().iter().cycle().take(10) {
        let received =
            || Vec::from_iter(group.loops().iter().map(|it| it.metrics().bytes_received()));
        let before = received();
        let response = call(event_loop, &client, get_request(uri.clone()));
        connections.insert((event_loop.index(), response.unwrap().into_body()));
        let (here, other) = (event_loop.index(), 1 - event_loop.index());
        eventually("this loop's count", || received()[here] > before[here]);
        assert_eq!(received()[other], before[other]);
    }
    assert_eq!(connections.len(), 2, "{connections:?}");
}

fn alpn_decides_between_http1_and_http2(backend: &TestBackend) {
    let group = backend.group(2);
    let address = serve_tls(&group, app()).local_addr().as_ip().unwrap();
    let bootstrap = Bootstrap::new(&group).resolver(move |name| {
        assert_eq!(name, "localhost:443");
        Ok(vec![address])
    });
    for (protocol, version) in [("http/1.1", Version::HTTP_11), ("h2", Version::HTTP_2)] {
        let tls = loopgroup_rustls::Connector::new(client_config(protocol));
        let connector = Connector::new().bootstrap(bootstrap.clone()).tls(tls);
        let request = Request::post("https://localhost/echo").body(pattern(200_000).into());
        let client = Client::new(&group, connector);
        let response = call(group.next(), &client, request.unwrap()).unwrap();
        assert_eq!(response.version(), version);
        assert!(response.into_body() == pattern(200_000));
    }
}

fn a_thread_outside_the_group_can_use_the_client(backend: &TestBackend) {
    let group = backend.group(1);
    let uri = format!("http://{}/", serve(&group, app()).local_addr());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    for (is_http2, version) in [(false, Version::HTTP_11), (true, Version::HTTP_2)] {
        let client = Client::with_settings(&group, Connector::new(), |it| it.http2_only(is_http2));
        for _ in 0..2 {
            let call = whole(client.request(get_request(uri.clone())));
            let call =
                runtime.block_on(async { tokio::time::timeout(support::PATIENCE, call).await });
            let response = call.unwrap().unwrap();
            assert_eq!(response.version(), version);
            assert_eq!(response.into_body(), "hello");
        }
    }
}

fn the_connector_works_in_a_plain_hyper_util_client(backend: &TestBackend) {
    let group = backend.group(2);
    let uri = format!("http://{}/", serve_who(&group).local_addr());
    let client = legacy::Client::builder(Executor::new()).build(Connector::new());
    for _ in 0..4 {
        let call = client.request(get_request(uri.clone()));
        let response = on_loop(&group, async || whole(call).await);
        assert!(response.unwrap().body().starts_with(b"127.0.0.1:"));
    }
}

fn a_call_fails_while_its_upstream_is_down_and_works_once_it_is_back(backend: &TestBackend) {
    let group = backend.group(1);
    let upstream = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let addresses = upstream.clone();
    let bootstrap = Bootstrap::new(&group).resolver(move |_| Ok(addresses.lock().unwrap().clone()));
    let client = Client::new(&group, Connector::new().bootstrap(bootstrap));
    let greet = || {
        call(
            group.next(),
            &client,
            get_request("http://upstream/".into()),
        )
    };
    for _ in 0..2 {
        let upstreams = backend.group(1);
        let server = serve(&upstreams, app());
        *upstream.lock().unwrap() = Vec::from_iter(server.local_addr().as_ip());
        assert_eq!(greet().unwrap().into_body(), "hello");
        value(upstreams.shutdown_now());
        // Another test may get the port next.
        upstream.lock().unwrap().clear();
        greet().unwrap_err();
    }
}

fn a_uri_that_cannot_be_reached_fails_with_the_cause(backend: &TestBackend) {
    let group = backend.group(1);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let unknown = |name: &str| Err(std::io::Error::other(format!("{name} is unknown")));
    let connector = Connector::new().bootstrap(Bootstrap::new(&group).resolver(unknown));
    let client = Client::new(&group, connector);
    for (uri, cause) in [
        (format!("https://{address}/"), "the connector has no TLS"),
        (format!("ftp://{address}/"), "neither http nor https"),
        // Not the Unix socket `80`, nor a server in memory.
        ("http://unix/".into(), "unix:80 is unknown"),
        ("http://memory:1/".into(), "memory:1 is unknown"),
    ] {
        let error = call(group.next(), &client, get_request(uri)).unwrap_err();
        let text = error.source().unwrap().to_string();
        assert!(error.is_connect() && text.contains(cause), "{text}");
    }
}

fn a_shutdown_finishes_a_proxied_request_and_closes_the_idle_pool(backend: &TestBackend) {
    let (group, upstreams, gates) = (patient_group(backend), backend.group(1), Journal::new());
    let journal = gates.clone();
    let gated = async move || {
        let (gate, opened) = EventLoop::current().unwrap().promise::<()>();
        journal.note(gate);
        opened.await.unwrap();
        "finished"
    };
    let upstream = serve(&upstreams, app().route("/gated", get(gated)));
    let uri = format!("http://{}/gated", upstream.local_addr());
    let http1 = Client::new(&group, Connector::new());
    let http2 = Client::with_settings(&group, Connector::new(), |it| it.http2_only(true));
    // The second call has to connect during the shutdown.
    let proxy = async move || {
        let first = whole(http1.request(get_request(uri.clone()))).await;
        let second = whole(http2.request(get_request(uri))).await;
        [first, second].map(|it| it.unwrap().into_body()).concat()
    };
    let server = serve(&group, app().route("/proxy", get(proxy)));
    let (mut idle, mut client) = (connect(&server), connect(&server));
    super::assert_greets(&mut idle);
    send_get(&mut client, "/proxy");
    let first_gate = gates.await_entry();

    let end = group.shutdown_gracefully();
    // Its end shows that the loop has told its connections.
    assert_eq!(read_text(&mut idle), "");
    first_gate.complete(());
    gates.await_entry().complete(());
    assert!(read_text(&mut client).ends_with("finishedfinished"));
    drop((idle, client));
    assert!(value(end).is_clean());
}
