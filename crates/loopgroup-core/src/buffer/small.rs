//! Spare buffers for small messages. A turn frees dozens at once, which overflows the allocator's
//! own cache.

use bytes::BytesMut;

/// The sizes are the powers of two from this one.
const SMALLEST: usize = 64;
const SIZES: usize = 8;
const MAX_SPARES_OF_A_SIZE: usize = 128;

#[derive(Default)]
pub(super) struct SmallBuffers([Vec<BytesMut>; SIZES]);

impl SmallBuffers {
    /// An empty buffer with room for `len` bytes: 64, or else less than twice as many.
    #[inline(always)]
    pub(super) fn take(&mut self, len: usize) -> BytesMut {
        let size = len.max(SMALLEST).next_power_of_two();
        match self.spares_of(size) {
            Some(spares) => spares
                .pop()
                .unwrap_or_else(|| BytesMut::with_capacity(size)),
            None => BytesMut::with_capacity(len),
        }
    }

    /// `buffer` must be empty, and the whole of its allocation.
    #[inline(always)]
    pub(super) fn give(&mut self, buffer: BytesMut) {
        if let Some(spares) = self.spares_of(buffer.capacity())
            && spares.len() < MAX_SPARES_OF_A_SIZE
        {
            spares.push(buffer);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    #[inline]
    fn spares_of(&mut self, size: usize) -> Option<&mut Vec<BytesMut>> {
        let is_a_size = size.is_power_of_two() && size >= SMALLEST;
        is_a_size.then(|| self.0.get_mut((size / SMALLEST).ilog2() as usize))?
    }
}
