use std::io;

use bytes::BytesMut;

use super::socket;
use crate::{BufferPool, Source};

/// Bulk input has short reads too, such as the tail of a message. This many in a row end it.
const MAX_SHORT_READS: u8 = 4;

/// Lets a busy stream's reads grow. It is one byte of state for each stream, and holds no buffer.
///
/// A backend [starts](Self::start) it when a read has filled a pool buffer, and then reads through
/// it for as long as it [is on](Self::is_on). Each read takes up to four times as much, which
/// saves system calls, acknowledgements and events. [`PollingSelector`](super::PollingSelector)
/// does this for every poller.
#[derive(Clone, Copy, Debug, Default)]
pub struct BulkReads {
    short_reads_left: u8,
}

impl BulkReads {
    /// Notes that the stream has more input than a pool buffer takes.
    #[inline]
    pub fn start(&mut self) {
        self.short_reads_left = MAX_SHORT_READS;
    }

    /// Whether the stream's next read should be [`read`](Self::read). It ends after four in a row
    /// that a pool buffer would have held with room to spare.
    #[inline]
    pub fn is_on(self) -> bool {
        self.short_reads_left > 0
    }

    /// Reads once. The bytes are empty at the end of the input. As with [`BufferPool::claim`], they
    /// keep the buffer that they landed in only if they fill a quarter of it.
    ///
    /// # Errors
    ///
    /// Those of `recv`, [`WouldBlock`](io::ErrorKind::WouldBlock) among them.
    #[inline]
    pub fn read(&mut self, stream: &Source, pool: &BufferPool) -> io::Result<BytesMut> {
        let mut buffer = pool.take_large();
        let result = socket::receive(stream, &mut buffer);
        if buffer.len() >= pool.buffer_size() {
            self.start();
            return Ok(buffer);
        }
        let copy = result.map(|count| {
            self.short_reads_left = self.short_reads_left.saturating_sub(1);
            let mut copy = pool.take_for(count);
            copy.extend_from_slice(&buffer);
            copy
        });
        pool.give_large(buffer);
        copy
    }
}
