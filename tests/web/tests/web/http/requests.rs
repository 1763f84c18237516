//! Requests and their answers, on both protocols.

use std::io::Write;
use std::net::{Shutdown, SocketAddr};

use axum::extract::ConnectInfo;
use axum::routing::get;
use axum::{Extension, body::Body};
use hyper::{Request, Version};
use loopgroup::Stream;
use loopgroup_hyper::{Http, PeerAddr};
use loopgroup_rustls::Connector;
use support::{Journal, TestBackend, connect, eventually, on_every_backend, pattern};

use super::{app, assert_greets, exchange, frames, send_get, serve, serve_tls};
use crate::certificates::client_config;
use crate::{on_loop, read_text, read_through};

on_every_backend!(
    one_port_echoes_large_bodies_on_both_protocols,
    both_protocols_run_over_tls,
    pipelined_requests_are_answered_in_order,
    a_protocol_is_recognised_from_single_bytes,
    a_client_that_half_closes_gets_its_answer,
    a_handler_is_dropped_with_its_client_if_half_close_is_off,
    a_handler_learns_the_peers_address,
    axums_connect_info_has_the_clients_address,
    nonsense_gets_a_400,
    a_panic_ends_its_connection_alone,
);

const PROTOCOLS: [(&str, Version); 2] = [("http/1.1", Version::HTTP_11), ("h2", Version::HTTP_2)];

async fn assert_echoes(stream: Stream, protocol: &str, version: Version) {
    // More than the server's HTTP/2 window.
    let body = pattern(1_100_000);
    let request = Request::post("http://localhost/echo").body(Body::from(body.clone()));
    let response = exchange(stream, protocol, request.unwrap()).await;
    assert_eq!(response.version(), version);
    assert!(response.into_body() == body);
}

fn one_port_echoes_large_bodies_on_both_protocols(backend: &TestBackend) {
    let group = backend.group(2);
    let server = serve(&group, app());
    on_loop(&group, async move || {
        for (protocol, version) in PROTOCOLS {
            let stream = Stream::connect(server.local_addr()).await.unwrap();
            assert_echoes(stream, protocol, version).await;
        }
    });
}

fn both_protocols_run_over_tls(backend: &TestBackend) {
    let group = backend.group(2);
    let server = serve_tls(&group, app());
    on_loop(&group, async move || {
        for (protocol, version) in PROTOCOLS {
            let mut stream = Stream::connect(server.local_addr()).await.unwrap();
            let tls = Connector::new(client_config(protocol));
            let handshake = tls.connect("localhost", &mut stream).await.unwrap();
            assert_eq!(handshake.alpn_protocol(), Some(protocol.as_bytes()));
            assert_echoes(stream, protocol, version).await;
        }
    });
}

fn pipelined_requests_are_answered_in_order(backend: &TestBackend) {
    let group = backend.group(1);
    let mut client = connect(&serve(&group, app()));
    let post = |n| format!("POST /echo HTTP/1.1\r\ncontent-length: 4\r\n\r\n<{n}>");
    let requests: String = (10..60).map(post).collect();
    client.write_all(requests.as_bytes()).unwrap();
    for n in 10..60 {
        assert!(read_through(&mut client, ">").ends_with(&format!("<{n}>")));
    }
}

fn a_protocol_is_recognised_from_single_bytes(backend: &TestBackend) {
    let group = backend.group(1);
    let server = serve(&group, app());
    let received = || group.metrics().bytes_received();
    let trickle = |bytes: &[u8]| {
        let mut client = connect(&server);
        for byte in bytes {
            let before = received();
            client.write_all(&[*byte]).unwrap();
            eventually("a byte to be read", || received() > before);
        }
        client
    };
    // It begins as the preface does.
    let mut client = trickle(b"PR");
    client.write_all(b"OPFIND / HTTP/1.1\r\n\r\n").unwrap();
    assert!(read_through(&mut client, "\r\n").starts_with("HTTP/1.1 405"));
    let mut client = trickle(b"PO");
    let rest = b"ST /echo HTTP/1.1\r\ncontent-length: 1\r\n\r\n!";
    client.write_all(rest).unwrap();
    assert!(read_through(&mut client, "!").starts_with("HTTP/1.1 200"));

    let mut client = trickle(frames::PREFACE);
    frames::send_get(&mut client, "/");
    assert_eq!(frames::read_body(&mut client, 5), b"hello");
}

fn a_client_that_half_closes_gets_its_answer(backend: &TestBackend) {
    let group = backend.group(1);
    let late = async || {
        loopgroup::sleep(std::time::Duration::from_millis(10)).await;
        "late"
    };
    let mut client = connect(&serve(&group, app().route("/late", get(late))));
    send_get(&mut client, "/late");
    client.shutdown(Shutdown::Write).unwrap();
    assert!(read_text(&mut client).ends_with("\r\n\r\nlate"));
}

fn a_handler_is_dropped_with_its_client_if_half_close_is_off(backend: &TestBackend) {
    let (group, polls) = (backend.group(1), Journal::new());
    let journal = polls.clone();
    let long_poll = async move || {
        let (completer, promise) = loopgroup::EventLoop::current().unwrap().promise::<()>();
        journal.note(promise);
        std::future::pending::<()>().await;
        completer.complete(());
    };
    let http = Http::new(app().route("/poll", get(long_poll))).http1(|it| it.half_close(false));
    let mut client = connect(&http.bind(&group, "127.0.0.1:0").unwrap());
    send_get(&mut client, "/poll");
    let poll = polls.await_entry();
    drop(client);
    assert!(support::outcome(poll).is_err());
}

fn a_handler_learns_the_peers_address(backend: &TestBackend) {
    let group = backend.group(1);
    let who = async |Extension(PeerAddr(peer))| format!("<{peer}>");
    let http = Http::new(app().route("/who", get(who))).with_peer_addr();
    let mut client = connect(&http.bind(&group, "127.0.0.1:0").unwrap());
    send_get(&mut client, "/who");
    let expected = format!("<{}>", client.local_addr().unwrap());
    assert!(read_through(&mut client, ">").ends_with(&expected));
}

fn axums_connect_info_has_the_clients_address(backend: &TestBackend) {
    let group = backend.group(1);
    let who = async |ConnectInfo(client): ConnectInfo<SocketAddr>| format!("<{client}>");
    let http = Http::new(app().route("/who", get(who))).with_connect_info(ConnectInfo);
    let server = http.bind(&group, "127.0.0.1:0").unwrap();
    let (mut http1, mut http2) = (connect(&server), frames::open(connect(&server)));
    let [first, second] = [&http1, &http2].map(|it| format!("<{}>", it.local_addr().unwrap()));
    send_get(&mut http1, "/who");
    assert!(read_through(&mut http1, ">").ends_with(&first));
    frames::send_request(&mut http2, 1, "/who");
    assert_eq!(frames::read_body(&mut http2, 1), second.as_bytes());
}

fn nonsense_gets_a_400(backend: &TestBackend) {
    let group = backend.group(1);
    let mut client = connect(&serve(&group, app()));
    client
        .write_all(b"\x16\x03\x01 is no HTTP\r\n\r\n")
        .unwrap();
    assert!(read_text(&mut client).starts_with("HTTP/1.1 400"));
}

fn a_panic_ends_its_connection_alone(backend: &TestBackend) {
    async fn fail() {
        panic!("on purpose");
    }
    let group = backend.group(1);
    let server = serve(&group, app().route("/fail", get(fail)));
    let (mut bystander, mut victim) = (connect(&server), connect(&server));
    assert_greets(&mut bystander);
    send_get(&mut victim, "/fail");
    match crate::read_all(&mut victim) {
        Ok(answer) => assert_eq!(answer, b""),
        Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset),
    }
    assert_greets(&mut bystander);
}
