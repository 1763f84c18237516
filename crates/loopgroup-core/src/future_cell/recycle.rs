//! Keeps the memory of finished futures for the next ones, on threads that run a loop.
//!
//! A turn spawns and ends more futures than the allocator's own cache holds. Past that cache,
//! allocating and freeing take longer than all the rest of a spawn.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::NonNull;

/// Sizes are rounded up to a multiple of this, which is also the most alignment that is recycled.
const STEP: usize = 16;
const SIZES: usize = 64;
/// What one thread keeps at most, in bytes.
const MAX_SPARE: usize = 512 * 1024;

/// The start of a spare block holds the link to the next.
type Link = Option<NonNull<u8>>;

struct Spares {
    /// A list for each size.
    first: [Cell<Link>; SIZES],
    /// How many more bytes may be kept. It is zero without a [`Recycling`].
    room: Cell<usize>,
    guards: Cell<usize>,
}

thread_local! {
    static SPARES: Spares = const {
        Spares {
            first: [const { Cell::new(None) }; SIZES],
            room: Cell::new(0),
            guards: Cell::new(0),
        }
    };
}

/// This thread recycles cells while one of these lives. The last frees what was kept.
pub struct Recycling(PhantomData<*const ()>);

impl Default for Recycling {
    fn default() -> Self {
        SPARES.with(|spares| {
            if spares.guards.replace(spares.guards.get() + 1) == 0 {
                spares.room.set(MAX_SPARE);
            }
        });
        Self(PhantomData)
    }
}

impl Drop for Recycling {
    fn drop(&mut self) {
        SPARES.with(|spares| {
            if spares.guards.replace(spares.guards.get() - 1) > 1 {
                return;
            }
            for list in 0..SIZES {
                while let Some(block) = spares.pop(list) {
                    // SAFETY: The block was allocated with its list's layout, and is unused.
                    unsafe { alloc::dealloc(block.as_ptr(), layout_of(list)) }
                }
            }
            spares.room.set(0);
        });
    }
}

impl Spares {
    #[inline]
    fn pop(&self, list: usize) -> Link {
        let block = self.first[list].get()?;
        // SAFETY: `free` wrote a link there, and nothing has used the block since.
        self.first[list].set(unsafe { block.cast::<Link>().read() });
        self.room.set(self.room.get() + layout_of(list).size());
        Some(block)
    }
}

#[inline]
const fn layout_of(list: usize) -> Layout {
    match Layout::from_size_align((list + 1) * STEP, STEP) {
        Ok(layout) => layout,
        Err(_) => unreachable!(),
    }
}

/// The list for blocks that hold a `T`, if there is one, and their layout.
const fn class_of<T>() -> (Option<usize>, Layout) {
    let list = (size_of::<T>() - 1) / STEP;
    if list < SIZES && align_of::<T>() <= STEP {
        (Some(list), layout_of(list))
    } else {
        (None, Layout::new::<T>())
    }
}

/// Room for a `T`. One of no size does not compile.
#[inline]
pub(super) fn allocate<T>() -> NonNull<T> {
    let (list, layout) = const { class_of::<T>() };
    let spare = list.and_then(|list| SPARES.with(|spares| spares.pop(list)));
    // SAFETY: The size is not zero.
    let block = spare.or_else(|| NonNull::new(unsafe { alloc::alloc(layout) }));
    block
        .unwrap_or_else(|| alloc::handle_alloc_error(layout))
        .cast()
}

/// # Safety
///
/// `block` must come from `allocate::<T>`, on any thread, and must not be used again.
#[inline]
pub(super) unsafe fn free<T>(block: NonNull<T>) {
    let (list, layout) = const { class_of::<T>() };
    SPARES.with(
        |spares| match (list, spares.room.get().checked_sub(layout.size())) {
            (Some(list), Some(room)) => {
                if cfg!(debug_assertions) {
                    // A sanitizer takes the block for live. This makes a late use crash anyway.
                    // SAFETY: The block is ours.
                    unsafe { block.write_bytes(0xDD, 1) }
                }
                let next = spares.first[list].replace(Some(block.cast()));
                // SAFETY: The block is ours, and is large and aligned enough for a link.
                unsafe { block.cast::<Link>().write(next) }
                spares.room.set(room);
            }
            // SAFETY: `allocate` used the same layout.
            _ => unsafe { alloc::dealloc(block.as_ptr().cast(), layout) },
        },
    );
}
