//! A reverse proxy, the same on every runtime but for the client that it is given.

use std::sync::Arc;

pub use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;

/// Passes every request on to this port of the loopback, through `send`.
pub fn router<F, R, E>(port: u16, send: impl Fn(Request) -> F + Send + Sync + 'static) -> Router
where
    F: Future<Output = Result<R, E>> + Send + 'static,
    R: IntoResponse + 'static,
{
    let upstream = Uri::try_from(format!("http://127.0.0.1:{port}/")).expect("it is a URI");
    let shared = Arc::new((upstream, send));
    let forward = move |mut request: Request| {
        let (upstream, send) = &*shared;
        *request.uri_mut() = upstream.clone();
        let response = send(request);
        async { response.await.map_err(|_| StatusCode::BAD_GATEWAY) }
    };
    Router::new().fallback(forward).with_state(())
}
