//! Serves one HTTP/1 connection.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_LENGTH;
use hyper::server::conn::http1::Builder;
use hyper::service::Service;
use hyper::{Request, Response, Version};
use pin_project_lite::pin_project;

use super::accepted::{Accepted, Uploads};
use super::connection::Connection;
use super::preface::Opened;
use super::status::{BodyLength, Status};
use super::timer::SilenceTimer;
use super::uploads::Http1Upload;
use crate::BoxError;

pub(super) async fn serve<S, B>(
    builder: &Builder,
    body_read_timeout: Duration,
    opened: Opened<'_>,
    service: S,
) -> io::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let mut connection = {
        let status = Arc::new(Status::new(opened.client.peer));
        let uploads = Uploads::Http1(Http1Upload::new(body_read_timeout));
        let io = Accepted::new(opened.stream, opened.replay, uploads, status.clone());
        let is_close_delimited = Rc::<Cell<bool>>::default();
        let service = Observed {
            service,
            status: status.clone(),
            is_close_delimited: is_close_delimited.clone(),
        };
        let mut builder = builder.clone();
        builder.timer(SilenceTimer(status.clone()));
        let hyper = builder.serve_connection(io, service).with_upgrades();
        Connection::new(hyper, &opened.client.control, status, is_close_delimited)
    };
    if let Some(end) = connection.run_until_shutdown().await {
        return end;
    }
    connection.hyper().graceful_shutdown();
    connection.run_until(|_| false).await.unwrap_or(Ok(()))
}

/// A service that notes how its requests and answers are framed.
struct Observed<S> {
    service: S,
    status: Arc<Status>,
    is_close_delimited: Rc<Cell<bool>>,
}

impl<S, B: Body> Service<Request<Incoming>> for Observed<S>
where
    S: Service<Request<Incoming>, Response = Response<B>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Answer<S::Future>;

    #[inline]
    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let length = request.body().size_hint().exact();
        (self.status).announce_body(length.map_or(BodyLength::Chunked, BodyLength::Exact));
        Answer {
            request_version: request.version(),
            is_close_delimited: self.is_close_delimited.clone(),
            future: self.service.call(request),
        }
    }
}

pin_project! {
    struct Answer<F> {
        #[pin]
        future: F,
        request_version: Version,
        is_close_delimited: Rc<Cell<bool>>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B: Body, E> Future for Answer<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let answer = ready!(this.future.poll(cx));
        // HTTP/1.0 has no chunks. A proxy may pass that version on from its upstream.
        if let Ok(response) = &answer
            && [*this.request_version, response.version()].contains(&Version::HTTP_10)
        {
            let has_length = response.headers().contains_key(CONTENT_LENGTH)
                || response.body().size_hint().exact().is_some();
            this.is_close_delimited.set(!has_length);
        }
        Poll::Ready(answer)
    }
}
