//! The I/O traits of `futures-io` and tokio, for every form of a stream.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use futures_io::{AsyncBufRead, AsyncRead, AsyncWrite};

use super::halves::{ReadHalf, WriteHalf};
use super::sendable::SendStream;
use super::whole::Stream;

/// `$field` has the `poll_` methods of an `Owner`.
macro_rules! readable {
    ($type:ty, $field:ident) => {
        impl AsyncBufRead for $type {
            fn poll_fill_buf(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
            ) -> Poll<io::Result<&[u8]>> {
                let this = self.get_mut();
                let current = this.current.get();
                ready!(this.$field.poll_fill(cx, current))?;
                Poll::Ready(Ok(current))
            }

            fn consume(mut self: Pin<&mut Self>, count: usize) {
                let current = self.current.get();
                current.advance(count.min(current.len()));
            }
        }

        impl AsyncRead for $type {
            fn poll_read(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buffer: &mut [u8],
            ) -> Poll<io::Result<usize>> {
                let count = ready!(self.as_mut().poll_fill_buf(cx))?
                    .len()
                    .min(buffer.len());
                self.current.get().copy_to_slice(&mut buffer[..count]);
                Poll::Ready(Ok(count))
            }
        }

        #[cfg(feature = "tokio")]
        impl tokio::io::AsyncBufRead for $type {
            fn poll_fill_buf(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
            ) -> Poll<io::Result<&[u8]>> {
                AsyncBufRead::poll_fill_buf(self, cx)
            }

            fn consume(self: Pin<&mut Self>, count: usize) {
                AsyncBufRead::consume(self, count);
            }
        }

        #[cfg(feature = "tokio")]
        impl tokio::io::AsyncRead for $type {
            fn poll_read(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buffer: &mut tokio::io::ReadBuf<'_>,
            ) -> Poll<io::Result<()>> {
                let bytes = ready!(self.as_mut().poll_fill_buf(cx))?;
                let count = bytes.len().min(buffer.remaining());
                buffer.put_slice(&bytes[..count]);
                self.consume(count);
                Poll::Ready(Ok(()))
            }
        }
    };
}

macro_rules! write_methods {
    ($end:ident, $field:ident) => {
        fn poll_write(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            self.get_mut().$field.poll_write(cx, &[IoSlice::new(bytes)])
        }

        fn poll_write_vectored(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            slices: &[IoSlice<'_>],
        ) -> Poll<io::Result<usize>> {
            self.get_mut().$field.poll_write(cx, slices)
        }

        fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.get_mut().$field.poll_flush(cx)
        }

        fn $end(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.get_mut().$field.poll_shutdown(cx)
        }
    };
}

macro_rules! writable {
    ($type:ty, $field:ident) => {
        impl AsyncWrite for $type {
            write_methods!(poll_close, $field);
        }

        #[cfg(feature = "tokio")]
        impl tokio::io::AsyncWrite for $type {
            write_methods!(poll_shutdown, $field);

            fn is_write_vectored(&self) -> bool {
                true
            }
        }
    };
}

readable!(Stream, owner);
readable!(ReadHalf, owner);
readable!(SendStream, ticket);
writable!(Stream, owner);
writable!(WriteHalf, owner);
writable!(SendStream, ticket);
