//! Clients that a timeout must not take for silent ones.

use std::io::{Read, Write};
use std::net::TcpStream;

use axum::routing::get;
use loopgroup::{Server, VirtualClock};
use loopgroup_hyper::Http;
use socket2::{Domain, Socket, Type};
use support::{PATIENCE, TestBackend, connect, eventually, on_every_backend, pattern};

use super::frames::{self, ACK, DATA, PING};
use super::{app, assert_greets, send_get, serve};
use crate::{SHORT_TIMEOUT, group_on, pass_time, read_through, while_loop_is_held};

on_every_backend!(
    a_slow_download_keeps_its_connection_for_the_next_request,
    a_ping_that_waits_behind_a_slow_download_does_not_end_it,
    a_client_that_keeps_sending_need_not_answer_a_ping,
    time_in_which_the_loop_is_held_up_is_not_a_clients_silence,
    a_pong_that_comes_while_the_loop_is_held_up_counts,
);

const LEN: usize = 1 << 20;
/// What the client reads in 10 s. It is more than its receive buffer holds.
const PORTION: usize = 64 * 1024;

fn large_app() -> axum::Router {
    app().route("/large", get(async || pattern(LEN)))
}

/// Its receive buffer is so small that TCP acknowledges bytes at the pace at which they are read.
fn narrow_client(server: &Server) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(16 * 1024).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let address = server.local_addr().as_ip().unwrap();
    socket.connect(&address.into()).unwrap();
    socket.into()
}

fn a_slow_download_keeps_its_connection_for_the_next_request(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let group = group_on(backend, &clock);
    let mut client = narrow_client(&serve(&group, large_app()));
    send_get(&mut client, "/large");
    read_through(&mut client, "\r\n\r\n");
    let mut body = vec![0; LEN];
    for portion in body.chunks_mut(PORTION) {
        pass_time(&group, &clock, 10);
        client.read_exact(portion).unwrap();
    }
    assert!(body == pattern(LEN));
    assert_greets(&mut client);
}

fn a_ping_that_waits_behind_a_slow_download_does_not_end_it(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let group = group_on(backend, &clock);
    let mut client = frames::open(narrow_client(&serve(&group, large_app())));
    frames::send_request(&mut client, 1, "/large");
    frames::open_window(&mut client, LEN as u32);
    let mut body = Vec::new();
    while body.len() < LEN {
        let portions_before = body.len() / PORTION;
        let frame = frames::read(&mut client);
        match frame.kind {
            DATA => body.extend(frame.payload),
            PING => frames::send(&mut client, PING, ACK, 0, &frame.payload),
            _ => {}
        }
        if body.len() / PORTION > portions_before {
            pass_time(&group, &clock, 10);
        }
    }
    assert!(body == pattern(LEN));
    frames::send_request(&mut client, 3, "/");
    assert_eq!(frames::read_body(&mut client, 5), b"hello");
}

/// Lets time pass until the server pings, and returns the ping's payload.
fn await_ping(mut pass: impl FnMut(), client: &mut TcpStream) -> Vec<u8> {
    frames::ping(client);
    let mut ping = None;
    eventually("a ping", || {
        client.set_nonblocking(true).unwrap();
        let has_frame = client.peek(&mut [0]).is_ok();
        client.set_nonblocking(false).unwrap();
        match has_frame {
            true => ping = Some(frames::read(client)).filter(|it| it.kind == PING),
            false => pass(),
        }
        ping.is_some()
    });
    ping.unwrap().payload
}

fn a_client_that_keeps_sending_need_not_answer_a_ping(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let group = group_on(backend, &clock);
    let mut client = frames::open(connect(&serve(&group, app())));
    await_ping(|| pass_time(&group, &clock, 2), &mut client);
    for _ in 0..10 {
        frames::ping(&mut client);
        pass_time(&group, &clock, 10);
    }
    frames::send_request(&mut client, 1, "/");
    assert_eq!(frames::read_body(&mut client, 5), b"hello");
}

fn time_in_which_the_loop_is_held_up_is_not_a_clients_silence(backend: &TestBackend) {
    let group = backend.group(1);
    let http = Http::new(app()).header_read_timeout(SHORT_TIMEOUT);
    let server = (http.body_read_timeout(SHORT_TIMEOUT)).bind(&group, "127.0.0.1:0");
    let (server, request) = (
        server.unwrap(),
        b"POST /echo HTTP/1.1\r\ncontent-length: 2\r\n\r\n<>",
    );
    // Before the protocol is known, in the head, and in the body.
    let clients = [1, 10, request.len() - 1].map(|sent| {
        let (mut client, before) = (connect(&server), group.metrics().bytes_received());
        client.write_all(&request[..sent]).unwrap();
        eventually("the bytes", || group.metrics().bytes_received() > before);
        (client, &request[sent..])
    });
    while_loop_is_held(&group, || ());
    for (mut client, rest) in clients {
        client.write_all(rest).unwrap();
        assert!(read_through(&mut client, "<>").starts_with("HTTP/1.1 200"));
    }
}

fn a_pong_that_comes_while_the_loop_is_held_up_counts(backend: &TestBackend) {
    let group = backend.group(1);
    let http = Http::new(app()).http2(|it| {
        it.keep_alive_interval(SHORT_TIMEOUT / 10)
            .keep_alive_timeout(SHORT_TIMEOUT)
    });
    let mut client = frames::open(connect(&http.bind(&group, "127.0.0.1:0").unwrap()));
    let ping = await_ping(|| (), &mut client);
    while_loop_is_held(&group, || frames::send(&mut client, PING, ACK, 0, &ping));
    frames::send_request(&mut client, 1, "/");
    assert_eq!(frames::read_body(&mut client, 5), b"hello");
}
