//! What a message counts for between a handle and the loop, before any stage has encoded it.

use std::any::Any;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use loopgroup_core::{Bytes, BytesMut, Chunk};

/// The length of the usual byte containers, and the size of the type for anything else.
#[inline]
pub(crate) fn default_size_of<M: 'static>(message: &M) -> usize {
    length_of(message).unwrap_or(size_of::<M>())
}

/// Whether `message` may own memory that `default_size_of` cannot see.
#[inline]
pub(crate) fn is_of_unknown_size<M: 'static>(message: &M) -> bool {
    std::mem::needs_drop::<M>() && length_of(message).is_none()
}

#[inline]
fn length_of(message: &dyn Any) -> Option<usize> {
    length_as::<Chunk>(message)
        .or_else(|| length_as::<Bytes>(message))
        .or_else(|| length_as::<BytesMut>(message))
        .or_else(|| length_as::<Vec<u8>>(message))
        .or_else(|| length_as::<String>(message))
}

#[inline]
fn length_as<T: AsRef<[u8]> + 'static>(message: &dyn Any) -> Option<usize> {
    Some(message.downcast_ref::<T>()?.as_ref().len())
}

/// A moving average of what a channel's messages have come to, once encoded. Only its loop writes.
pub(crate) struct TypicalSize(AtomicU32);

impl TypicalSize {
    pub(super) fn new() -> Self {
        Self(AtomicU32::new(512))
    }

    pub(super) fn get(&self) -> usize {
        self.0.load(Relaxed) as usize
    }

    /// It rises faster than it falls: too low a guess lets memory past the cap, while one that is
    /// too high only makes writers wait early.
    pub(crate) fn learn(&self, encoded: usize) {
        let typical = self.get();
        let next = match encoded.checked_sub(typical) {
            Some(excess) => typical + excess.div_ceil(8),
            None => typical - (typical - encoded).div_ceil(64),
        };
        self.0.store(next.try_into().unwrap_or(u32::MAX), Relaxed);
    }
}
