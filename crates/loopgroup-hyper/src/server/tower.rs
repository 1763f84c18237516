//! A tower service as hyper's.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use hyper::Request;
use hyper::body::Incoming;
use hyper::http::Extensions;
use loopgroup::Address;
use pin_project_lite::pin_project;
use tower_service::Service;

/// The client's address, as an extension of each request. See
/// [`Http::with_peer_addr`](crate::Http::with_peer_addr).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerAddr(pub Address);

/// Adds the user's own form of the client's address to a request's extensions.
pub(super) type AddConnectInfo = Arc<dyn Fn(&mut Extensions, SocketAddr) + Send + Sync>;

/// One connection's clone of the service.
pub(super) struct Tower<S> {
    pub(super) service: RefCell<S>,
    pub(super) peer: Option<PeerAddr>,
    pub(super) connect_info: Option<(AddConnectInfo, SocketAddr)>,
}

impl<S: Service<Request<Incoming>> + Clone> hyper::service::Service<Request<Incoming>>
    for Tower<S>
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Call<S>;

    /// Most services are always ready. Those are not cloned for each request, which would have
    /// every loop write to one reference count.
    #[inline]
    fn call(&self, mut request: Request<Incoming>) -> Call<S> {
        if let Some(peer) = &self.peer {
            request.extensions_mut().insert(peer.clone());
        }
        if let Some((add, address)) = &self.connect_info {
            add(request.extensions_mut(), *address);
        }
        let mut service = self.service.borrow_mut();
        match service.poll_ready(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(())) => Call::Running {
                future: service.call(request),
            },
            Poll::Ready(Err(error)) => Call::Refused { error: Some(error) },
            Poll::Pending => {
                // The one that was polled may hold a place in a queue, so the request takes that one.
                let fresh = service.clone();
                let waiting = Some(Box::new((std::mem::replace(&mut *service, fresh), request)));
                Call::Waiting { waiting }
            }
        }
    }
}

pin_project! {
    #[project = Projected]
    pub(super) enum Call<S>
    where
        S: Service<Request<Incoming>>,
    {
        Waiting { waiting: Option<Box<(S, Request<Incoming>)>> },
        Running { #[pin] future: S::Future },
        Refused { error: Option<S::Error> },
    }
}

impl<S: Service<Request<Incoming>>> Future for Call<S> {
    type Output = Result<S::Response, S::Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const DONE: &str = "a call was polled after its end";
        loop {
            match self.as_mut().project() {
                Projected::Running { future } => return future.poll(cx),
                Projected::Refused { error } => return Poll::Ready(Err(error.take().expect(DONE))),
                Projected::Waiting { waiting } => {
                    ready!(waiting.as_mut().expect(DONE).0.poll_ready(cx))?;
                    let (mut service, request) = *waiting.take().expect(DONE);
                    let future = service.call(request);
                    self.set(Self::Running { future });
                }
            }
        }
    }
}
