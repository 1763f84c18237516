//! hyper-util's pooled client, once for each loop.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::{Body, Incoming};
use hyper::{Request, Response};
use hyper_util::client::legacy::{self, Builder, ResponseFuture};
use loopgroup::{EventLoop, GroupHandle};

use super::Connector;
use crate::{BoxError, Timer};

/// An HTTP client with one of hyper-util's pools for each loop of a group, so that a handler's call
/// stays on the loop of its request. Clones share the pools.
///
/// Any other thread may use it too: the group's chooser then picks the loop. During a graceful
/// shutdown it works for as long as accepted connections remain.
///
/// ```
/// use axum::{Router, body::Body, routing::get};
/// use loopgroup_hyper::client::{Client, Connector};
///
/// let group = loopgroup::EventLoopGroup::new(2)?;
/// # let app = Router::new().route("/", get(async || "hello"));
/// # let upstream = loopgroup_hyper::serve(&group, "127.0.0.1:0", app)?;
/// let client = Client::new(&group, Connector::new());
/// let request = hyper::Request::get(format!("http://{}/", upstream.local_addr()));
/// let response = group.next().spawn(client.request(request.body(Body::empty())?))?;
/// assert_eq!(response.wait()??.status(), 200);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Client<B>(Arc<Pools<B>>);

struct Pools<B> {
    group: GroupHandle,
    by_loop: Vec<legacy::Client<Connector, B>>,
}

impl<B> Client<B>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    /// With hyper-util's defaults, which close a connection after 90 s without use.
    pub fn new(group: &GroupHandle, connector: Connector) -> Self {
        Self::with_settings(group, connector, |defaults| defaults)
    }

    /// With other settings, such as `http2_only`. A limit holds for each loop's pool.
    pub fn with_settings(
        group: &GroupHandle,
        connector: Connector,
        set: impl Fn(&mut Builder) -> &mut Builder,
    ) -> Self {
        let pool_on = |home: &EventLoop| {
            let mut builder = Builder::new(SpawnOn(home.clone()));
            set(builder.timer(Timer).pool_timer(Timer)).build(connector.clone().on(home))
        };
        Self(Arc::new(Pools {
            group: group.clone(),
            by_loop: group.loops().iter().map(pool_on).collect(),
        }))
    }

    /// Sends `request`, whose URI must name a scheme and a host. The future has no timeout but
    /// the connector's, and dropping it gives the request up.
    pub fn request(&self, request: Request<B>) -> ResponseFuture {
        let Pools { group, by_loop } = &*self.0;
        let is_here =
            |index: &usize| (group.loops().get(*index)).is_some_and(EventLoop::in_event_loop);
        let here = EventLoop::current().map(|it| it.index()).filter(is_here);
        by_loop[here.unwrap_or_else(|| group.next().index())].request(request)
    }
}

impl<B> tower_service::Service<Request<B>> for Client<B>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    type Response = Response<Incoming>;
    type Error = legacy::Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), legacy::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> ResponseFuture {
        self.request(request)
    }
}

impl<B> Clone for Client<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B> fmt::Debug for Client<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.0.group).finish()
    }
}

/// Runs a pool's tasks on its loop, whichever thread starts them.
#[derive(Clone)]
struct SpawnOn(EventLoop);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for SpawnOn {
    fn execute(&self, future: F) {
        // A rejected task is dropped with its connection, which fails the request.
        let _ = self.0.spawn(future);
    }
}
