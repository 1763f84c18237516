use std::io;

use bytes::BytesMut;

use super::socket;
use crate::{BufferPool, Piped, Source};

/// Bulk input has short reads too, such as the tail of a message. This many in a row end it.
const MAX_SHORT_READS: u8 = 4;
/// The last read had no room for more.
const WAS_FULL: u8 = 1 << 5;
/// Two in a row had none, and no short one has come since.
const IS_FLOODED: u8 = 1 << 6;
const MAY_SPLICE: u8 = 1 << 7;
const FLAGS: u8 = WAS_FULL | IS_FLOODED | MAY_SPLICE;

/// Lets a busy stream's reads grow. It is one byte of state for each stream, and holds no buffer.
///
/// A backend [starts](Self::start) it when a read has filled a pool buffer, and then reads through
/// it for as long as it [is on](Self::is_on). Each read takes up to four times as much, or sixteen
/// after two that were full, which saves system calls, packets and events. [`PollingSelector`](super::PollingSelector)
/// does this for every poller.
#[derive(Clone, Copy, Debug, Default)]
pub struct BulkReads {
    /// The count of short reads that are left, and the `FLAGS`.
    bits: u8,
}

impl BulkReads {
    /// Notes that the stream has more input than a pool buffer takes.
    #[inline]
    pub fn start(&mut self) {
        self.bits = self.bits & FLAGS | MAX_SHORT_READS;
    }

    /// Whether the stream's next read should be [`read`](Self::read). It ends after four in a row
    /// that a pool buffer would have held with room to spare.
    #[inline]
    pub fn is_on(self) -> bool {
        self.bits & !FLAGS > 0
    }

    #[inline]
    fn note_short_read(&mut self) {
        self.bits -= u8::from(self.is_on());
    }

    /// Follows an [`Op::Splice`](crate::Op::Splice).
    pub fn set_splice(&mut self, may_splice: bool) {
        self.bits = self.bits & !MAY_SPLICE | if may_splice { MAY_SPLICE } else { 0 };
    }

    /// Reads once into a pipe, if that is allowed, as [`Piped::receive`] does. If it returns `None`,
    /// the caller goes on to [`read`](Self::read).
    #[inline]
    pub fn splice(&mut self, stream: &Source, pool: &BufferPool) -> Option<io::Result<Piped>> {
        if self.bits & MAY_SPLICE == 0 {
            return None;
        }
        let result = Piped::receive(stream, pool).transpose()?;
        match &result {
            Ok(piped) if piped.len() >= pool.buffer_size() => self.start(),
            _ => self.note_short_read(),
        }
        Some(result)
    }

    /// Reads once. The bytes are empty at the end of the input. As with [`BufferPool::claim`], they
    /// keep the buffer that they landed in only if they fill a quarter of it.
    ///
    /// # Errors
    ///
    /// Those of `recv`, [`WouldBlock`](io::ErrorKind::WouldBlock) among them.
    #[inline]
    pub fn read(&mut self, stream: &Source, pool: &BufferPool) -> io::Result<BytesMut> {
        if self.bits & IS_FLOODED != 0 {
            return self.read_flood(stream, pool);
        }
        let mut buffer = pool.take_large();
        let result = socket::receive(stream, &mut buffer);
        let was_full = self.bits & WAS_FULL != 0;
        self.bits &= !WAS_FULL;
        if buffer.len() >= pool.buffer_size() {
            if buffer.len() == pool.large_size() {
                self.bits |= if was_full { IS_FLOODED } else { WAS_FULL };
            }
            self.start();
            return Ok(buffer);
        }
        let copy = result.map(|count| {
            self.note_short_read();
            let mut copy = pool.take_for(count);
            copy.extend_from_slice(&buffer);
            copy
        });
        pool.give_large(buffer);
        copy
    }

    #[inline(never)]
    fn read_flood(&mut self, stream: &Source, pool: &BufferPool) -> io::Result<BytesMut> {
        let mut buffer = pool.take_huge();
        let result = socket::receive(stream, &mut buffer);
        if buffer.len() >= pool.huge_size() / 4 {
            return Ok(buffer);
        }
        let copy = result.map(|count| {
            self.bits &= !IS_FLOODED;
            let mut copy = pool.take_for(count);
            copy.extend_from_slice(&buffer);
            copy
        });
        pool.give(buffer);
        copy
    }

    /// The most that the next [`read`](Self::read) takes.
    #[inline]
    pub(super) fn room(self, pool: &BufferPool) -> usize {
        match self.bits & IS_FLOODED {
            0 => pool.large_size(),
            _ => pool.huge_size(),
        }
    }
}
