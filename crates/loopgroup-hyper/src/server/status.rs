//! What a connection's I/O, timer and service tell each other, past hyper.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::peer::Peer;

/// The fields are atomic only because hyper demands `Send`. One task uses them, but for `is_served`.
pub(super) struct Status {
    pub(super) peer: Peer,
    /// The server has not let go. I/O that outlives it has been upgraded.
    pub(super) is_served: Flag,
    /// hyper holds bytes that the stream had no room for.
    pub(super) is_write_waiting: Flag,
    /// An HTTP/1 request's body has stalled for too long.
    pub(super) has_body_stalled: Flag,
    /// An HTTP/2 request has come whose body may rest for any time.
    pub(super) has_open_ended_request: Flag,
    announced_body: AtomicU64,
    http2_reads: AtomicUsize,
}

/// How an HTTP/1 request's body ends.
pub(super) enum BodyLength {
    Exact(u64),
    Chunked,
}

/// hyper accepts no length this large.
const CHUNKED: u64 = u64::MAX;

impl Status {
    pub(super) fn new(peer: Peer) -> Self {
        Self {
            peer,
            is_served: Flag(true.into()),
            is_write_waiting: Flag::default(),
            has_body_stalled: Flag::default(),
            has_open_ended_request: Flag::default(),
            announced_body: AtomicU64::new(0),
            http2_reads: AtomicUsize::new(0),
        }
    }

    /// Says what follows the head that hyper has just parsed.
    pub(super) fn announce_body(&self, length: BodyLength) {
        let encoded = match length {
            BodyLength::Exact(length) => length,
            BodyLength::Chunked => CHUNKED,
        };
        self.announced_body.store(encoded, Relaxed);
    }

    #[inline]
    pub(super) fn take_announced_body(&self) -> Option<BodyLength> {
        let length = match self.announced_body.load(Relaxed) {
            0 => return None,
            CHUNKED => BodyLength::Chunked,
            length => BodyLength::Exact(length),
        };
        self.announced_body.store(0, Relaxed);
        Some(length)
    }

    #[inline]
    pub(super) fn http2_reads(&self) -> usize {
        self.http2_reads.load(Relaxed)
    }

    pub(super) fn count_http2_read(&self) {
        (self.http2_reads).store(self.http2_reads().wrapping_add(1), Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    #[inline]
    pub(super) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(super) fn set(&self, value: bool) {
        self.0.store(value, Relaxed);
    }
}
