//! Tells HTTP/2 from HTTP/1 by a client's first bytes.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::Duration;

use futures_io::AsyncBufRead;
use loopgroup::Stream;

use super::peer::Registration;
use super::silence::Silence;

pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub(super) enum Protocol {
    Http1,
    Http2,
}

/// A connection whose protocol is known.
pub(super) struct Opened<'a> {
    pub(super) stream: Stream,
    /// The bytes that had to be taken from the stream, which hyper has yet to read.
    pub(super) replay: &'static [u8],
    pub(super) client: &'a Registration,
}

pub(super) async fn detect(
    mut stream: Stream,
    client: &Registration,
    timeout: Duration,
) -> io::Result<(Protocol, Opened<'_>)> {
    let (mut taken, mut silence) = (0, Silence::new(client.peer, timeout));
    let protocol = poll_fn(|cx| {
        loop {
            let Poll::Ready(bytes) = Pin::new(&mut stream).poll_fill_buf(cx)? else {
                ready!(Pin::new(&mut silence).poll(cx));
                let text = "the client sent no request in time";
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, text)));
            };
            let (rest, count) = (&PREFACE[taken..], bytes.len());
            if bytes.starts_with(rest) {
                return Poll::Ready(Ok(Protocol::Http2));
            } else if bytes.is_empty() || !rest.starts_with(bytes) {
                return Poll::Ready(Ok(Protocol::Http1));
            }
            Pin::new(&mut stream).consume(count);
            taken += count;
        }
    });
    let protocol = protocol.await?;
    let replay = &PREFACE[..taken];
    let opened = Opened {
        stream,
        replay,
        client,
    };
    Ok((protocol, opened))
}
