//! The I/O of a served connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use hyper::rt::{Read, ReadBufCursor, Write};
use loopgroup::{EventLoop, Promise, Stream};

use super::status::Status;
use super::uploads::{Http1Upload, Http2Uploads};
use crate::Io;

pub(super) struct Accepted {
    io: Io,
    home: EventLoop,
    /// Wakes a reader on another thread.
    shutdown_requested: Option<Promise<()>>,
    /// Input that hyper reads before any more of the stream's.
    injected: Vec<u8>,
    uploads: Uploads,
    status: Arc<Status>,
}

pub(super) enum Uploads {
    Http1(Http1Upload),
    Http2(Box<Http2Uploads>),
}

impl Accepted {
    /// `replay` is what was read to tell the protocol.
    pub(super) fn new(
        mut stream: Stream,
        replay: &[u8],
        uploads: Uploads,
        status: Arc<Status>,
    ) -> Self {
        stream.outlast_shutdown();
        Self {
            io: Io::new(stream),
            home: EventLoop::current().expect("a stream is used on its loop"),
            shutdown_requested: None,
            injected: replay.to_vec(),
            uploads,
            status,
        }
    }

    /// Another thread can have the upgraded connection a moment before the server has let go.
    #[inline]
    fn is_upgraded(&self) -> bool {
        !self.status.is_served.get() || !self.home.in_event_loop()
    }

    /// For a read that has found nothing.
    #[inline]
    fn wait(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_upgraded() {
            // Nobody would tell it to end, so it fails as a plain stream does.
            ready!(self.poll_group_shutdown(cx));
            let (kind, text) = (
                io::ErrorKind::ConnectionAborted,
                "the group is shutting down",
            );
            return Poll::Ready(Err(io::Error::new(kind, text)));
        } else if let Uploads::Http1(upload) = &mut self.uploads {
            ready!(upload.poll_stall(cx, &self.status));
            self.status.has_body_stalled.set(true);
        } else {
            self.watch_http2_uploads(cx);
        }
        Poll::Pending
    }

    fn poll_group_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.home.is_shutting_down() {
            return Poll::Ready(());
        } else if self.home.in_event_loop() {
            // The stream wakes its reader.
            return Poll::Pending;
        }
        let requested =
            (self.shutdown_requested).get_or_insert_with(|| self.home.shutdown_requested());
        Pin::new(requested).poll(cx).map(drop)
    }

    /// After a write too, since that may have opened a window.
    fn watch_http2_uploads(&mut self, cx: &mut Context<'_>) {
        if let Uploads::Http2(uploads) = &mut self.uploads
            && !self.status.has_open_ended_request.get()
            && let Poll::Ready(reset) = uploads.poll_stall(cx, &self.status)
        {
            self.injected.extend(reset);
            cx.waker().wake_by_ref();
        }
    }
}

impl Read for Accepted {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if !this.injected.is_empty() {
            let count = this.injected.len().min(buffer.remaining());
            buffer.put_slice(this.injected.drain(..count).as_slice());
            return Poll::Ready(Ok(()));
        }
        let status = &*this.status;
        let admit = |bytes: &[u8]| match &mut this.uploads {
            _ if !status.is_served.get() => bytes.len(),
            Uploads::Http1(upload) => upload.admit(bytes, status),
            Uploads::Http2(uploads) => {
                status.count_http2_read();
                if !status.has_open_ended_request.get() {
                    uploads.note_received(bytes);
                }
                bytes.len()
            }
        };
        match this.io.poll_read_some(cx, buffer, admit) {
            Poll::Pending => this.wait(cx),
            read => read,
        }
    }
}

impl Write for Accepted {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.io).poll_write_vectored(cx, slices);
        self.status.is_write_waiting.set(written.is_pending());
        if let (Uploads::Http2(uploads), &Poll::Ready(Ok(mut left))) = (&mut self.uploads, &written)
        {
            for slice in slices {
                let sent = &slice[..slice.len().min(left)];
                uploads.note_sent(sent);
                left -= sent.len();
            }
            self.watch_http2_uploads(cx);
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
