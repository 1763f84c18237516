//! A ring of pool buffers, from which the kernel picks one for each receive.

use std::{io, mem, slice};

use io_uring::types::BufRingEntry;
use loopgroup_core::{BufferPool, BytesMut};
use memmap2::MmapMut;

use super::diagnosis::Call;
use super::request::{Completion, Group};
use super::ring::Ring;

/// The kernel's `IOU_PBUF_RING_INC`.
const FILL_INCREMENTALLY: u16 = 2;

/// There are no more ids than entries, and an id is offered again only after a completion has
/// given it back. So an offer never overwrites an entry that the kernel has yet to use.
pub(super) struct BufferRing {
    group: Group,
    /// It holds the entries. The kernel pins the pages, so it may be unmapped at any time.
    _mapping: MmapMut,
    entries: *mut BufRingEntry,
    entry_count: u16,
    tail: u16,
    /// By index. Each is empty as far as Rust knows; the kernel writes to its spare room.
    buffers: Vec<BytesMut>,
    /// The indices that the kernel does not have. The buffer of one may have been handed over.
    idle: Vec<u16>,
    /// How many buffers the kernel gets: what demand has called for so far.
    quota: usize,
    /// How much of the oldest packed buffer has been claimed.
    claimed: usize,
    pool: BufferPool,
}

impl BufferRing {
    /// # Safety
    ///
    /// Call [`leak`](Self::leak) before the drop, unless `ring` has no receive in flight by then
    /// and is not entered again. [Claim](Self::claim) only `ring`'s completions, and all in order.
    pub(super) unsafe fn register(
        ring: &Ring,
        group: Group,
        max_buffers: u16,
        pool: &BufferPool,
    ) -> io::Result<Self> {
        let entry_count = max_buffers.next_power_of_two();
        let mut mapping = MmapMut::map_anon(usize::from(entry_count) * size_of::<BufRingEntry>())?;
        let entries = mapping.as_mut_ptr();
        // The kernel goes through all that is on offer, so more than is needed only cools the cache.
        let (first_quota, flags) = match group {
            Group::Whole => (4, 0),
            Group::Packed => (2, FILL_INCREMENTALLY),
        };
        let this = Self {
            group,
            claimed: 0,
            _mapping: mapping,
            entries: entries.cast(),
            entry_count,
            tail: 0,
            buffers: (0..max_buffers).map(|_| BytesMut::new()).collect(),
            idle: (0..max_buffers).collect(),
            quota: max_buffers.min(first_quota).into(),
            pool: pool.clone(),
        };
        let (kernel, address) = (ring.submitter(), entries as u64);
        // SAFETY: The mapping is aligned to a page, and holds `entry_count` entries.
        unsafe { kernel.register_buf_ring_with_flags(address, entry_count, group as u16, flags) }
            .map_err(|error| Call::Register.failed(error))?;
        Ok(this)
    }

    /// How many buffers are on offer, or named by a completion that has not been claimed.
    #[inline]
    pub(super) fn lent(&self) -> usize {
        self.buffers.len() - self.idle.len()
    }

    /// Follows a receive that found no buffer. Returns how many the next refill will have on offer.
    pub(super) fn raise_quota(&mut self) -> usize {
        self.quota = self.buffers.len().min(2 * self.quota);
        self.quota
    }

    /// Takes the bytes that a receive left, if it used a buffer of this ring.
    #[inline(always)]
    pub(super) fn claim(&mut self, receive: Completion) -> Option<BytesMut> {
        match receive.buffer().filter(|(group, _)| *group == self.group)? {
            (Group::Whole, index) => Some(self.claim_whole(index, &receive)),
            (Group::Packed, index) => self.claim_packed(index, &receive),
        }
    }

    /// The bytes are always copied: a part that was handed over would pin all of its buffer.
    #[inline(always)]
    fn claim_packed(&mut self, index: u16, receive: &Completion) -> Option<BytesMut> {
        // Before Linux 7.0, an end of input seems to give the buffer back, though it does not.
        let count = receive.result().ok().filter(|count| *count > 0)?;
        let buffer = &mut self.buffers[usize::from(index)];
        assert!(self.claimed + count <= buffer.capacity());
        let start = buffer.spare_capacity_mut().as_ptr().cast::<u8>();
        // SAFETY: The kernel fills a buffer in the order of the completions. So it wrote these
        // bytes, and writes only behind them until the buffer is offered again.
        let bytes = unsafe { slice::from_raw_parts(start.wrapping_add(self.claimed), count) };
        let mut copy = self.pool.take_for(count);
        copy.extend_from_slice(bytes);
        self.claimed += count;
        if !receive.keeps_buffer() {
            self.claimed = 0;
            self.idle.push(index);
        }
        Some(copy)
    }

    #[inline(always)]
    fn claim_whole(&mut self, index: u16, receive: &Completion) -> BytesMut {
        let buffer = &mut self.buffers[usize::from(index)];
        let count = receive.result().unwrap_or(0);
        assert!(count <= buffer.capacity());
        // SAFETY: The completion says that the kernel wrote `count` bytes, and is done with them.
        unsafe { buffer.set_len(count) };
        self.idle.push(index);
        if self.pool.hands_over(count) {
            // Its place is filled as late as can be, when this very buffer may be back in the pool.
            return mem::take(buffer);
        }
        self.pool.claim(buffer)
    }

    #[inline]
    fn offer(&mut self, index: u16) {
        let buffer = &mut self.buffers[usize::from(index)];
        if buffer.capacity() == 0 {
            *buffer = self.pool.take();
        }
        let room = buffer.spare_capacity_mut();
        let position = usize::from(self.tail & (self.entry_count - 1));
        // SAFETY: The entry is within the mapping, and the kernel reads it only once published.
        // The first entry also holds the ring's tail, in a field that the setters leave alone.
        let entry = unsafe { &mut *self.entries.wrapping_add(position) };
        entry.set_addr(room.as_mut_ptr() as u64);
        entry.set_len(room.len() as u32);
        entry.set_bid(self.group.buffer_id(index));
        self.tail = self.tail.wrapping_add(1);
    }

    /// Offers buffers up to the quota. Once a turn, so that a pause is seen before they are used.
    #[inline]
    pub(super) fn refill(&mut self) {
        for _ in self.lent()..self.quota {
            if let Some(index) = self.idle.pop() {
                self.offer(index);
            }
        }
        // SAFETY: `entries` is the start of the ring, and each entry up to the tail is filled in.
        unsafe { BufRingEntry::publish_tail(self.entries, self.tail) };
    }

    /// Leaves the buffers to the kernel for good.
    pub(super) fn leak(&mut self) {
        self.idle.clear();
        mem::forget(mem::take(&mut self.buffers));
    }
}

impl Drop for BufferRing {
    fn drop(&mut self) {
        for buffer in self.buffers.drain(..) {
            self.pool.give(buffer);
        }
    }
}
