//! Spare receive buffers of one size, each of which starts on a cache line.
//!
//! The kernel copies with `rep movsb`. On AMD's Zen 3 that is several times slower if the target
//! lies 1 to 31 bytes further into its page than the source, and the C library aligns to only 16.
//! An unlucky buffer doubles the cost of a large echo.

use bytes::{Buf, BytesMut};

const CACHE_LINE: usize = 64;
const MAX_GUESSES: usize = 4;

pub(super) struct AlignedBuffers {
    size: usize,
    spares: Vec<BytesMut>,
    max_spares: usize,
}

impl AlignedBuffers {
    pub(super) fn new(size: usize, max_spares: usize) -> Self {
        Self {
            size,
            spares: Vec::new(),
            max_spares,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.spares.len()
    }

    #[inline]
    pub(super) fn take(&mut self) -> BytesMut {
        self.spares.pop().unwrap_or_else(|| allocate(self.size))
    }

    /// Whether the empty `buffer`, which is the whole of its allocation, belongs here.
    #[inline]
    pub(super) fn fits(&self, buffer: &BytesMut) -> bool {
        let excess = buffer.capacity().wrapping_sub(self.size);
        excess == 0 || excess == padding(buffer)
    }

    /// `buffer` must [fit](Self::fits).
    #[inline(always)]
    pub(super) fn give(&mut self, buffer: BytesMut) {
        if self.spares.len() < self.max_spares {
            self.spares.push(last_part(buffer, self.size));
        }
    }
}

/// The distance from the start of `bytes` to the next cache line.
#[inline]
fn padding(bytes: &[u8]) -> usize {
    bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE
}

/// Leaves `size` bytes of room in the empty `buffer`. It has under a cache line more.
#[inline]
fn last_part(mut buffer: BytesMut, size: usize) -> BytesMut {
    let excess = buffer.capacity() - size;
    if buffer.capacity() >= CACHE_LINE {
        // A fixed length needs no call of `memset`.
        buffer.extend_from_slice(&[0; CACHE_LINE]);
    }
    buffer.resize(excess, 0);
    buffer.advance(excess);
    buffer
}

/// A `BytesMut` cannot give up room at its end, so its padding must be guessed before its address
/// is known. Most allocators align a large block anyway, and the C library hands the block that was
/// just freed out again.
#[inline(never)]
fn allocate(size: usize) -> BytesMut {
    let mut guess = 0;
    for _ in 0..MAX_GUESSES {
        let buffer = BytesMut::with_capacity(size + guess);
        if padding(&buffer) == guess {
            return last_part(buffer, size);
        }
        guess = padding(&buffer);
    }
    BytesMut::with_capacity(size)
}
