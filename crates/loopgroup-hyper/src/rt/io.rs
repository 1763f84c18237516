use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_io::{AsyncBufRead, AsyncWrite};
use hyper::rt::{Read, ReadBufCursor, Write};
use loopgroup::{SendStream, Stream};

/// A [`Stream`] with hyper's I/O traits. Like a [`SendStream`], it works on any thread, and is
/// fastest on the stream's own loop.
///
/// A flush returns at once: the loop sends what was written in any case, even after the stream is
/// dropped, and a write waits while the stream is unwritable.
#[derive(Debug)]
pub struct Io {
    stream: SendStream,
    /// Whether the connector's TLS has agreed on HTTP/2.
    #[cfg(feature = "pool")]
    pub(crate) has_negotiated_h2: bool,
}

impl Io {
    /// Wraps `stream`. Call it on the stream's loop.
    pub fn new(stream: Stream) -> Self {
        Self {
            stream: stream.into_send(),
            #[cfg(feature = "pool")]
            has_negotiated_h2: false,
        }
    }

    /// Gives the stream back.
    ///
    /// # Errors
    ///
    /// On another thread than the stream's loop's. The stream is closed then.
    pub fn into_stream(self) -> io::Result<Stream> {
        self.stream.into_local()
    }

    /// Shows `admit` the input that `buffer` has room for, and reads as many bytes as it returns.
    #[inline]
    pub(crate) fn poll_read_some(
        &mut self,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
        admit: impl FnOnce(&[u8]) -> usize,
    ) -> Poll<io::Result<()>> {
        let bytes = ready!(Pin::new(&mut self.stream).poll_fill_buf(cx))?;
        let count = admit(&bytes[..bytes.len().min(buffer.remaining())]);
        buffer.put_slice(&bytes[..count]);
        Pin::new(&mut self.stream).consume(count);
        Poll::Ready(Ok(()))
    }
}

impl Read for Io {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll_read_some(cx, buffer, <[u8]>::len)
    }
}

impl Write for Io {
    #[inline]
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes after every response. To wait here would cost each a second poll.
    #[inline]
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
