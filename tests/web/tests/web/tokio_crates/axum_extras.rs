//! What axum itself needs tokio for: WebSockets, and the keep-alive of server-sent events.

use std::convert::Infallible;
use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use async_tungstenite::tungstenite::{self, WebSocket as Client};
use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use futures_util::stream;
use loopgroup::{EventLoop, Server};
use support::{Journal, TestBackend, connect, on_every_backend, pattern, value};

use super::{group_with_tokio, serve};
use crate::read_through;

on_every_backend!(
    axums_websocket_echoes_from_a_thread_of_tokios,
    axums_websocket_waits_for_a_slow_client_and_loses_no_message,
    a_shutdown_fails_the_read_of_axums_websocket_and_lets_it_say_goodbye,
    axums_events_are_kept_alive,
);

fn websocket_app<F>(session: impl FnOnce(WebSocket) -> F + Clone + Send + Sync + 'static) -> Router
where
    F: Future<Output = ()> + Send + 'static,
{
    Router::new().route(
        "/",
        get(async |ws: WebSocketUpgrade| ws.on_upgrade(session)),
    )
}

fn open(server: &Server) -> Client<TcpStream> {
    let (client, _) = tungstenite::client("ws://localhost/", connect(server)).unwrap();
    client
}

async fn echo(mut socket: WebSocket) {
    assert!(EventLoop::current().is_none(), "it is on a loop");
    while let Some(Ok(message @ Message::Binary(_))) = socket.recv().await {
        socket.send(message).await.unwrap();
    }
    let _ = socket.send(Message::text("goodbye")).await;
}

#[track_caller]
fn assert_echoes(client: &mut Client<TcpStream>, len: usize) {
    client.send(pattern(len).into()).unwrap();
    assert!(client.read().unwrap().into_data() == pattern(len));
}

fn axums_websocket_echoes_from_a_thread_of_tokios(backend: &TestBackend) {
    let group = group_with_tokio(backend);
    let mut client = open(&serve(&group, websocket_app(echo)));
    for len in (0..200).chain([3_000_000, 1]) {
        assert_echoes(&mut client, len);
    }
}

fn axums_websocket_waits_for_a_slow_client_and_loses_no_message(backend: &TestBackend) {
    const LEN: usize = 64 * 1024;
    /// Far more than the buffers of two sockets hold.
    const MOST: usize = 1024;
    let (group, counts) = (group_with_tokio(backend), Journal::new());
    let journal = counts.clone();
    // It sends until it is held up for a while, and then leaves at once.
    let flood = async move |mut socket: WebSocket| {
        for count in 1..=MOST {
            let mut send = std::pin::pin!(socket.send(vec![count as u8; LEN].into()));
            let patience = Duration::from_millis(200);
            if tokio::time::timeout(patience, &mut send).await.is_err() {
                journal.note(Some(count));
                return send.await.unwrap();
            }
        }
        journal.note(None);
    };
    let mut client = open(&serve(&group, websocket_app(flood)));
    let sent = counts.await_entry().expect("nothing held the sender back");
    for count in 1..=sent {
        assert!(client.read().unwrap().into_data() == vec![count as u8; LEN]);
    }
}

fn a_shutdown_fails_the_read_of_axums_websocket_and_lets_it_say_goodbye(backend: &TestBackend) {
    let group = group_with_tokio(backend);
    let mut client = open(&serve(&group, websocket_app(echo)));
    assert_echoes(&mut client, 1);
    let end = group.shutdown_gracefully();
    assert_eq!(client.read().unwrap().into_data(), "goodbye");
    drop(client);
    assert!(value(end).is_clean());
}

fn axums_events_are_kept_alive(backend: &TestBackend) {
    let group = group_with_tokio(backend);
    let events = async || {
        let keep_alive = KeepAlive::new().interval(Duration::from_millis(1));
        Sse::new(stream::pending::<Result<Event, Infallible>>())
            .keep_alive(keep_alive.text("alive"))
    };
    let mut client = connect(&serve(&group, Router::new().route("/", get(events))));
    client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert!(read_through(&mut client, "alive").starts_with("HTTP/1.1 200"));
    read_through(&mut client, "alive");
}
