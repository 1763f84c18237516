//! The buffers that reads land in.

use std::io;

use bytes::BytesMut;

use super::socket;
use crate::{BufferPool, Received, Source};

/// While reads fill a buffer, one system call reads into this many.
const BULK_BUFFERS: usize = 4;

pub(super) struct ReadBuffers {
    buffers: [BytesMut; BULK_BUFFERS],
    /// Whether the last read filled a buffer. A read into several costs a small one more.
    is_bulk: bool,
    pool: BufferPool,
}

/// What one read found.
pub(super) struct Delivery {
    /// It is 0 at the end of the input.
    pub(super) bytes: usize,
    /// How many buffers hold them.
    pub(super) buffers: usize,
    /// Whether there was no room for more.
    pub(super) is_full: bool,
}

impl ReadBuffers {
    pub(super) fn new(pool: &BufferPool) -> Self {
        Self {
            buffers: std::array::from_fn(|_| pool.take()),
            is_bulk: false,
            pool: pool.clone(),
        }
    }

    /// Reads once. Every buffer of the delivery must be [claimed](Self::claim) before the next.
    #[inline(always)]
    pub(super) fn read(&mut self, stream: &Source) -> io::Result<Delivery> {
        let size = self.pool.buffer_size();
        let (count, room) = if self.is_bulk {
            (
                socket::receive_scattered(stream, &mut self.buffers)?,
                BULK_BUFFERS * size,
            )
        } else {
            (socket::receive(stream, &mut self.buffers[0])?, size)
        };
        self.is_bulk = count >= size;
        Ok(Delivery {
            bytes: count,
            buffers: self.buffers.iter().take_while(|it| !it.is_empty()).count(),
            is_full: count == room,
        })
    }

    #[inline]
    pub(super) fn claim(&mut self, delivery: &Delivery, index: usize) -> Received {
        let more = delivery.is_full || index + 1 < delivery.buffers;
        Received::new(self.pool.claim(&mut self.buffers[index]), more)
    }
}
