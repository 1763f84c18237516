//! An API gateway: `gateway ADDR REDIS_URL UPSTREAM [LIMIT]`.
//!
//! `/ws` is a WebSocket echo and `/events` a stream of server-sent events. Every other request goes
//! to `UPSTREAM`, which is `host:port`. Each client address may make `LIMIT` requests a minute, 600
//! by default, and Redis keeps the count.
//!
//! But for `main` and the type of its client, this is an axum service as it would be on tokio.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, Version, header};
use axum::middleware::{self, Next};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::get};
use futures_util::{StreamExt, stream};
use loopgroup::{EventLoopGroup, GroupHandle};
use loopgroup_hyper::Http;
use loopgroup_hyper::client::{Client, Connector};
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use tower_http::timeout::TimeoutLayer;

const USAGE: &str = "gateway ADDR REDIS_URL UPSTREAM [LIMIT]";
const WINDOW_SECONDS: u64 = 60;
const REDIS_TIMEOUT: Duration = Duration::from_secs(4);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(200);

#[derive(Clone)]
struct Gateway {
    group: GroupHandle,
    redis: ConnectionManager,
    limit: u64,
    client: Client<Body>,
    upstream: Authority,
}

fn main() -> ExitCode {
    launch::main(|| {
        let redis = redis::Client::open(launch::required(2, USAGE)?).map_err(bad("REDIS_URL"))?;
        let upstream = launch::required(3, USAGE)?.trim().parse();
        let limit = launch::argument(4).map_or(Ok(600), |it| it.trim().parse());

        let group = EventLoopGroup::builder().own_tokio().build()?;
        // It connects on first use, and again after a failure. Without retries, requests fail at
        // once while Redis is down. It is made on a loop, where tokio is current.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(REDIS_TIMEOUT))
            .set_response_timeout(Some(REDIS_TIMEOUT));
        let redis =
            (group.next()).submit(|| ConnectionManager::new_lazy_with_config(redis, config));
        let gateway = Gateway {
            group: group.handle(),
            redis: redis?.wait()?.map_err(bad("REDIS_URL"))?,
            limit: limit.map_err(bad("LIMIT"))?,
            client: Client::new(&group, Connector::new()),
            upstream: upstream.map_err(bad("UPSTREAM"))?,
        };
        let http = Http::new(router(gateway)).with_connect_info(ConnectInfo);
        let server = http.bind(&group, launch::address())?;
        launch::serve_until_signal(server.local_addr(), &group)
    })
}

fn bad<E: std::fmt::Display>(argument: &str) -> impl FnOnce(E) -> io::Error {
    move |cause| io::Error::other(format!("bad {argument}: {cause}"))
}

fn router(gateway: Gateway) -> Router {
    let timeout = TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, REQUEST_TIMEOUT);
    Router::new()
        .route("/ws", get(async |ws: WebSocketUpgrade| ws.on_upgrade(echo)))
        .route("/events", get(events))
        .fallback(forward)
        .layer(middleware::from_fn_with_state(gateway.clone(), limit_rate))
        .layer(timeout)
        .with_state(gateway)
}

async fn limit_rate(
    State(mut gateway): State<Gateway>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let key = format!("requests:{}", client.ip());
    let mut count = redis::pipe();
    count
        .atomic()
        .cmd("SET")
        .arg((&key, 0, "NX", "EX", WINDOW_SECONDS));
    count.ignore().incr(&key, 1);
    match count.query_async::<(u64,)>(&mut gateway.redis).await {
        Ok((count,)) if count <= gateway.limit => next.run(request).await,
        Ok(_) => StatusCode::TOO_MANY_REQUESTS.into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

async fn forward(
    State(gateway): State<Gateway>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    mut request: Request,
) -> Result<Response, StatusCode> {
    let path = request.uri().path_and_query().map_or("/", |it| it.as_str());
    let uri = Uri::builder().scheme("http").authority(gateway.upstream);
    *request.uri_mut() = (uri.path_and_query(path).build()).map_err(|_| StatusCode::BAD_REQUEST)?;
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    remove_hop_by_hop(headers);
    headers.remove(header::HOST);
    if let Ok(address) = HeaderValue::try_from(client.ip().to_string()) {
        headers.insert("x-forwarded-for", address);
    }

    let response = gateway.client.request(request).await;
    let mut response = response.map_err(|_| StatusCode::BAD_GATEWAY)?;
    *response.version_mut() = Version::HTTP_11;
    remove_hop_by_hop(response.headers_mut());
    Ok(response.into_response())
}

/// These headers speak of one connection, so a proxy does not pass them on (RFC 9110, 7.6.1).
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    const ALWAYS: &str = "connection,keep-alive,proxy-connection,te,transfer-encoding,upgrade";
    let listed = Vec::from_iter(headers.get_all(header::CONNECTION).iter().cloned());
    let lists = listed.iter().filter_map(|it| it.to_str().ok());
    for name in lists.chain([ALWAYS]).flat_map(|list| list.split(',')) {
        headers.remove(name.trim());
    }
}

/// axum runs it on one of tokio's threads. A shutdown fails its read.
async fn echo(mut socket: WebSocket) {
    while let Some(Ok(message)) = socket.recv().await {
        if matches!(message, Message::Text(_) | Message::Binary(_))
            && socket.send(message).await.is_err()
        {
            return;
        }
    }
    let (code, reason) = (close_code::AWAY, "".into());
    let _ = (socket.send(Message::Close(Some(CloseFrame { code, reason })))).await;
}

/// It ends when the shutdown begins, which would otherwise wait for it.
async fn events(State(gateway): State<Gateway>) -> impl IntoResponse {
    let ticks = stream::iter(1_u64..).then(async |count| {
        tokio::time::sleep(TICK).await;
        Ok::<_, Infallible>(Event::default().data(format!("tick {count}")))
    });
    Sse::new(ticks.take_until(gateway.group.shutdown_requested())).keep_alive(KeepAlive::default())
}
