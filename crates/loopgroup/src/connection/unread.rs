//! Received buffers that nobody has taken yet.

use std::collections::VecDeque;

use loopgroup_core::BytesMut;

/// A stream stops reading while more than this waits for it.
pub(crate) const READ_AHEAD: usize = 128 * 1024;

/// What a waiting message of `len` bytes counts for. Tiny ones cost more than their bytes.
#[inline]
pub(crate) fn cost_of(len: usize) -> usize {
    len.saturating_add(64)
}

/// Seldom more than one buffer waits, so the first is kept in place, and allocates nothing.
#[derive(Default)]
pub(super) struct Unread {
    first: Option<BytesMut>,
    rest: Option<Box<Rest>>,
}

#[derive(Default)]
struct Rest {
    buffers: VecDeque<BytesMut>,
    cost: usize,
}

impl Unread {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(super) fn cost(&self) -> usize {
        let first = self.first.as_ref().map_or(0, |it| cost_of(it.len()));
        first + self.rest.as_ref().map_or(0, |rest| rest.cost)
    }

    #[inline]
    pub(super) fn push(&mut self, bytes: BytesMut) {
        match self.first {
            None => self.first = Some(bytes),
            Some(_) => self.push_to_rest(bytes),
        }
    }

    #[inline(never)]
    fn push_to_rest(&mut self, bytes: BytesMut) {
        let rest = self.rest.get_or_insert_default();
        rest.cost += cost_of(bytes.len());
        rest.buffers.push_back(bytes);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<BytesMut> {
        let bytes = self.first.take();
        if self.rest.is_some() {
            self.first = self.pop_from_rest();
        }
        bytes
    }

    #[inline(never)]
    fn pop_from_rest(&mut self) -> Option<BytesMut> {
        let rest = self.rest.as_mut()?;
        let bytes = rest.buffers.pop_front()?;
        rest.cost -= cost_of(bytes.len());
        self.rest.take_if(|rest| rest.buffers.is_empty());
        Some(bytes)
    }
}
