use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use bytes::{Buf, BytesMut};

use super::Batch;
use super::pipes::Pipes;
use super::small::SmallBuffers;

const DEFAULT_BUFFER_SIZE: usize = 32 * 1024;
const MAX_SPARE_BUFFERS: usize = 256;
const MAX_SPARE_BATCHES: usize = 1024;
/// A batch that once held a long list is freed, so that the pool stays small.
const MAX_SPARE_BATCH_CHUNKS: usize = 16;

/// One loop's receive buffers, all of one size, and smaller ones for copies. Clones share the pool.
///
/// The pool allocates when it is empty. It keeps at most 256 spare receive buffers, and 2 MiB of
/// the smaller ones. It hands out the one that it was given last, which is the likeliest to be in
/// the cache.
#[derive(Clone)]
pub struct BufferPool(Rc<Spares>);

struct Spares {
    buffer_size: usize,
    buffers: RefCell<Vec<BytesMut>>,
    small: RefCell<SmallBuffers>,
    batches: RefCell<Vec<Batch>>,
    pipes: Arc<Pipes>,
}

impl BufferPool {
    /// A pool of buffers of `buffer_size` bytes, brought into the range from 1 B to 1 MiB.
    /// The default pool has buffers of 32 KiB.
    pub fn new(buffer_size: usize) -> Self {
        Self(Rc::new(Spares {
            buffer_size: buffer_size.clamp(1, 1 << 20),
            buffers: RefCell::default(),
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
        let spare = self.0.buffers.borrow_mut().pop();
        spare.unwrap_or_else(|| BytesMut::with_capacity(self.buffer_size()))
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
        let size = self.buffer_size();
        // Only a sole owner can take back what it has advanced over.
        let is_unshared = grow(&mut buffer);
        // A slice grows piecemeal. It would pin all the rest of its allocation.
        if grow(&mut buffer) && (!buffer.try_reclaim(size) || grow(&mut buffer)) {
            return;
        }
        if buffer.capacity() == size {
            let mut buffers = self.0.buffers.borrow_mut();
            if buffers.len() < MAX_SPARE_BUFFERS {
                buffers.push(buffer);
            }
        } else if is_unshared {
            self.0.small.borrow_mut().give(buffer);
        }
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
            .field("small", &self.0.small.borrow().len())
            .field("spare", &self.0.buffers.borrow().len())
            .finish()
    }
}
