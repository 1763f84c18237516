//! A `tonic` server and client. The messages are plain bytes, so nothing has to be generated.

use std::time::Duration;

use axum::Router;
use axum::routing::post;
use bytes::{Buf, BufMut, Bytes};
use futures_util::{StreamExt, stream};
use hyper::http::uri::PathAndQuery;
use loopgroup::{EventLoop, Server, VirtualClock};
use loopgroup_hyper::Http;
use support::{TestBackend, on_every_backend, pattern, value};
use tokio::sync::mpsc;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status, Streaming, client, server};
use tower::service_fn;

use super::{group_with_tokio, serve};
use crate::{group_on, on_loop, pass_time};

on_every_backend!(
    tonic_makes_unary_calls_between_loops,
    tonic_streams_both_ways_between_loops,
    a_grpc_stream_may_rest_for_longer_than_a_body_may_stall,
);

const UNARY: PathAndQuery = PathAndQuery::from_static("/test.Echo/Unary");
const STREAMING: PathAndQuery = PathAndQuery::from_static("/test.Echo/Streaming");

struct Raw;

impl Codec for Raw {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put(message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, input: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(input.copy_to_bytes(input.remaining())))
    }
}

/// What `tonic-build` would generate for a service that echoes.
fn echo_service() -> Router {
    let unary = service_fn(async |request: Request<Bytes>| {
        assert!(EventLoop::current().is_some(), "the call is on no loop");
        match request.into_inner() {
            message if message.is_empty() => Err(Status::invalid_argument("it is empty")),
            message => Ok(Response::new(message)),
        }
    });
    let streaming = service_fn(async |request: Request<Streaming<Bytes>>| {
        Ok::<_, Status>(Response::new(request.into_inner()))
    });
    type Call = axum::extract::Request;
    let unary = async move |call: Call| server::Grpc::new(Raw).unary(unary, call).await;
    let streaming = async move |call: Call| server::Grpc::new(Raw).streaming(streaming, call).await;
    (Router::new().route(UNARY.path(), post(unary))).route(STREAMING.path(), post(streaming))
}

async fn connect(server: &Server) -> client::Grpc<Channel> {
    let endpoint = Endpoint::from_shared(format!("http://{}", server.local_addr()));
    let mut client = client::Grpc::new(endpoint.unwrap().connect().await.unwrap());
    client.ready().await.unwrap();
    client
}

async fn open_stream(server: &Server) -> (mpsc::UnboundedSender<Bytes>, Streaming<Bytes>) {
    let (sender, mut messages) = mpsc::unbounded_channel();
    let request = Request::new(stream::poll_fn(move |cx| messages.poll_recv(cx)));
    let response = (connect(server).await)
        .streaming(request, STREAMING, Raw)
        .await;
    (sender, response.unwrap().into_inner())
}

fn tonic_makes_unary_calls_between_loops(backend: &TestBackend) {
    let group = group_with_tokio(backend);
    let server = serve(&group, echo_service());
    on_loop(&group, async move || {
        let (mut client, message) = (connect(&server).await, Bytes::from(pattern(1_500_000)));
        let echo = client
            .unary(Request::new(message.clone()), UNARY, Raw)
            .await;
        assert!(echo.unwrap().into_inner() == message);
        client.ready().await.unwrap();
        let refusal = client.unary(Request::new(Bytes::new()), UNARY, Raw).await;
        assert_eq!(refusal.unwrap_err().code(), Code::InvalidArgument);
    });
}

fn tonic_streams_both_ways_between_loops(backend: &TestBackend) {
    let group = group_with_tokio(backend);
    let server = serve(&group, echo_service());
    on_loop(&group, async move || {
        let (sender, mut echoes) = open_stream(&server).await;
        for len in [1, 100_000, 7] {
            sender.send(pattern(len).into()).unwrap();
            assert!(echoes.next().await.unwrap().unwrap() == pattern(len));
        }
        drop(sender);
        assert_eq!(echoes.message().await.unwrap(), None);
    });
}

fn a_grpc_stream_may_rest_for_longer_than_a_body_may_stall(backend: &TestBackend) {
    let clock = VirtualClock::new();
    let (servers, clients) = (group_on(backend, &clock), group_with_tokio(backend));
    // No pings: the client could not keep up with this clock.
    let http = Http::new(echo_service()).header_read_timeout(Duration::MAX);
    let server = http.bind(&servers, "127.0.0.1:0").unwrap();
    let (sender, mut echoes) = on_loop(&clients, async move || open_stream(&server).await);
    pass_time(&servers, &clock, 200);
    sender.send("late".into()).unwrap();
    let echo = clients.next().spawn(async move { echoes.message().await });
    assert_eq!(value(echo.unwrap()).unwrap().unwrap(), "late");
}
