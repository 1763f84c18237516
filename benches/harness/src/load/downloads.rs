//! Clients that ask for one file again and again.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use bench_jobs::file::{NAME, directory};

const CLIENTS: usize = 4;
const MEBIBYTES: usize = 8;
/// Byte `i` of the file is `i % PERIOD`. A prime, so that a misplaced page shows.
const PERIOD: usize = 251;
const READ: usize = 256 * 1024;

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % PERIOD) as u8).collect()
}

pub(crate) fn create_file() -> Result<()> {
    fs::create_dir_all(directory())?;
    Ok(fs::write(directory().join(NAME), pattern(MEBIBYTES << 20))?)
}

/// Returns the count of mebibytes.
pub(crate) fn download(server: SocketAddr, length: Duration) -> Result<usize> {
    let end = Instant::now() + length;
    thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(move || download_until(server, end)));
        clients
            .into_iter()
            .map(|it| it.join().expect("a client panicked"))
            .sum()
    })
}

fn download_until(server: SocketAddr, end: Instant) -> Result<usize> {
    let mut stream = BufReader::with_capacity(16, super::connect(server)?);
    let (expected, mut buffer, mut count) = (pattern(READ + PERIOD), vec![0; READ], 0);
    while count == 0 || Instant::now() < end {
        stream.get_mut().write_all(format!("{NAME}\n").as_bytes())?;
        let mut size = String::new();
        stream.read_line(&mut size)?;
        ensure!(
            size.trim_end().parse() == Ok(MEBIBYTES << 20),
            "the answer is {size:?}"
        );
        for offset in (0..MEBIBYTES << 20).step_by(READ) {
            stream.read_exact(&mut buffer)?;
            ensure!(
                buffer == expected[offset % PERIOD..][..READ],
                "the file's bytes differ"
            );
        }
        count += MEBIBYTES;
    }
    Ok(count)
}
