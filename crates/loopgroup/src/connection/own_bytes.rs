//! Counts the bytes in a write queue that the connection's own input caused.
//!
//! An exact count would need a list of ranges. Two buckets do, in constant space: the older one
//! drains with the bytes that were queued when it was closed, and then the newer one takes its
//! place. The count is exact if all bytes are own ones. Otherwise it is too high, but forgets a
//! byte by the time the queue has turned over twice.

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OwnBytes {
    older: u32,
    newer: u32,
    /// The older bucket's bytes are all among this many at the front of the queue.
    older_span: u32,
}

impl OwnBytes {
    #[inline]
    pub(super) fn add(&mut self, count: usize) {
        self.newer = self.newer.saturating_add(narrow(count));
    }

    /// Takes back bytes that were just added.
    #[inline]
    pub(super) fn subtract(&mut self, count: usize) {
        self.newer = self.newer.saturating_sub(narrow(count));
    }

    /// `count` bytes have left the queue, and `left` remain.
    #[inline]
    pub(super) fn on_sent(&mut self, count: usize, left: usize) {
        self.older_span = self.older_span.saturating_sub(narrow(count));
        if self.older_span == 0 {
            self.older = std::mem::take(&mut self.newer);
            self.older_span = narrow(left);
        }
        self.older = self.older.min(self.older_span);
    }

    /// Of the `queued` bytes. If a bucket has overflowed, all of them count.
    pub(super) fn count(&self, queued: usize) -> usize {
        match self.older.saturating_add(self.newer) {
            u32::MAX => queued,
            count => queued.min(count as usize),
        }
    }
}

#[inline]
fn narrow(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
