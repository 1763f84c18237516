//! compio on io_uring, with the ring flags that suit a single thread.

use std::num::NonZero;
use std::pin::pin;
use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use bench_jobs::{Job, Runtime, tasks};
use compio::BufResult;
use compio::driver::ProactorBuilder;
use compio::io::{AsyncRead, AsyncReadMulti, AsyncWriteExt};
use compio::net::{TcpListener, TcpStream};
use futures_util::TryStreamExt;

use crate::on_tokio::Channel;
use crate::{BUFFER_SIZE, EVENT_INTERVAL, RING_ENTRIES};

/// A multishot read fails if the pool runs dry, so each busy connection needs a buffer.
const POOL_BUFFERS: NonZero<u16> = NonZero::new(512).unwrap();

struct Compio;

impl Runtime for Compio {
    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        compio::runtime::spawn(future).detach();
    }

    fn sleep(&self, delay: Duration) -> impl Future<Output = ()> {
        compio::time::sleep(delay)
    }
}

pub(crate) fn run(job: Job) -> Result<()> {
    match job {
        Job::Echo => block_on(serve(echo))?,
        Job::RemoteTasks(burst) => {
            let (channel, consumer) = Channel::new();
            thread::spawn(|| block_on(consumer).expect("compio starts"));
            tasks::remote(channel, burst)
        }
        _ => block_on(bench_jobs::run_on_loop(&Compio, job))?,
    }
}

/// Receives into the runtime's pool, so an idle connection holds no buffer.
pub(crate) fn multishot_echo() -> Result<()> {
    block_on(serve(|stream| async move {
        let (mut reader, mut writer) = (&stream, &stream);
        let mut buffers = pin!(reader.read_multi(0));
        while let Some(buffer) = buffers.try_next().await?.filter(|it| !it.is_empty()) {
            writer.write_all(buffer).await.0?;
        }
        Ok(())
    }))?
}

fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let mut proactor = ProactorBuilder::new();
    proactor
        .capacity(RING_ENTRIES)
        .single_issuer(true)
        .defer_taskrun(true)
        .buffer_pool_size(POOL_BUFFERS)
        .buffer_pool_buffer_len(BUFFER_SIZE);
    let runtime = compio::runtime::Runtime::builder()
        .with_proactor(proactor)
        .event_interval(EVENT_INTERVAL as usize)
        .build()?;
    Ok(runtime.block_on(work))
}

async fn serve<F>(connection: impl Fn(TcpStream) -> F) -> Result<()>
where
    F: Future<Output = io::Result<()>> + 'static,
{
    let listener = TcpListener::from_std(crate::listen()?)?;
    loop {
        compio::runtime::spawn(connection(listener.accept().await?.0)).detach();
    }
}

async fn echo(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER_SIZE);
    loop {
        let BufResult(count, received) = stream.read(buffer).await;
        if count? == 0 {
            return Ok(());
        }
        let BufResult(outcome, sent) = stream.write_all(received).await;
        outcome?;
        buffer = sent;
        buffer.clear();
    }
}
