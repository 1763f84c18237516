use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use support::{Example, PATIENCE, TestBackend, on_every_named_backend, pattern, uninterrupted};

on_every_named_backend!(
    either_side_can_end_its_output_and_still_get_an_answer,
    a_side_that_does_not_read_stops_the_other_and_later_gets_it_all,
    a_reset_passes_through_either_way,
    a_client_is_reset_while_the_upstream_is_down,
);

const PROXIES: [&str; 2] = ["proxy", "proxy_handlers"];

/// Runs `test` on the two ends of a connection through each proxy, in both roles.
fn both_ways(backend: &TestBackend, test: fn(TcpStream, TcpStream)) {
    for name in PROXIES {
        both_ways_through(name, backend, test);
    }
}

fn both_ways_through(name: &str, backend: &TestBackend, test: fn(TcpStream, TcpStream)) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = upstream.local_addr().unwrap().to_string();
    let proxy = Example::serve(name, backend.name(), &[&address]);
    let pair = || {
        let (client, server) = (proxy.connect(), upstream.accept().unwrap().0);
        server.set_read_timeout(Some(PATIENCE)).unwrap();
        (client, server)
    };
    let (client, server) = pair();
    test(client, server);
    let (client, server) = pair();
    test(server, client);
}

fn send_whole(mut from: &TcpStream, mut to: &TcpStream, bytes: &[u8]) {
    let mut received = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            from.write_all(bytes).unwrap();
            from.shutdown(Shutdown::Write).unwrap();
        });
        to.read_to_end(&mut received).unwrap();
    });
    assert!(received == bytes, "{} bytes came", received.len());
}

fn either_side_can_end_its_output_and_still_get_an_answer(backend: &TestBackend) {
    both_ways(backend, |first, second| {
        send_whole(&first, &second, &pattern(1 << 20));
        send_whole(&second, &first, &pattern(300_000));
    });
}

fn a_side_that_does_not_read_stops_the_other_and_later_gets_it_all(backend: &TestBackend) {
    both_ways(backend, |mut writer, mut reader| {
        let (block, mut sent) = (vec![7; 1 << 16], 0);
        let a_while = Duration::from_millis(50);
        writer.set_write_timeout(Some(a_while)).unwrap();
        while let Ok(count) = writer.write(&block) {
            sent += count as u64;
            assert!(sent < 60 << 20, "more than four socket buffers can hold");
        }
        writer.shutdown(Shutdown::Write).unwrap();
        let received = std::io::copy(&mut reader, &mut std::io::sink());
        assert_eq!(received.unwrap(), sent);
    });
}

fn a_reset_passes_through_either_way(backend: &TestBackend) {
    both_ways(backend, |quitter, mut other| {
        other.write_all(b"x").unwrap();
        // A close with unread input is a reset.
        uninterrupted(|| quitter.peek(&mut [0])).unwrap();
        drop(quitter);
        let error = uninterrupted(|| other.read(&mut [0])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    });
}

fn a_client_is_reset_while_the_upstream_is_down(backend: &TestBackend) {
    for name in PROXIES {
        assert_resets_clients(name, backend);
    }
}

fn assert_resets_clients(name: &str, backend: &TestBackend) {
    // The local port of a connection is ours, and nobody listens on it.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let down = holder.local_addr().unwrap().to_string();
    let mut proxy = Example::serve(name, backend.name(), &[&down]);
    for _ in 0..2 {
        // The reset may come before the connect has returned.
        let read = TcpStream::connect(proxy.address()).and_then(|mut client| {
            client.set_read_timeout(Some(PATIENCE))?;
            uninterrupted(|| client.read(&mut [0]))
        });
        assert_eq!(read.unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
    proxy.signal("SIGTERM");
    let exit = proxy.wait();
    assert!(
        exit.status.success() && exit.stderr.contains(&down),
        "{exit:?}"
    );
}

#[test]
fn a_missing_or_mistyped_upstream_is_an_error_at_the_start() {
    for (arguments, cause) in [(&[][..], "usage"), (&["no port"], "no port")] {
        let mut command = Example::command("proxy");
        let exit = Example::spawn(command.arg("127.0.0.1:0").args(arguments)).wait();
        assert!(
            exit.status.code() == Some(1) && exit.stderr.contains(cause),
            "{exit:?}"
        );
    }
}
