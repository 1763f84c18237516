//! Clients that take too long.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use loopgroup::{ServerBootstrap, VirtualClock};
use loopgroup_hyper::Http;
use support::{Journal, TestBackend, connect, eventually, on_every_backend};

use super::{app, assert_greets, frames, serve};
use crate::{group_on, on_loop, read_all, while_time_flies};

on_every_backend!(
    a_client_that_stalls_is_closed_wherever_it_stalls,
    each_request_puts_the_timeout_off,
    the_timeout_can_be_turned_off,
    one_jump_of_a_virtual_clock_ends_a_stalled_head,
);

fn a_client_that_stalls_is_closed_wherever_it_stalls(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let (group, ends) = (group_on(backend, &clock), Journal::new());
    let (http, journal) = (Http::new(app()), ends.clone());
    let server = ServerBootstrap::new(&group, &group).child_stream(async move |stream| {
        journal.note(http.serve_connection(stream).await.map_err(|it| it.kind()));
        Ok(())
    });
    let server = server.bind("127.0.0.1:0").unwrap();
    let beginnings = [
        b"",
        &frames::PREFACE[..12],
        frames::PREFACE,
        b"GET / HTTP/1.1\r\nhost:",
        b"GET / HTTP/1.1\r\n\r\n",
    ];
    let clients = beginnings.map(|beginning| {
        let mut client = connect(&server);
        client.write_all(beginning).unwrap();
        client
    });
    let ends = while_time_flies(&clock, || ends.await_entries(clients.len()));
    // hyper reports an unanswered ping as a clean end.
    let timed_out = ends.iter().filter(|it| **it == Err(ErrorKind::TimedOut));
    assert!(timed_out.count() >= 4, "{ends:?}");
    for mut client in clients {
        read_all(&mut client).unwrap();
    }
}

fn each_request_puts_the_timeout_off(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let group = group_on(backend, &clock);
    let mut client = connect(&serve(&group, app()));
    for _ in 0..5 {
        assert_greets(&mut client);
        clock.advance(Duration::from_secs(20));
    }
    let rest = while_time_flies(&clock, || read_all(&mut client));
    assert_eq!(rest.unwrap(), b"");
}

fn the_timeout_can_be_turned_off(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let group = group_on(backend, &clock);
    let http = Http::new(app()).header_read_timeout(Duration::MAX);
    let mut client = connect(&http.bind(&group, "127.0.0.1:0").unwrap());
    for _ in 0..2 {
        assert_greets(&mut client);
        clock.advance(Duration::from_secs(50));
    }
    assert_greets(&mut client);
}

fn one_jump_of_a_virtual_clock_ends_a_stalled_head(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let group = group_on(backend, &clock);
    let mut client = connect(&serve(&group, app()));
    client.write_all(b"GET / HTTP/1.1\r\nhost:").unwrap();
    eventually("the bytes", || group.metrics().bytes_received() > 0);
    on_loop(&group, async || loopgroup::yield_now().await);
    clock.advance(Duration::from_secs(30));
    read_all(&mut client).unwrap();
}
