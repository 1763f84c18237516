//! monoio on io_uring, with the ring flags that suit a single thread.

use std::io;
use std::time::Duration;

use anyhow::Result;
use bench_jobs::{Job, Runtime};
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, RuntimeBuilder};

use crate::{BUFFER_SIZE, RING_ENTRIES};

struct Monoio;

impl Runtime for Monoio {
    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        monoio::spawn(future);
    }

    fn sleep(&self, delay: Duration) -> impl Future<Output = ()> {
        monoio::time::sleep(delay)
    }
}

pub(crate) fn run(job: Job) -> Result<()> {
    let mut ring = monoio_io_uring::IoUring::builder();
    ring.setup_single_issuer().setup_defer_taskrun();
    let builder = RuntimeBuilder::<IoUringDriver>::new()
        .with_entries(RING_ENTRIES)
        .uring_builder(ring);
    match job {
        Job::Echo => builder.build()?.block_on(serve()),
        _ => (builder.enable_timer().build()?).block_on(bench_jobs::run_on_loop(&Monoio, job)),
    }
}

async fn serve() -> Result<()> {
    let listener = TcpListener::from_std(crate::listen()?)?;
    loop {
        monoio::spawn(echo(listener.accept().await?.0));
    }
}

async fn echo(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER_SIZE);
    let mut outcome;
    loop {
        (outcome, buffer) = stream.read(buffer).await;
        if outcome? == 0 {
            return Ok(());
        }
        (outcome, buffer) = stream.write_all(buffer).await;
        outcome?;
    }
}
