//! Serves one HTTP/2 connection.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http2::Builder;
use hyper::service::{Service, service_fn};
use hyper::{Method, Request, Response};

use super::accepted::{Accepted, Uploads};
use super::connection::Connection;
use super::in_flight::InFlight;
use super::preface::{Opened, PREFACE};
use super::status::Status;
use super::timer::SilenceTimer;
use super::uploads::Http2Uploads;
use crate::{BoxError, Executor};

/// How long requests that have crossed our GOAWAY get to arrive. A client that answers the ping
/// beside it is closed sooner.
const ROUND_TRIP: Duration = Duration::from_millis(300);

pub(super) async fn serve<S, B>(
    builder: &Builder<Executor>,
    body_read_timeout: Duration,
    opened: Opened<'_>,
    service: S,
) -> io::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let status = Arc::new(Status::new(opened.client.peer));
    let in_flight = Rc::<InFlight>::default();
    let mut connection = {
        let uploads = Http2Uploads::new(body_read_timeout, PREFACE.len() - opened.replay.len());
        let uploads = Uploads::Http2(Box::new(uploads));
        let io = Accepted::new(opened.stream, opened.replay, uploads, status.clone());
        let (noted, counted) = (status.clone(), in_flight.clone());
        let service = service_fn(move |request| {
            if is_open_ended(&request) {
                noted.has_open_ended_request.set(true);
            }
            counted.claim(service.call(request))
        });
        let mut builder = builder.clone();
        builder.timer(SilenceTimer(status.clone()));
        let hyper = builder.serve_connection(io, service);
        Connection::new(hyper, &opened.client.control, status.clone(), Rc::default())
    };
    if let Some(end) = connection.run_until_shutdown().await {
        return end;
    }
    connection.hyper().graceful_shutdown();
    if let Ok(Some(end)) = loopgroup::timeout(ROUND_TRIP, connection.run_until(|_| false)).await {
        return end;
    }
    let end = connection.run_until(|cx| !status.is_write_waiting.get() && in_flight.is_idle(cx));
    end.await.unwrap_or(Ok(()))
}

/// A tunnel or a gRPC call, whose client may rightly send nothing for hours.
fn is_open_ended(request: &Request<Incoming>) -> bool {
    const GRPC: &[u8] = b"application/grpc";
    let content_type = request.headers().get(CONTENT_TYPE);
    let prefix = content_type.and_then(|it| it.as_bytes().get(..GRPC.len()));
    request.method() == Method::CONNECT || prefix.is_some_and(|it| it.eq_ignore_ascii_case(GRPC))
}
