//! How a TLS connection ends.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;

use loopgroup::{ServerBootstrap, VirtualClock};
use loopgroup_rustls::Acceptor;
use support::{Journal, TestBackend, connect, on_every_backend};

use super::{Heard, Scribe, almost_shake_hands, line, take_records};
use crate::certificates::{secure, server_config};
use crate::{group_on, read_all, read_text, read_through, while_time_flies};

on_every_backend!(
    data_and_close_notify_precede_our_end_which_waits_for_no_answer,
    close_notify_is_a_clean_end_of_input,
    a_bare_fin_is_an_error_after_the_data,
    a_stream_tells_a_clean_end_from_a_cut,
    a_damaged_record_gets_an_alert,
    a_handler_that_fails_sends_its_data_but_no_close_notify,
);

fn data_and_close_notify_precede_our_end_which_waits_for_no_answer(backend: &TestBackend) {
    let (clock, scribe) = (VirtualClock::new(), Scribe::default());
    let group = group_on(backend, &clock);
    let mut client = secure(connect(&scribe.serve(&group)));
    client.write_all(b"close\n").unwrap();
    // Without `close_notify`, rustls would fail this read.
    assert_eq!(read_text(&mut client), "close\n");
    assert_eq!(read_all(&mut client.sock).unwrap(), b"");
    let heard = [
        Heard::Handshake,
        line("close"),
        Heard::End { is_clean: true },
    ];
    while_time_flies(&clock, || scribe.assert_hears(&heard));
}

fn close_notify_is_a_clean_end_of_input(backend: &TestBackend) {
    let (group, scribe) = (backend.group(1), Scribe::default());
    let mut client = secure(connect(&scribe.serve(&group)));
    client.write_all(b"last\n").unwrap();
    client.conn.send_close_notify();
    client.flush().unwrap();
    assert_eq!(read_text(&mut client), "last\n");
    drop(client);
    let end = Heard::End { is_clean: true };
    scribe.assert_hears(&[Heard::Handshake, line("last"), Heard::Eof, end]);
}

fn a_bare_fin_is_an_error_after_the_data(backend: &TestBackend) {
    let (group, scribe) = (backend.group(1), Scribe::default());
    let mut client = secure(connect(&scribe.serve(&group)));
    client.write_all(b"last\n").unwrap();
    client.sock.shutdown(Shutdown::Write).unwrap();
    let (cut, end) = (ErrorKind::UnexpectedEof, Heard::End { is_clean: false });
    scribe.assert_hears(&[Heard::Handshake, line("last"), Heard::Error(cut), end]);
    assert_eq!(read_text(&mut client), "last\n");
}

fn a_stream_tells_a_clean_end_from_a_cut(backend: &TestBackend) {
    let (group, ends) = (backend.group(1), Journal::new());
    let (tls, journal) = (Acceptor::new(server_config()), ends.clone());
    let server = ServerBootstrap::new(&group, &group).child_stream(async move |mut stream| {
        tls.accept(&mut stream).await?;
        let data = stream.recv().await?.unwrap();
        journal.note((data, stream.recv().await.map_err(|it| it.kind())));
        Ok(())
    });
    let server = server.bind("127.0.0.1:0").unwrap();
    for expected in [Ok(None), Err(ErrorKind::UnexpectedEof)] {
        let mut client = secure(connect(&server));
        client.write_all(b"data").unwrap();
        if expected.is_ok() {
            client.conn.send_close_notify();
            client.flush().unwrap();
        }
        client.sock.shutdown(Shutdown::Write).unwrap();
        assert_eq!(ends.await_entry(), ("data".into(), expected));
    }
}

fn a_damaged_record_gets_an_alert(backend: &TestBackend) {
    let (group, scribe) = (backend.group(1), Scribe::default());
    let mut client = secure(connect(&scribe.serve(&group)));
    almost_shake_hands(&mut client);
    let good = take_records(&mut client, &["good\n"]);
    client.sock.write_all(&good).unwrap();
    assert_eq!(read_through(&mut client, "\n"), "good\n");
    let mut bad = take_records(&mut client, &["bad\n"]);
    *bad.last_mut().unwrap() ^= 1;
    client.sock.write_all(&bad).unwrap();

    let alert = read_all(&mut client).unwrap_err();
    assert!(alert.to_string().contains("BadRecordMac"), "{alert}");
    let error = Heard::Error(ErrorKind::InvalidData);
    scribe.assert_hears(&[Heard::Handshake, line("good"), error]);
}

fn a_handler_that_fails_sends_its_data_but_no_close_notify(backend: &TestBackend) {
    let group = backend.group(1);
    let mut client = secure(connect(&Scribe::default().serve(&group)));
    client.write_all(b"fail\n").unwrap();
    assert_eq!(read_through(&mut client, "\n"), "fail\n");
    let end = read_all(&mut client).unwrap_err();
    assert_eq!(end.kind(), ErrorKind::UnexpectedEof);
}
