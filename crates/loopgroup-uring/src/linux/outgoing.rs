//! A batch on its way to the kernel.

use std::mem;

use io_uring::opcode;
use io_uring::types::Fd;
use loopgroup_core::{Batch, Token};

use super::request::Request;

/// The crate's docs say why a send does not wait.
const FLAGS: i32 = libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT;
const MAX_SPARE_HEADERS: usize = 64;
/// A header that once held a longer list is freed, so that the spares stay small.
const MAX_SPARE_SLICES: usize = 64;

/// All that a send points to. It is on the heap, and stays put when this is moved.
pub(super) struct Outgoing {
    batch: Batch,
    /// Only for a batch of several chunks.
    header: Option<Box<Header>>,
}

struct Header {
    message: libc::msghdr,
    slices: Vec<libc::iovec>,
}

/// Message headers to use again.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "the boxes are what is kept")]
pub(super) struct SpareHeaders(Vec<Box<Header>>);

impl Outgoing {
    #[inline(always)]
    pub(super) fn new(batch: Batch, spares: &mut SpareHeaders) -> Self {
        let header = (batch.slices().len() > 1).then(|| spares.describe(&batch));
        Self { batch, header }
    }

    /// # Safety
    ///
    /// `self` must be kept, or leaked, until the request has completed.
    #[inline(always)]
    pub(super) unsafe fn request(&self, token: Token, stream: Fd) -> Request {
        let entry = match &self.header {
            Some(header) => opcode::SendMsg::new(stream, &header.message)
                .flags(FLAGS as u32)
                .build(),
            None => {
                let only = self.batch.slices().next().unwrap_or_default();
                let len = only.len().min(i32::MAX as usize) as u32;
                opcode::Send::new(stream, only.as_ptr(), len)
                    .flags(FLAGS)
                    .build()
            }
        };
        // SAFETY: The entry points into `self`, which never changes, and which the caller keeps.
        unsafe { Request::send(token, entry) }
    }

    #[inline]
    pub(super) fn into_batch(self, spares: &mut SpareHeaders) -> Batch {
        if let Some(header) = self.header {
            spares.keep(header);
        }
        self.batch
    }
}

impl SpareHeaders {
    #[inline(never)]
    fn keep(&mut self, header: Box<Header>) {
        if header.slices.capacity() <= MAX_SPARE_SLICES && self.0.len() < MAX_SPARE_HEADERS {
            self.0.push(header);
        }
    }

    #[inline(never)]
    fn describe(&mut self, batch: &Batch) -> Box<Header> {
        let mut header = self.0.pop().unwrap_or_else(|| {
            // SAFETY: Zeroes are a `msghdr` with no address, no slices and no control data.
            let message = unsafe { mem::zeroed() };
            Box::new(Header {
                message,
                slices: Vec::new(),
            })
        });
        let slices = batch.slices().take(Batch::MAX_SLICES);
        header.slices.clear();
        header.slices.extend(slices.map(|slice| libc::iovec {
            iov_base: slice.as_ptr().cast_mut().cast(),
            iov_len: slice.len(),
        }));
        header.message.msg_iov = header.slices.as_mut_ptr();
        header.message.msg_iovlen = header.slices.len() as _;
        header
    }
}
