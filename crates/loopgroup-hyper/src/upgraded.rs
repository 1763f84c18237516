use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_io::{AsyncRead, AsyncWrite};
use hyper::rt::{Read, ReadBuf, Write};

/// An upgraded connection with the I/O traits of `futures-io`, which libraries such as
/// `async-tungstenite` take. It works on any thread, and is fastest on the loop that served the
/// request.
///
/// ```
/// use axum::{extract::Request, http::StatusCode, response::IntoResponse};
/// use loopgroup_hyper::Upgraded;
///
/// async fn switch(request: Request) -> impl IntoResponse {
///     loopgroup::spawn_local(async {
///         let io = Upgraded::from(hyper::upgrade::on(request).await?);
///         // The other protocol runs on `io` from here.
///         hyper::Result::Ok(())
///     });
///     let headers = [("connection", "upgrade"), ("upgrade", "other")];
///     (StatusCode::SWITCHING_PROTOCOLS, headers)
/// }
/// ```
#[derive(Debug)]
#[doc(alias = "WebSocket")]
pub struct Upgraded(hyper::upgrade::Upgraded);

impl From<hyper::upgrade::Upgraded> for Upgraded {
    fn from(upgraded: hyper::upgrade::Upgraded) -> Self {
        Self(upgraded)
    }
}

impl AsyncRead for Upgraded {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(buffer);
        ready!(Pin::new(&mut self.0).poll_read(cx, buffer.unfilled()))?;
        Poll::Ready(Ok(buffer.filled().len()))
    }
}

impl AsyncWrite for Upgraded {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(cx, slices)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
