//! Files and relays through TLS.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::{io, thread};

use loopgroup::{EventLoopGroup, Server, ServerBootstrap, Stream, copy_bidirectional};
use loopgroup_rustls::Acceptor;
use support::{PATIENCE, TestBackend, connect, file_of, on_every_backend, pattern};

use crate::certificates::{Client, secure, server_config};
use crate::read_all;

on_every_backend!(
    a_file_is_encrypted_in_order_with_messages,
    a_file_that_is_too_short_gets_no_close_notify,
    a_relay_passes_both_directions_and_their_ends,
    a_relay_that_a_bare_fin_breaks_sends_no_close_notify,
);

const LEN: usize = 1 << 20;

fn serve<F: Future<Output = io::Result<()>> + 'static>(
    group: &EventLoopGroup,
    then: impl Fn(Stream) -> F + Clone + Send + Sync + 'static,
) -> Server {
    let tls = Acceptor::new(server_config());
    let server = ServerBootstrap::new(group, group).child_stream(async move |mut stream| {
        tls.accept(&mut stream).await?;
        then(stream).await
    });
    server.bind("127.0.0.1:0").unwrap()
}

/// What a client gets of "<", the first [`LEN`] bytes of a file of `size`, and ">".
fn download(backend: &TestBackend, size: usize) -> io::Result<Vec<u8>> {
    let group = backend.group(1);
    let server = serve(&group, move |mut stream| async move {
        stream.send("<").await?;
        stream
            .send_file(file_of(&pattern(size)), 0..LEN as u64)
            .await?;
        stream.send(">").await
    });
    read_all(&mut secure(connect(&server)))
}

fn a_file_is_encrypted_in_order_with_messages(backend: &TestBackend) {
    let expected = [&b"<"[..], &pattern(LEN), b">"].concat();
    assert!(download(backend, LEN).unwrap() == expected);
}

fn a_file_that_is_too_short_gets_no_close_notify(backend: &TestBackend) {
    let error = download(backend, LEN / 2).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionReset);
}

/// A client of a proxy that ends TLS, and the plain server behind that.
fn through_a_proxy(group: &EventLoopGroup) -> (Client, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let proxy = serve(group, move |mut client| async move {
        let mut upstream = Stream::connect(address).await?;
        upstream.send("!").await?;
        copy_bidirectional(&mut client, &mut upstream)
            .await
            .map(drop)
    });
    let mut client = secure(connect(&proxy));
    client.conn.complete_io(&mut client.sock).unwrap();
    client.flush().unwrap();
    let (mut upstream, _) = listener.accept().unwrap();
    upstream.set_read_timeout(Some(PATIENCE)).unwrap();
    // The relay begins in the same poll as this is written.
    upstream.read_exact(&mut [0]).unwrap();
    (client, upstream)
}

fn a_relay_passes_both_directions_and_their_ends(backend: &TestBackend) {
    let group = backend.group(1);
    let (mut client, mut upstream) = through_a_proxy(&group);
    let answering = thread::spawn(move || {
        let request = read_all(&mut upstream)?;
        upstream.write_all(&request)
    });
    client.write_all(&pattern(LEN)).unwrap();
    client.conn.send_close_notify();
    client.flush().unwrap();
    assert!(read_all(&mut client).unwrap() == pattern(LEN));
    answering.join().unwrap().unwrap();
}

fn a_relay_that_a_bare_fin_breaks_sends_no_close_notify(backend: &TestBackend) {
    let group = backend.group(1);
    let (mut client, mut upstream) = through_a_proxy(&group);
    // The upstream does not read yet, so the relay cannot end at once.
    client.write_all(&pattern(LEN / 4)).unwrap();
    client.sock.shutdown(Shutdown::Write).unwrap();
    let cut = read_all(&mut client).unwrap_err();
    assert_eq!(cut.kind(), ErrorKind::ConnectionReset);
    let cut = read_all(&mut upstream).unwrap_err();
    assert_eq!(cut.kind(), ErrorKind::ConnectionReset);
}
