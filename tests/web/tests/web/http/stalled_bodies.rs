//! Clients that stop in the middle of a request's body, and those that only seem to.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::routing::post;
use loopgroup::{
    Completer, EventLoop, EventLoopGroup, ManualLoop, ServerBootstrap, Stream, VirtualClock, sleep,
};
use loopgroup_hyper::Http;
use support::{Journal, TestBackend, connect, on_every_backend};

use super::frames::{self, DATA, END_STREAM, RST_STREAM};
use super::{Witness, app};
use crate::{group_on, pass_time, read_all, read_through, while_time_flies};

on_every_backend!(
    a_body_that_stalls_loses_its_connection_wherever_it_stalls,
    a_slow_handler_is_not_taken_for_a_stalled_body,
    an_http2_body_that_stalls_loses_its_stream_alone,
    an_http2_body_that_flow_control_holds_back_has_not_stalled,
    http2_bodies_that_are_sent_in_turn_have_not_stalled,
);

const SIZED: &str = "POST /echo HTTP/1.1\r\ncontent-length: 6\r\n\r\n<\r\n\r\n>";
const CHUNKED: &str = "\r\nPOST /echo HTTP/1.1\ntransfer-encoding: chunked\n\n\
    1;a=b\r\n<\r\n00A \r\n\r\n0\r\n\r\n..>\r\n0\r\nchecksum: 1\r\n\r\n";

/// With no other timeout that could end a connection.
fn body_timeout_only(app: Router) -> Http<Router> {
    Http::new(app).header_read_timeout(Duration::MAX)
}

fn open_http2(group: &EventLoopGroup, http: Http<Router>) -> TcpStream {
    let mut client = frames::open(connect(&http.bind(group, "127.0.0.1:0").unwrap()));
    frames::accept_settings(&mut client);
    client
}

/// `/gated` counts its body once the test opens the gate, and `/late` answers then.
fn gated_app(gates: &Journal<Completer<()>>) -> Router {
    let gates = gates.clone();
    let gate = move || {
        let (gate, opened) = EventLoop::current().unwrap().promise();
        gates.note(gate);
        opened
    };
    let late_gate = gate.clone();
    let gated = async move |body: Body| {
        gate().await.unwrap();
        format!("<{}>", to_bytes(body, usize::MAX).await.unwrap().len())
    };
    let late = async move |body: Bytes| {
        late_gate().await.unwrap();
        format!("<{}>", body.len())
    };
    (app().route("/gated", post(gated))).route("/late", post(late))
}

fn a_body_that_stalls_loses_its_connection_wherever_it_stalls(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let (group, ends) = (group_on(backend, &clock), Journal::new());
    let (http, journal) = (body_timeout_only(app()), ends.clone());
    let server = ServerBootstrap::new(&group, &group).child_stream(async move |stream| {
        journal.note(http.serve_connection(stream).await.map_err(|it| it.kind()));
        Ok(())
    });
    let server = server.bind("127.0.0.1:0").unwrap();
    let beginnings = [
        &SIZED[..SIZED.len() - 6],
        &SIZED[..SIZED.len() - 1],
        &CHUNKED[..CHUNKED.find("00A").unwrap() + 2],
        &CHUNKED[..CHUNKED.len() - 1],
        "POST /echo HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 1\r\n\r\n",
    ];
    let clients = beginnings.map(|beginning| {
        let mut client = connect(&server);
        client.write_all(beginning.as_bytes()).unwrap();
        client
    });
    let ends = while_time_flies(&clock, || ends.await_entries(clients.len()));
    assert_eq!(ends, [Err(ErrorKind::TimedOut); 5]);
    for mut client in clients {
        let answer = String::from_utf8(read_all(&mut client).unwrap()).unwrap();
        assert!(!answer.contains("200 OK"), "{answer}");
    }
}

/// Every place to stop at, among pipelined requests that come whole or a byte at a time.
#[test]
fn the_body_timeout_runs_exactly_while_a_body_is_unfinished() {
    const LIMIT: Duration = Duration::from_secs(60);
    let requests = [SIZED, "GET / HTTP/1.1\r\n\r\n", CHUNKED, SIZED];
    let is_in_a_body = requests.iter().flat_map(|request| {
        let head = (request.find("\n\n").map(|at| at + 2))
            .unwrap_or_else(|| request.find("\r\n\r\n").unwrap() + 4);
        (1..=request.len()).map(move |count| (head..request.len()).contains(&count))
    });
    let input = Bytes::from(requests.concat());
    for (count, is_in_a_body) in (1..).zip(is_in_a_body) {
        for (piece, half_close) in [(1, true), (count, true), (count, false)] {
            let mut simulation = ManualLoop::simulation(1);
            let http = body_timeout_only(app()).http1(|it| it.half_close(half_close));
            http.bind(&simulation, "memory:web").unwrap();
            let kept_for = simulation.run_until(async {
                let mut stream = Stream::connect("memory:web").await.unwrap();
                for piece in input[..count].chunks(piece) {
                    sleep(LIMIT - Duration::from_secs(1)).await;
                    stream.send(piece.to_vec()).await.unwrap();
                }
                let began = loopgroup::now();
                let end = async { while let Ok(Some(_)) = stream.recv().await {} };
                let end = loopgroup::timeout(10 * LIMIT, end).await;
                end.ok().map(|()| loopgroup::now() - began)
            });
            let expected = is_in_a_body.then_some(LIMIT);
            assert_eq!(kept_for.unwrap(), expected, "{:?}", input.slice(..count));
        }
    }
}

fn a_slow_handler_is_not_taken_for_a_stalled_body(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let (group, gates) = (group_on(backend, &clock), Journal::new());
    let mut clients = Vec::new();
    for half_close in [true, false] {
        let http = Http::new(gated_app(&gates)).http1(|it| it.half_close(half_close));
        let server = http.bind(&group, "127.0.0.1:0").unwrap();
        for path in ["/gated", "/late"] {
            let mut client = connect(&server);
            let request = format!("POST {path} HTTP/1.1\r\ncontent-length: 4\r\n\r\nbody");
            client.write_all(request.as_bytes()).unwrap();
            clients.push((client, gates.await_entry()));
        }
    }
    pass_time(&group, &clock, 200);
    for (mut client, gate) in clients {
        gate.complete(());
        assert!(read_through(&mut client, ">").ends_with("<4>"));
    }
}

fn an_http2_body_that_stalls_loses_its_stream_alone(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let (group, journal) = (group_on(backend, &clock), Journal::new());
    let handlers = journal.clone();
    let watched = async move |body: Body| {
        let _witness = Witness::new(&handlers);
        to_bytes(body, usize::MAX).await.unwrap_err();
    };
    let app = app().route("/watched", post(watched));
    let mut client = open_http2(&group, body_timeout_only(app));
    frames::begin_post(&mut client, 1, "/watched");
    frames::send(&mut client, DATA, 0, 1, b"half");
    assert_eq!(journal.await_entry(), "began");

    // A later stream that keeps going is no excuse for the first.
    frames::begin_post(&mut client, 3, "/echo");
    let mut resets = Vec::new();
    for _ in 0..10 {
        frames::send(&mut client, DATA, 0, 3, b".");
        frames::send(&mut client, frames::PING, 0, 0, &[0; 8]);
        let before_pong = std::iter::repeat_with(|| frames::read(&mut client));
        let before_pong = before_pong.take_while(|it| it.kind != frames::PING);
        resets.extend(before_pong.filter_map(|it| (it.kind == RST_STREAM).then_some(it.stream)));
        pass_time(&group, &clock, 20);
    }
    assert_eq!(resets, [1]);
    assert_eq!(journal.await_entry(), "dropped");
    frames::send(&mut client, DATA, END_STREAM, 3, b"");
    assert_eq!(frames::read_body(&mut client, 10), b"..........");
}

fn an_http2_body_that_flow_control_holds_back_has_not_stalled(backend: &TestBackend) {
    // The stream's window runs out, or else the connection's.
    for (stream_window, connection_window) in [(1000, 1 << 20), (1 << 20, 65_535)] {
        let clock = VirtualClock::new();
        let (group, gates) = (group_on(backend, &clock), Journal::new());
        let http = body_timeout_only(gated_app(&gates)).http2(|it| {
            it.initial_stream_window_size(stream_window)
                .initial_connection_window_size(connection_window)
        });
        let mut client = open_http2(&group, http);
        frames::begin_post(&mut client, 1, "/gated");
        let window = stream_window.min(connection_window) as usize;
        for part in vec![0; window].chunks(16_384) {
            frames::send(&mut client, DATA, 0, 1, part);
        }
        frames::ping(&mut client);
        pass_time(&group, &clock, 200);

        gates.await_entry().complete(());
        frames::next(&mut client, frames::WINDOW_UPDATE);
        // With room to send, silence counts again.
        let reset = while_time_flies(&clock, || frames::next(&mut client, RST_STREAM));
        assert_eq!(reset.stream, 1);
    }
}

fn http2_bodies_that_are_sent_in_turn_have_not_stalled(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let group = group_on(backend, &clock);
    let mut client = open_http2(&group, body_timeout_only(app()));
    frames::begin_post(&mut client, 1, "/echo");
    frames::begin_post(&mut client, 3, "/echo");
    for _ in 0..10 {
        frames::send(&mut client, DATA, 0, 1, b".");
        frames::ping(&mut client);
        pass_time(&group, &clock, 20);
    }
    frames::send(&mut client, DATA, END_STREAM, 3, b"second");
    assert_eq!(frames::read_body(&mut client, 6), b"second");
}
