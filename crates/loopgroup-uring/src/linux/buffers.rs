//! The ring of pool buffers from which the kernel picks one for each receive.

use std::{io, mem};

use io_uring::types::BufRingEntry;
use loopgroup_core::{BufferPool, BytesMut};
use memmap2::MmapMut;

use super::diagnosis::Call;
use super::request::{BUFFER_GROUP, Completion};
use super::ring::Ring;

const FIRST_QUOTA: usize = 4;

/// There are no more ids than entries, and an id is offered again only after a completion has
/// named it. So an offer never overwrites an entry that the kernel has yet to use.
pub(super) struct BufferRing {
    /// It holds the entries. The kernel pins the pages, so it may be unmapped at any time.
    _mapping: MmapMut,
    entries: *mut BufRingEntry,
    entry_count: u16,
    tail: u16,
    /// By buffer id. Each is empty as far as Rust knows; the kernel writes to its spare room.
    buffers: Vec<BytesMut>,
    /// The ids that the kernel does not have. The buffer of one may have been handed over.
    idle: Vec<u16>,
    /// How many buffers the kernel gets: what demand has called for so far.
    quota: usize,
    pool: BufferPool,
}

impl BufferRing {
    /// # Safety
    ///
    /// Call [`leak`](Self::leak) before the drop, unless `ring` has no receive in flight by then
    /// and is not entered again. Pass only `ring`'s completions to [`claim`](Self::claim).
    pub(super) unsafe fn register(
        ring: &Ring,
        max_buffers: u16,
        pool: &BufferPool,
    ) -> io::Result<Self> {
        let entry_count = max_buffers.next_power_of_two();
        let mut mapping = MmapMut::map_anon(usize::from(entry_count) * size_of::<BufRingEntry>())?;
        let entries = mapping.as_mut_ptr();
        let this = Self {
            _mapping: mapping,
            entries: entries.cast(),
            entry_count,
            tail: 0,
            buffers: (0..max_buffers).map(|_| BytesMut::new()).collect(),
            idle: (0..max_buffers).collect(),
            quota: FIRST_QUOTA.min(max_buffers.into()),
            pool: pool.clone(),
        };
        let (kernel, address) = (ring.submitter(), entries as u64);
        // SAFETY: The mapping is aligned to a page, and holds `entry_count` entries.
        unsafe { kernel.register_buf_ring_with_flags(address, entry_count, BUFFER_GROUP, 0) }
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

    /// Takes the bytes that a receive left, if it used a buffer.
    #[inline(always)]
    pub(super) fn claim(&mut self, receive: Completion) -> Option<BytesMut> {
        let id = receive.buffer_id()?;
        let buffer = &mut self.buffers[usize::from(id)];
        let count = receive.result().unwrap_or(0);
        assert!(count <= buffer.capacity());
        // SAFETY: The completion says that the kernel wrote `count` bytes, and is done with them.
        unsafe { buffer.set_len(count) };
        self.idle.push(id);
        if self.pool.hands_over(count) {
            // Its place is filled as late as can be, when this very buffer may be back in the pool.
            return Some(mem::take(buffer));
        }
        Some(self.pool.claim(buffer))
    }

    #[inline]
    fn offer(&mut self, id: u16) {
        let buffer = &mut self.buffers[usize::from(id)];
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
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
    }

    /// Offers buffers up to the quota. Once a turn, so that a pause is seen before they are used.
    #[inline]
    pub(super) fn refill(&mut self) {
        for _ in self.lent()..self.quota {
            if let Some(id) = self.idle.pop() {
                self.offer(id);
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
