//! The io_uring floors' receive buffers. They are never freed, so the kernel may always write them.

use std::io;

use io_uring::types::BufRingEntry;
use io_uring::{Submitter, cqueue};

use crate::BUFFER_SIZE;

pub(super) const GROUP: u16 = 0;
/// The kernel's `IOU_PBUF_RING_INC`.
const FILL_INCREMENTALLY: u16 = 2;

#[derive(Clone, Copy)]
pub(crate) enum Layout {
    /// A buffer for each read, and few enough to stay in the cache.
    Whole,
    /// A few large buffers that the kernel fills read by read, so that small reads never use them
    /// up. It needs Linux 6.12.
    Packed,
}

#[derive(Clone)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

#[repr(C, align(4096))]
struct Page([u8; 4096]);

struct Buffer {
    start: *mut u8,
    filled: usize,
    /// Its pieces that have yet to be sent, and one more while the kernel has it.
    holds: u32,
}

/// What one read left in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) start: *const u8,
    pub(super) length: u32,
    id: u16,
}

pub(super) struct Buffers {
    entries: *mut BufRingEntry,
    buffers: Vec<Buffer>,
    size: usize,
    tail: u16,
    /// The bytes that the kernel may fill.
    room: usize,
    layout: Layout,
}

impl Buffers {
    pub(super) fn register(kernel: &Submitter<'_>, layout: Layout) -> io::Result<Self> {
        let (count, size, flags) = match layout {
            Layout::Whole => (64, BUFFER_SIZE, 0),
            Layout::Packed => (8, 8 * BUFFER_SIZE, FILL_INCREMENTALLY),
        };
        assert!(usize::from(count) * size_of::<BufRingEntry>() <= size_of::<Page>());
        // A line more than a buffer, so that small messages do not all meet in one cache set.
        let lines = size / size_of::<CacheLine>() + 1;
        let memory = vec![CacheLine([0; 64]); lines * usize::from(count)].leak();
        let buffer = |memory: &mut [CacheLine]| Buffer {
            start: memory.as_mut_ptr().cast(),
            filled: 0,
            holds: 0,
        };
        let mut buffers = Self {
            entries: Box::into_raw(Box::new(Page([0; 4096]))).cast(),
            buffers: memory.chunks_mut(lines).map(buffer).collect(),
            size,
            tail: 0,
            room: 0,
            layout,
        };
        let entries = buffers.entries as u64;
        // SAFETY: The entries fill the start of a page that is never freed.
        unsafe { kernel.register_buf_ring_with_flags(entries, count, GROUP, flags) }?;
        (0..count).for_each(|id| buffers.offer(id));
        Ok(buffers)
    }

    /// How many full reads the kernel has room for.
    pub(super) fn reads_on_offer(&self) -> usize {
        self.room.div_ceil(BUFFER_SIZE)
    }

    /// The piece that a receive of `length` bytes left, if it used a buffer.
    pub(super) fn take(&mut self, length: u32, flags: u32) -> Option<Piece> {
        let id = cqueue::buffer_select(flags)?;
        self.room -= match self.layout {
            Layout::Whole => self.size,
            Layout::Packed if length == 0 => return None,
            Layout::Packed => length as usize,
        };
        let buffer = &mut self.buffers[usize::from(id)];
        let start = buffer.start.wrapping_add(buffer.filled);
        buffer.filled += length as usize;
        buffer.holds += u32::from(cqueue::buffer_more(flags));
        Some(Piece { start, length, id })
    }

    pub(super) fn give_back(&mut self, piece: Piece) {
        let buffer = &mut self.buffers[usize::from(piece.id)];
        buffer.holds -= 1;
        if buffer.holds == 0 {
            self.offer(piece.id);
        }
    }

    fn offer(&mut self, id: u16) {
        let position = usize::from(self.tail) & (self.buffers.len() - 1);
        let buffer = &mut self.buffers[usize::from(id)];
        (buffer.filled, buffer.holds) = (0, 1);
        // SAFETY: The entry is within the page, and is not on offer, since fewer than all are.
        let entry = unsafe { &mut *self.entries.wrapping_add(position) };
        entry.set_addr(buffer.start as u64);
        entry.set_len(self.size as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        self.room += self.size;
        // SAFETY: `entries` is the start of the ring, and each entry up to the tail is filled in.
        unsafe { BufRingEntry::publish_tail(self.entries, self.tail) };
    }
}
