//! Both ends of long downloads through a relay.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::{Result, ensure};
use bench_jobs::ANY_LOOPBACK_PORT;

use super::{PATIENCE, connect};

const CLIENTS: usize = 4;
/// Of one read or write.
const PIECE: usize = 256 * 1024;
/// Each stream repeats after this many bytes. It is a prime, so that no buffer lines up with it.
const PERIOD: usize = 65_521;

/// A piece from any place in the period.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let period = Vec::from_iter(iter::repeat_with(|| fastrand::u8(..)).take(PERIOD));
    period.into_iter().cycle().take(PERIOD + PIECE).collect()
});

static UPSTREAM: LazyLock<TcpListener> =
    LazyLock::new(|| TcpListener::bind(ANY_LOOPBACK_PORT).expect("loopback has a free port"));

/// Where a relay must connect to, for each of its clients.
pub(crate) fn upstream_port() -> u16 {
    UPSTREAM.local_addr().expect("it is bound").port()
}

/// Downloads through `relay` for `length`, and checks every byte. Returns their count.
pub(crate) fn download_through(relay: SocketAddr, length: Duration) -> Result<usize> {
    let pairs = (0..CLIENTS).map(|_| Ok((connect(relay)?, UPSTREAM.accept()?.0)));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    let end = Instant::now() + length;
    let transfers = pairs.into_iter().map(|(client, source)| {
        let writer = thread::spawn(move || write_until(source, end));
        (writer, thread::spawn(|| read_to_end(client)))
    });
    let mut total = 0;
    for (writer, reader) in Vec::from_iter(transfers) {
        let [read, written] = [reader, writer].map(|it| it.join().expect("it has no panic"));
        let (read, written) = (read?, written?);
        ensure!(read == written, "{read} bytes came of {written}");
        total += read;
    }
    Ok(total)
}

fn write_until(mut source: TcpStream, end: Instant) -> Result<usize> {
    source.set_write_timeout(Some(PATIENCE))?;
    let mut count = 0;
    while count == 0 || Instant::now() < end {
        count += source.write(&NOISE[count % PERIOD..][..PIECE])?;
    }
    Ok(count)
}

fn read_to_end(mut client: TcpStream) -> Result<usize> {
    let (mut room, mut count) = (vec![0; PIECE], 0);
    while let len @ 1.. = client.read(&mut room)? {
        let is_right = room[..len] == NOISE[count % PERIOD..][..len];
        ensure!(is_right, "the relay changed a byte");
        count += len;
    }
    Ok(count)
}
