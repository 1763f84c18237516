use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use bytes::{Buf, BytesMut};

use super::Batch;
use super::aligned::AlignedBuffers;
use super::pipes::Pipes;
use super::small::SmallBuffers;

const DEFAULT_BUFFER_SIZE: usize = 32 * 1024;
const MAX_SPARE_BUFFERS: usize = 256;
/// A large buffer has the size of this many receive buffers.
const LARGE_FACTOR: usize = 4;
const MAX_SPARE_LARGE_BUFFERS: usize = 16;
const MAX_SPARE_HUGE_BUFFERS: usize = 4;
const MAX_SPARE_BATCHES: usize = 1024;
/// A batch that once held a long list is freed, so that the pool stays small.
const MAX_SPARE_BATCH_CHUNKS: usize = 16;

/// One loop's receive buffers, all of one size; smaller ones for copies; and ones of four and eight
/// times the size, for [`BulkReads`](crate::BulkReads). Clones share the pool.
///
/// The pool allocates when it is empty. It keeps at most 256 spare receive buffers, 24 larger ones,
/// and 2 MiB of the smaller ones. It hands out the one that it was given last, which is the
/// likeliest to be in the cache.
#[derive(Clone)]
pub struct BufferPool(Rc<Spares>);

struct Spares {
    buffer_size: usize,
    buffers: RefCell<AlignedBuffers>,
    large: RefCell<AlignedBuffers>,
    huge: RefCell<AlignedBuffers>,
    small: RefCell<SmallBuffers>,
    batches: RefCell<Vec<Batch>>,
    pipes: Arc<Pipes>,
}

impl BufferPool {
    /// A pool of buffers of `buffer_size` bytes, brought into the range from 1 B to 1 MiB.
    /// The default pool has buffers of 32 KiB.
    pub fn new(buffer_size: usize) -> Self {
        let buffer_size = buffer_size.clamp(1, 1 << 20);
        Self(Rc::new(Spares {
            buffer_size,
            buffers: AlignedBuffers::new(buffer_size, MAX_SPARE_BUFFERS).into(),
            large: AlignedBuffers::new(LARGE_FACTOR * buffer_size, MAX_SPARE_LARGE_BUFFERS).into(),
            huge: AlignedBuffers::new(huge_size(buffer_size), MAX_SPARE_HUGE_BUFFERS).into(),
            small: RefCell::default(),
            batches: RefCell::default(),
            pipes: Arc::default(),
        }))
    }

    /// The capacity of every receive buffer.
    #[inline]
    pub fn buffer_size(&self) -> usize {
        self.0.buffer_size
    }

    /// An empty buffer with a capacity of [`buffer_size`](Self::buffer_size).
    #[inline]
    pub fn take(&self) -> BytesMut {
        self.0.buffers.borrow_mut().take()
    }

    #[inline]
    pub(crate) fn large_size(&self) -> usize {
        LARGE_FACTOR * self.buffer_size()
    }

    #[inline]
    pub(crate) fn take_large(&self) -> BytesMut {
        self.0.large.borrow_mut().take()
    }

    #[inline]
    pub(crate) fn huge_size(&self) -> usize {
        huge_size(self.buffer_size())
    }

    #[inline]
    pub(crate) fn take_huge(&self) -> BytesMut {
        self.0.huge.borrow_mut().take()
    }

    /// `buffer` must be as [`take_large`](Self::take_large) made it, but for its length.
    #[inline]
    pub(crate) fn give_large(&self, mut buffer: BytesMut) {
        buffer.clear();
        self.0.large.borrow_mut().give(buffer);
    }

    /// An empty buffer for a message of `len` bytes, or of [`buffer_size`](Self::buffer_size) if
    /// that is less. It is a receive buffer only if the pool [hands that over](Self::hands_over).
    #[inline]
    pub fn take_for(&self, len: usize) -> BytesMut {
        if self.hands_over(len) {
            self.take()
        } else {
            self.0.small.borrow_mut().take(len)
        }
    }

    /// Keeps `buffer` for reuse if it is of one of the pool's sizes and nobody else refers to it.
    #[inline]
    pub fn give(&self, mut buffer: BytesMut) {
        buffer.advance(buffer.len());
        // Only a sole owner can take back what it has advanced over.
        let is_unshared = grow(&mut buffer);
        // A whole buffer has now found all its room. A slice finds it a byte at a time.
        if grow(&mut buffer) && !self.widen_slice(&mut buffer) {
            return;
        }
        let spares = &*self.0;
        if buffer.capacity() == spares.buffer_size {
            spares.buffers.borrow_mut().give(buffer);
        } else if is_unshared {
            if spares.buffers.borrow().fits(&buffer) {
                spares.buffers.borrow_mut().give(buffer);
            } else if spares.large.borrow().fits(&buffer) {
                spares.large.borrow_mut().give(buffer);
            } else if buffer.capacity() > spares.buffer_size && spares.huge.borrow().fits(&buffer) {
                spares.huge.borrow_mut().give(buffer);
            } else {
                spares.small.borrow_mut().give(buffer);
            }
        }
    }

    /// Returns whether the last `slice` of an allocation has become the whole of it. A part must
    /// not be kept, since it would pin all the rest.
    #[inline(never)]
    fn widen_slice(&self, slice: &mut BytesMut) -> bool {
        let sizes = [self.huge_size(), self.large_size(), self.buffer_size()];
        sizes.into_iter().any(|size| slice.try_reclaim(size));
        // The room may have stopped short of the padding in front.
        grow(slice);
        !grow(slice)
    }

    /// Whether a read of `len` bytes should keep the buffer that it landed in: from a quarter of
    /// a buffer up. A smaller one is copied out, so that a kept message pins little.
    #[inline]
    pub fn hands_over(&self, len: usize) -> bool {
        len >= self.buffer_size() / 4
    }

    /// Takes the bytes that a read left in `buffer`, as [`hands_over`](Self::hands_over) decides,
    /// and leaves an empty pool buffer in its place.
    #[inline(always)]
    pub fn claim(&self, buffer: &mut BytesMut) -> BytesMut {
        if self.hands_over(buffer.len()) {
            return std::mem::replace(buffer, self.take());
        }
        let mut copy = self.0.small.borrow_mut().take(buffer.len());
        copy.extend_from_slice(buffer);
        buffer.clear();
        copy
    }

    pub(super) fn pipes(&self) -> &Arc<Pipes> {
        &self.0.pipes
    }

    /// Whether a few pipes stay open between uses, which at first they do not. It is for the engine,
    /// and returns the earlier setting.
    #[doc(hidden)]
    pub fn keep_spare_pipes(&self, keep: bool) -> bool {
        self.0.pipes.keep_spares(keep)
    }

    /// An empty batch.
    #[inline]
    pub fn batch(&self) -> Batch {
        self.0.batches.borrow_mut().pop().unwrap_or_default()
    }

    /// Keeps `batch`, and any buffers still in it, for reuse.
    #[inline(always)]
    pub fn give_batch(&self, mut batch: Batch) {
        if !batch.is_empty() {
            batch.advance(usize::MAX, self);
        }
        let mut batches = self.0.batches.borrow_mut();
        if batches.len() < MAX_SPARE_BATCHES && batch.chunk_capacity() <= MAX_SPARE_BATCH_CHUNKS {
            batches.push(batch);
        }
    }
}

/// A little under sixteen buffers. TCP sends in packets of just under 64 KiB, so whoever passes on a
/// round 512 KiB pays for a ninth, tiny one.
fn huge_size(buffer_size: usize) -> usize {
    16 * buffer_size - buffer_size / 16
}

/// Whether the empty `buffer` has found more room in its own allocation.
#[inline]
fn grow(buffer: &mut BytesMut) -> bool {
    buffer.try_reclaim(buffer.capacity() + 1)
}

impl Default for BufferPool {
    fn default() -> Self {
        Self::new(DEFAULT_BUFFER_SIZE)
    }
}

impl fmt::Debug for BufferPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferPool")
            .field("buffer_size", &self.buffer_size())
            .field("large", &self.0.large.borrow().len())
            .field("small", &self.0.small.borrow().len())
            .field("spare", &self.0.buffers.borrow().len())
            .finish()
    }
}
