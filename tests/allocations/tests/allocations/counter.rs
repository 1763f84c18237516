//! An allocator that counts for each thread, so that tests can run side by side.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static COUNT: Cell<usize> = const { Cell::new(0) });
thread_local!(static HELD: Cell<isize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: Every call goes to `System`; the provided `realloc` and `alloc_zeroed` call these two.
// The counts have no destructor and need no allocation, so they work whenever a thread does.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        HELD.set(HELD.get() + layout.size() as isize);
        // SAFETY: The caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: The caller keeps the same contract, and the block came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// How often this thread has allocated.
pub(crate) fn allocations() -> usize {
    COUNT.get()
}

/// The bytes that this thread has allocated, less those that it has freed.
pub(crate) fn bytes_held() -> isize {
    HELD.get()
}
