//! What a resuming TLS 1.3 client sends before the handshake has finished.

use std::io::Write;

use loopgroup::Pipeline;
use loopgroup_rustls::Acceptor;
use rustls::HandshakeKind;
use support::{Echo, TestBackend, connect, on_every_backend, uninterrupted};

use super::serve;
use crate::certificates::{client_config, secure_with, server_config};
use crate::read_through;

on_every_backend!(early_data_is_declined_so_that_the_client_sends_it_again);

fn early_data_is_declined_so_that_the_client_sends_it_again(backend: &TestBackend) {
    let (mut server, mut config) = (server_config(), client_config("http/1.1"));
    (server.max_early_data_size, config.enable_early_data) = (16_384, true);
    let (group, tls) = (backend.group(1), Acceptor::new(server));
    let server = serve(&group, move || {
        Ok(Pipeline::new().stage(tls.stage()?).handler(Echo))
    });
    // The clones of a config share the tickets.
    let mut first = secure_with(config.clone(), connect(&server));
    first.write_all(b"a ticket, please\n").unwrap();
    read_through(&mut first, "\n");

    let mut client = secure_with(config, connect(&server));
    let early = client.conn.early_data();
    early.unwrap().write_all(b"early\n").unwrap();
    while client.conn.is_handshaking() {
        uninterrupted(|| client.conn.complete_io(&mut client.sock)).unwrap();
    }
    assert_eq!(client.conn.handshake_kind(), Some(HandshakeKind::Resumed));
    assert!(!client.conn.is_early_data_accepted());
    client.write_all(b"again\n").unwrap();
    assert_eq!(read_through(&mut client, "\n"), "again\n");
}
