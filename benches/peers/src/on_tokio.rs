//! tokio's current-thread runtime, which is its fastest on one core.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use axum::routing::{Router, get};
use bench_jobs::tasks::{self, Remote};
use bench_jobs::{GREETING, Job, Runtime, flood, proxy};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc;
use tokio::task::unconstrained;

use crate::{BUFFER_SIZE, EVENT_INTERVAL};

type BoxedTask = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy)]
struct Tokio;

impl Runtime for Tokio {
    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(future);
    }

    fn sleep(&self, delay: Duration) -> impl Future<Output = ()> {
        tokio::time::sleep(delay)
    }
}

struct Spawner(Handle);

impl Remote for Spawner {
    fn submit(&self, task: impl FnOnce() + Send + 'static) {
        self.0.spawn(async { task() });
    }
}

/// Works with any runtime at the receiving end.
pub(crate) struct Channel(mpsc::UnboundedSender<BoxedTask>);

impl Channel {
    /// The future runs what is submitted.
    pub(crate) fn new() -> (Self, impl Future<Output = ()> + Send) {
        let (sender, mut receiver) = mpsc::unbounded_channel::<BoxedTask>();
        let consumer = async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, 1024).await > 0 {
                batch.drain(..).for_each(|task| task());
            }
        };
        (Self(sender), consumer)
    }
}

impl Remote for Channel {
    fn submit(&self, task: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(task)).expect("the loop runs");
    }
}

pub(crate) fn run(job: Job) -> Result<()> {
    // A server needs no timers, and is faster without their driver.
    match job {
        Job::Echo => builder().build()?.block_on(serve(echo)),
        Job::FloodedEcho => builder().build()?.block_on(async {
            flood::start(Tokio);
            serve(echo).await
        }),
        Job::Http => builder().build()?.block_on(async {
            let router = Router::new().route("/", get(async || GREETING));
            Ok(axum::serve(listen()?, router).await?)
        }),
        Job::Proxy(port) => builder().build()?.block_on(async {
            let mut connector = HttpConnector::new();
            connector.set_nodelay(true);
            let client = Client::builder(TokioExecutor::new()).build(connector);
            let router = proxy::router(port, move |request| client.request(request));
            Ok(axum::serve(listen()?, router).await?)
        }),
        Job::RemoteTasks(burst) => tasks::remote(Spawner(in_background(pending())?), burst),
        _ => {
            // Or else a poll beyond the task's budget would return without setting its timer.
            let work = unconstrained(bench_jobs::run_on_loop(&Tokio, job));
            builder().enable_time().build()?.block_on(work)
        }
    }
}

pub(crate) fn tasks_by_channel(burst: usize) -> Result<()> {
    let (channel, consumer) = Channel::new();
    in_background(consumer)?;
    tasks::remote(channel, burst)
}

/// Less usual, but an idle connection holds no buffer.
pub(crate) fn echo_with_shared_buffer() -> Result<()> {
    builder().build()?.block_on(serve(|mut stream| async move {
        while let Some(unsent) = poll_fn(|context| echo_at_once(&mut stream, context)).await? {
            stream.write_all(&unsent).await?;
        }
        Ok(())
    }))
}

pub(crate) fn builder() -> Builder {
    let mut builder = Builder::new_current_thread();
    builder.enable_io().event_interval(EVENT_INTERVAL);
    builder
}

fn in_background(work: impl Future<Output = ()> + Send + 'static) -> Result<Handle> {
    let runtime = builder().build()?;
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(work));
    Ok(handle)
}

fn listen() -> Result<TcpListener> {
    let listener = crate::listen()?;
    listener.set_nonblocking(true)?;
    Ok(TcpListener::from_std(listener)?)
}

pub(crate) async fn serve<F>(connection: impl Fn(TcpStream) -> F) -> Result<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = listen()?;
    loop {
        tokio::spawn(connection(listener.accept().await?.0));
    }
}

async fn echo(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER_SIZE);
    while stream.read_buf(&mut buffer).await? > 0 {
        stream.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}

/// Echoes until the input ends, or the socket leaves bytes unsent, which it returns.
fn echo_at_once(
    stream: &mut TcpStream,
    context: &mut Context<'_>,
) -> Poll<io::Result<Option<Vec<u8>>>> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BUFFER_SIZE]));
    BUFFER.with_borrow_mut(|buffer| {
        loop {
            let mut input = ReadBuf::new(buffer);
            ready!(Pin::new(&mut *stream).poll_read(context, &mut input))?;
            let received = input.filled();
            if received.is_empty() {
                return Poll::Ready(Ok(None));
            }
            // The caller's write meets a real error again.
            let unsent = &received[stream.try_write(received).unwrap_or(0)..];
            if !unsent.is_empty() {
                return Poll::Ready(Ok(Some(unsent.to_vec())));
            }
        }
    })
}
