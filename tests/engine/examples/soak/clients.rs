//! The loads that use sockets. Each checks every byte that it gets.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use loopgroup::{Bytes, Server};
use socket2::SockRef;
use support::{uninterrupted, value};

use crate::Scene;
use crate::ledger::LEDGER;
use crate::servers::checksum;

impl Scene<'_> {
    /// From 1 to `most` bytes.
    pub(crate) fn stream(&self, rng: &mut Rng, most: usize) -> &'static [u8] {
        let len = rng.usize(1..=most);
        &self.noise[rng.usize(..=self.noise.len() - len)..][..len]
    }
}

pub(crate) fn connect(server: &Server) -> TcpStream {
    LEDGER.connections.add(1);
    support::connect(server)
}

/// Splits `stream` into pieces of any size from 1 B to 64 KiB, small ones as often as large ones.
fn pieces<'a>(mut stream: &'a [u8], rng: &mut Rng) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let mut rng = rng.fork();
    std::iter::from_fn(move || {
        let most = stream.len().min(1 << rng.u32(..=16));
        (most > 0).then(|| stream.split_off(..rng.usize(1..=most)))?
    })
}

pub(crate) fn expect(mut client: &TcpStream, expected: &[u8]) {
    let mut received = vec![0; expected.len()];
    client.read_exact(&mut received).expect("bytes were lost");
    assert!(received == expected, "bytes were changed or reordered");
    LEDGER.bytes.add(expected.len());
}

fn expect_end(mut client: &TcpStream) {
    assert_eq!(
        uninterrupted(|| client.read(&mut [0])).unwrap(),
        0,
        "bytes were added"
    );
}

fn send_and_end<'a>(mut client: &TcpStream, pieces: impl Iterator<Item = &'a [u8]>) {
    pieces.for_each(|piece| client.write_all(piece).unwrap());
    client.shutdown(Shutdown::Write).unwrap();
}

fn echo_with_pauses(client: &TcpStream, stream: &[u8], rng: &mut Rng, pause: Duration) {
    let pieces = pieces(stream, rng);
    thread::scope(|scope| {
        scope.spawn(|| send_and_end(client, pieces));
        for piece in stream.chunks(64 << 10) {
            thread::sleep(pause);
            expect(client, piece);
        }
        expect_end(client);
    });
}

pub(crate) fn echo_a_long_stream(scene: &Scene<'_>, rng: &mut Rng) {
    let client = connect(scene.servers.echo(rng));
    echo_with_pauses(&client, scene.stream(rng, 4 << 20), rng, Duration::ZERO);
}

/// The stream is longer than the sockets hold, so the server has to pause.
pub(crate) fn read_slowly(scene: &Scene<'_>, rng: &mut Rng) {
    let client = connect(scene.servers.echo(rng));
    echo_with_pauses(&client, scene.noise, rng, Duration::from_millis(2));
}

pub(crate) fn upload_and_compare_checksums(scene: &Scene<'_>, rng: &mut Rng) {
    let (client, stream) = (
        connect(&scene.servers.checksum),
        scene.stream(rng, 256 << 10),
    );
    send_and_end(&client, pieces(stream, rng));
    expect(&client, &checksum(0, stream).to_le_bytes());
    expect_end(&client);
    LEDGER.bytes.add(stream.len());
}

fn reset(client: TcpStream) {
    SockRef::from(&client)
        .set_linger(Some(Duration::ZERO))
        .unwrap();
    LEDGER.resets.add(1);
}

pub(crate) fn come_and_go(scene: &Scene<'_>, rng: &mut Rng) {
    let clients = [(); 8].map(|()| (connect(scene.servers.echo(rng)), scene.stream(rng, 2048)));
    for (client, stream) in &clients {
        (&*client).write_all(stream).unwrap();
    }
    for (client, stream) in clients {
        expect(&client, stream);
        // A reset frees the port at once.
        if rng.u8(..8) > 0 {
            reset(client);
        }
    }
}

/// It leaves with sends and receives in flight, or before it has even been accepted.
pub(crate) fn reset_in_mid_stream(scene: &Scene<'_>, rng: &mut Rng) {
    let mut client = connect(scene.servers.echo(rng));
    if rng.bool() {
        let stream = scene.stream(rng, 1 << 20);
        client.set_nonblocking(true).unwrap();
        let sent = client.write(stream).unwrap();
        client.set_nonblocking(false).unwrap();
        expect(&client, &stream[..rng.usize(..=sent)]);
    }
    reset(client);
}

pub(crate) fn make_a_handler_panic(scene: &Scene<'_>, _: &mut Rng) {
    let mut client = connect(&scene.servers.panicking);
    client.write_all(b"!").unwrap();
    let end = uninterrupted(|| client.read(&mut [0])).map_err(|error| error.kind());
    assert_eq!(end, Err(ErrorKind::ConnectionReset), "a panic must reset");
}

pub(crate) fn receive_from_another_thread(scene: &Scene<'_>, rng: &mut Rng) {
    let (client, stream) = (connect(&scene.servers.lending), scene.stream(rng, 1 << 20));
    let (channel, pieces) = (scene.servers.lent.await_entry(), pieces(stream, rng));
    let mut is_from_file = rng.fork();
    thread::scope(|scope| {
        scope.spawn(|| {
            for piece in pieces {
                if !channel.is_writable() {
                    value(channel.writable());
                }
                if is_from_file.bool() {
                    let start = (piece.as_ptr().addr() - scene.noise.as_ptr().addr()) as u64;
                    let range = start..start + piece.len() as u64;
                    channel.write_file(scene.noise_file.clone(), range).unwrap();
                } else {
                    channel.write(Bytes::from_static(piece)).unwrap();
                }
            }
            channel.close();
        });
        expect(&client, stream);
        expect_end(&client);
    });
    drop(client);
    let reason = value(channel.closed());
    assert!(reason.is_clean(), "{reason}");
}
