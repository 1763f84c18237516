//! loopgroup as a contestant, through its public API. `LOOPGROUP_BACKEND` names the backend.

use std::time::Duration;

use anyhow::{Result, bail};
use bench_jobs::tasks::{self, Remote};
use bench_jobs::{ANY_LOOPBACK_PORT, Job, Runtime, flood};
use loopgroup::policy::spin_then_block;
use loopgroup::{
    BytesMut, ChannelContext, EventLoop, EventLoopGroup, Handler, Pipeline, ServerBootstrap,
};

mod lopsided;
mod proxy;

/// Longer than a client takes to answer.
const SPIN: Duration = Duration::from_micros(200);
const BALANCING_WINDOW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
struct Loop(&'static EventLoop);

impl Runtime for Loop {
    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        loopgroup::spawn_local(future);
    }

    fn queue(&self, task: impl FnOnce() + Send + 'static) {
        self.0.execute(task).expect("the loop runs");
    }

    fn sleep(&self, delay: Duration) -> impl Future<Output = ()> {
        loopgroup::sleep(delay)
    }
}

impl Remote for Loop {
    fn submit(&self, task: impl FnOnce() + Send + 'static) {
        self.queue(task);
    }
}

struct Echo;

impl Handler for Echo {
    type In = BytesMut;
    type Out = BytesMut;

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, bytes: BytesMut) -> std::io::Result<()> {
        ctx.write(bytes)
    }
}

fn main() -> Result<()> {
    let (form, job) = bench_jobs::assignment()?;
    match (form.as_str(), job) {
        ("plain", Job::Proxy(port)) => return proxy::serve(port),
        ("via-tokio", Job::Proxy(port)) => return proxy::serve_through_tokio(port),
        _ => {}
    }
    let builder = EventLoopGroup::builder();
    let builder = match form.as_str() {
        "plain" => builder,
        "spinning" => builder.select_strategy(spin_then_block(SPIN)),
        "balancing" => builder.balance(BALANCING_WINDOW),
        _ => bail!("there is no form {form:?}"),
    };
    if job == Job::LopsidedEcho {
        return lopsided::serve(builder);
    }
    let group = builder.threads(1).build()?;
    // Leaked, so that a task of the flood can carry it with no count of references.
    let only = Loop(Box::leak(Box::new(group.next().clone())));
    match job {
        Job::Echo => serve_echo(&group),
        Job::FloodedEcho => {
            only.0.submit(move || flood::start(only))?.wait()?;
            serve_echo(&group)
        }
        Job::RemoteTasks(burst) => tasks::remote(only, burst),
        _ => {
            let work = async move || bench_jobs::run_on_loop(&only, job).await;
            only.0.spawn_with(work)?.wait()?
        }
    }
}

fn serve_echo(group: &EventLoopGroup) -> Result<()> {
    let server = ServerBootstrap::new(group, group)
        .child_handler(|_| Ok(Pipeline::new().handler(Echo)))
        .bind(ANY_LOOPBACK_PORT)?;
    bench_jobs::announce(server.local_addr());
    Ok(server.wait()?)
}
