use std::collections::VecDeque;

use bytes::BytesMut;

use super::panics::Panics;
use super::{BufferPool, Chunk};

/// Below this size, copying a chunk is cheaper than giving it an `iovec` of its own.
const COALESCE_BELOW: usize = 512;

/// Bytes to send, in order, as a list of chunks. No chunk in it is empty.
///
/// The bytes stay at their addresses when a batch is moved, so a backend that owns a batch can
/// lend them to the kernel.
///
/// # Panics
///
/// A chunk's [owner](bytes::Bytes::from_owner) may panic when it is dropped. Advancing or dropping
/// a batch finishes its work first, and then passes the panic on. If there were several, the
/// payload is a `Vec<Box<dyn Any + Send>>` of them all.
#[derive(Debug, Default)]
pub struct Batch(Box<Chunks>);

#[derive(Debug, Default)]
struct Chunks {
    list: VecDeque<Chunk>,
    bytes: usize,
}

impl Drop for Chunks {
    fn drop(&mut self) {
        let mut panics = Panics::default();
        for chunk in self.list.drain(..) {
            panics.catch(|| drop(chunk));
        }
        panics.resume();
    }
}

impl Batch {
    /// The most chunks that a backend passes to one system call: the smallest `IOV_MAX` in use.
    pub const MAX_SLICES: usize = 1024;

    /// An empty batch. [`BufferPool::batch`] gives one without allocating.
    pub fn new() -> Self {
        Self::default()
    }

    /// The count of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.bytes
    }

    /// Whether there is nothing to send.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.bytes == 0
    }

    /// The bytes, chunk by chunk.
    #[inline]
    pub fn slices(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.list.iter().map(|chunk| &**chunk)
    }

    /// Adds `chunk` at the end. Runs of small chunks are merged, so that a batch's memory stays
    /// in proportion to its [`len`](Self::len).
    #[inline]
    pub fn push(&mut self, chunk: impl Into<Chunk>) {
        let chunk = chunk.into();
        if chunk.is_empty() {
            return;
        }
        self.0.bytes += chunk.len();
        match self.0.list.back_mut() {
            Some(last) if chunk.len() < COALESCE_BELOW => {
                if let Some(merged) = merge(last, &chunk) {
                    self.0.list.push_back(merged.into());
                }
            }
            _ => self.0.list.push_back(chunk),
        }
    }

    /// Moves all of `later` to the end of this batch.
    pub fn append(&mut self, later: &mut Batch) {
        self.0.bytes += std::mem::take(&mut later.0.bytes);
        self.0.list.append(&mut later.0.list);
    }

    /// Drops the first `count` bytes, or all if there are fewer. Spent buffers go to `pool`.
    #[inline]
    pub fn advance(&mut self, count: usize, pool: &BufferPool) {
        let mut left = count.min(self.0.bytes);
        self.0.bytes -= left;
        let mut panics = Panics::default();
        while let Some(first) = self.0.list.front_mut() {
            if left < first.len() {
                first.advance(left);
                break;
            }
            left -= first.len();
            if let Some(chunk) = self.0.list.pop_front() {
                chunk.recycle(pool, &mut panics);
            }
        }
        panics.resume();
    }

    /// How many chunks it has room for.
    pub(super) fn chunk_capacity(&self) -> usize {
        self.0.list.capacity()
    }
}

/// Copies `small` into the spare room of `last`, or else into a new buffer that is returned.
fn merge(last: &mut Chunk, small: &[u8]) -> Option<BytesMut> {
    let next_capacity = (2 * last.len()).clamp(COALESCE_BELOW, 16 * 1024);
    if let Some(buffer) = last.as_unique()
        && buffer.capacity() - buffer.len() >= small.len()
    {
        buffer.extend_from_slice(small);
        return None;
    }
    let mut buffer = BytesMut::with_capacity(next_capacity);
    buffer.extend_from_slice(small);
    Some(buffer)
}

impl<C: Into<Chunk>> FromIterator<C> for Batch {
    fn from_iter<I: IntoIterator<Item = C>>(chunks: I) -> Self {
        let mut batch = Self::new();
        chunks.into_iter().for_each(|chunk| batch.push(chunk));
        batch
    }
}
