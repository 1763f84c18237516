//! `loopgroup-hyper`.

mod cut_off;
mod frames;
mod gone_clients;
mod pool;
mod requests;
mod services;
mod shutdown;
mod slow_clients;
mod stalled_bodies;
mod timeouts;
mod upgrades;

use std::io::Write;
use std::net::TcpStream;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use hyper::body::Incoming;
use hyper::{Request, Response};
use loopgroup::{EventLoopGroup, Server, ServerBootstrap, Stream};
use loopgroup_hyper::{Http, client};
use loopgroup_rustls::Acceptor;
use support::Journal;

use crate::certificates::server_config;
use crate::read_through;

/// `GET /` and `POST /echo`.
fn app() -> Router {
    Router::new()
        .route("/", get(async || "hello"))
        .route("/echo", post(async |body: Bytes| body))
        .layer(DefaultBodyLimit::disable())
}

fn serve(group: &EventLoopGroup, app: Router) -> Server {
    loopgroup_hyper::serve(group, "127.0.0.1:0", app).unwrap()
}

fn serve_tls(group: &EventLoopGroup, app: Router) -> Server {
    let (tls, http) = (Acceptor::new(server_config()), Http::new(app));
    let server = ServerBootstrap::new(group, group).child_stream(async move |mut stream| {
        tls.accept(&mut stream).await?;
        http.serve_connection(stream).await
    });
    server.bind("127.0.0.1:0").unwrap()
}

/// Notes "began" when it is made, and "dropped" when it goes.
struct Witness(Journal<&'static str>);

impl Witness {
    fn new(journal: &Journal<&'static str>) -> Self {
        journal.note("began");
        Self(journal.clone())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.note("dropped");
    }
}

fn send_get(client: &mut impl Write, path: &str) {
    let request = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n");
    client.write_all(request.as_bytes()).unwrap();
}

#[track_caller]
fn assert_greets(client: &mut TcpStream) {
    send_get(client, "/");
    assert!(read_through(client, "hello").starts_with("HTTP/1.1 200"));
}

/// One request on `stream`, by our own client. `protocol` is an ALPN name.
async fn exchange(stream: Stream, protocol: &str, request: Request<Body>) -> Response<Bytes> {
    let response = match protocol {
        "h2" => {
            client::http2(stream)
                .await
                .unwrap()
                .send_request(request)
                .await
        }
        _ => {
            client::http1(stream)
                .await
                .unwrap()
                .send_request(request)
                .await
        }
    };
    let (head, body): (_, Incoming) = response.unwrap().into_parts();
    let body = axum::body::to_bytes(Body::new(body), usize::MAX).await;
    Response::from_parts(head, body.unwrap())
}
