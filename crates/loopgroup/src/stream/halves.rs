use std::fmt;
use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use loopgroup_core::{BytesMut, Chunk};

use super::owner::Owner;
use super::reading::Current;
use crate::channel::FileRegion;

/// The reading half of a [`Stream`](crate::Stream). The connection closes with the last half.
pub struct ReadHalf {
    pub(super) owner: Owner,
    pub(super) current: Current,
}

impl ReadHalf {
    /// See [`Stream::recv`](crate::Stream::recv).
    ///
    /// # Errors
    ///
    /// As there.
    pub async fn recv(&mut self) -> io::Result<Option<BytesMut>> {
        poll_fn(|cx| self.owner.0.poll_recv_after(&mut self.current, cx)).await
    }
}

/// The writing half of a [`Stream`](crate::Stream). Dropping it sends what is queued, and then ends
/// the output.
pub struct WriteHalf {
    pub(super) owner: Owner,
}

impl WriteHalf {
    /// See [`Stream::send`](crate::Stream::send).
    ///
    /// # Errors
    ///
    /// As there.
    pub async fn send(&mut self, bytes: impl Into<Chunk>) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_writable(cx)).await;
        self.owner.write::<Chunk>(bytes.into())
    }

    /// See [`Stream::send_file`](crate::Stream::send_file).
    ///
    /// # Errors
    ///
    /// As there.
    pub async fn send_file(
        &mut self,
        file: impl Into<Arc<File>>,
        range: Range<u64>,
    ) -> io::Result<()> {
        self.owner
            .send_file(FileRegion::new(file.into(), range)?)
            .await
    }

    /// See [`Stream::flush`](crate::Stream::flush).
    ///
    /// # Errors
    ///
    /// As there.
    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_flush(cx)).await
    }

    /// See [`Stream::shutdown_output`](crate::Stream::shutdown_output).
    ///
    /// # Errors
    ///
    /// As there.
    pub async fn shutdown_output(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.owner.poll_shutdown(cx)).await
    }
}

impl Drop for WriteHalf {
    fn drop(&mut self) {
        self.owner.abort_if_panicking();
        self.owner.shutdown_output();
    }
}

impl fmt::Debug for ReadHalf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadHalf")
            .field(self.owner.endpoint())
            .finish()
    }
}

impl fmt::Debug for WriteHalf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WriteHalf")
            .field(self.owner.endpoint())
            .finish()
    }
}
