//! Handlers whose clients have left.

use std::future::pending;
use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::any;
use futures_util::stream;
use socket2::SockRef;
use support::{Journal, TestBackend, connect, on_every_backend};

use super::{Witness, frames, send_get, serve, serve_tls};
use crate::certificates::secure;

on_every_backend!(
    a_clients_reset_drops_its_handler_whatever_that_waits_for,
    a_clients_reset_drops_its_handler_under_tls_and_on_http2,
    a_clients_reset_drops_a_handler_that_has_left_much_unread,
);

/// `/poll` never answers, and `/stream` never sends a byte of its body.
fn waiting_app(journal: &Journal<&'static str>) -> Router {
    let (polls, streams) = (journal.clone(), journal.clone());
    let poll = async move |_unread: Body| {
        let _witness = Witness::new(&polls);
        pending::<()>().await;
    };
    let stream = async move || {
        Body::from_stream(stream::once(async move {
            let _witness = Witness::new(&streams);
            pending::<io::Result<Bytes>>().await
        }))
    };
    (Router::new().route("/poll", any(poll))).route("/stream", any(stream))
}

#[track_caller]
fn assert_reset_drops(client: TcpStream, journal: &Journal<&str>) {
    assert_eq!(journal.await_entry(), "began");
    let socket = SockRef::from(&client);
    socket.set_linger(Some(Duration::ZERO)).unwrap();
    drop(client);
    assert_eq!(journal.await_entry(), "dropped");
}

fn a_clients_reset_drops_its_handler_whatever_that_waits_for(backend: &TestBackend) {
    let (group, journal) = (backend.group(1), Journal::new());
    let server = serve(&group, waiting_app(&journal));
    for request in [
        "GET /poll HTTP/1.1\r\n\r\n",
        "GET /poll HTTP/1.0\r\n\r\n",
        "GET /stream HTTP/1.1\r\n\r\n",
        "GET /poll HTTP/1.1\r\n\r\nGET /pipelined HTTP/1.1\r\n\r\n",
        "POST /poll HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf",
    ] {
        let mut client = connect(&server);
        client.write_all(request.as_bytes()).unwrap();
        assert_reset_drops(client, &journal);
    }
}

fn a_clients_reset_drops_its_handler_under_tls_and_on_http2(backend: &TestBackend) {
    let (group, journal) = (backend.group(1), Journal::new());
    let plain = serve(&group, waiting_app(&journal));
    let protected = serve_tls(&group, waiting_app(&journal));
    for path in ["/poll", "/stream"] {
        let mut client = secure(connect(&protected));
        send_get(&mut client, path);
        assert_reset_drops(client.sock, &journal);

        let mut client = frames::open(connect(&plain));
        frames::send_request(&mut client, 1, path);
        assert_reset_drops(client, &journal);
    }
}

fn a_clients_reset_drops_a_handler_that_has_left_much_unread(backend: &TestBackend) {
    let (group, journal) = (backend.group(1), Journal::new());
    let mut client = connect(&serve(&group, waiting_app(&journal)));
    let head = "POST /poll HTTP/1.1\r\ncontent-length: 1000000000\r\n\r\n";
    client.write_all(head.as_bytes()).unwrap();
    // It ends once the server has stopped receiving, and the buffers on the way are full.
    let patience = Duration::from_millis(200);
    client.set_write_timeout(Some(patience)).unwrap();
    assert!(client.write_all(&vec![0; 64 << 20]).is_err());
    assert_reset_drops(client, &journal);
}
