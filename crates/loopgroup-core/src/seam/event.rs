use std::io;
use std::net::SocketAddr;

use bytes::BytesMut;

use super::Source;
use crate::{Batch, Piped};

/// What a [`Selector`](super::Selector) reports about a source.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A listener accepted a connection.
    Accepted(Accepted),
    /// A stream received bytes.
    Received(Received),
    /// The peer sends no more. It comes once, after the last `Received`. Sending still works.
    Eof,
    /// A `Send` has ended.
    Sent(Sent),
    /// The answer to an `Arm`.
    Ready(Ready),
    /// Receiving, accepting or watching failed.
    ///
    /// A stream reports no `Received` or `Eof` after it, though a `Send` still gets its `Sent`.
    /// A listener is paused by it, and `Read(true)` resumes it.
    Failed(io::Error),
    /// The selector holds nothing of the source any more. It comes once, and last.
    Detached,
    /// A stream that was given [`Op::Splice`](super::Op::Splice) received bytes, into a pipe. All
    /// that is said of `Received` holds for it too, and the two come in the order of their bytes.
    Spliced(Piped),
}

/// A new connection. Its socket is non-blocking and closes on exec.
#[derive(Debug)]
pub struct Accepted {
    source: Source,
    peer: Option<SocketAddr>,
}

impl Accepted {
    /// A connection from `peer`, which is `None` if it has no IP address, or is already gone.
    pub fn new(source: Source, peer: Option<SocketAddr>) -> Self {
        Self { source, peer }
    }

    /// The peer's IP address and port.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.peer
    }

    /// The connection's socket.
    pub fn into_source(self) -> Source {
        self.source
    }

    /// Whether `error`, from `accept`, concerns one connection only. A backend then accepts
    /// again, where any other error is reported as [`Event::Failed`].
    pub fn is_transient(error: &io::Error) -> bool {
        use io::ErrorKind::*;
        // Linux hands over the network error that is pending on the new socket: see accept(2).
        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Some(
            libc::ENETDOWN | libc::ENOPROTOOPT | libc::EHOSTDOWN | libc::ENONET | libc::EOPNOTSUPP,
        ) = error.raw_os_error()
        {
            return true;
        }
        #[cfg(unix)]
        if error.raw_os_error() == Some(libc::EPROTO) {
            return true;
        }
        matches!(
            error.kind(),
            ConnectionAborted
                | ConnectionReset
                | NotConnected
                | Interrupted
                | HostUnreachable
                | NetworkUnreachable
        )
    }
}

/// Bytes from a stream; never none.
#[derive(Debug)]
pub struct Received {
    bytes: BytesMut,
    more: bool,
}

impl Received {
    /// `more` is the hint that [`has_more`](Self::has_more) returns.
    #[inline]
    pub fn new(bytes: BytesMut, more: bool) -> Self {
        Self { bytes, more }
    }

    /// Whether the next event is likely to be more bytes of this stream. The loop then holds
    /// back its flush for one event. A wrong hint costs only speed.
    #[inline]
    pub fn has_more(&self) -> bool {
        self.more
    }

    /// The bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes, owned.
    #[inline]
    pub fn into_bytes(self) -> BytesMut {
        self.bytes
    }
}

/// The end of a `Send`: the batch, unchanged, and how many of its bytes the kernel took.
///
/// The count may be short. It is zero only for an empty batch, or a send that `Detach` cancelled.
/// A failure ends the output alone: what the peer sent before it can still be received.
#[derive(Debug)]
pub struct Sent {
    batch: Batch,
    result: io::Result<usize>,
}

impl Sent {
    /// A send that took `result` bytes, or failed having taken none.
    #[inline]
    pub fn new(batch: Batch, result: io::Result<usize>) -> Self {
        Self { batch, result }
    }

    /// The batch and the result.
    #[inline]
    pub fn into_parts(self) -> (Batch, io::Result<usize>) {
        (self.batch, self.result)
    }
}

/// The state of a source, as a set of conditions. It is a hint: the call that it invites may
/// still return `WouldBlock`.
///
/// ```
/// # use loopgroup_core::Ready;
/// let ready = Ready::READABLE | Ready::HANG_UP.when(false);
/// assert!(ready.contains(Ready::READABLE) && !ready.contains(Ready::HANG_UP));
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Ready(u8);

impl Ready {
    /// No condition.
    pub const NONE: Self = Self(0);
    /// A read would not block.
    pub const READABLE: Self = Self(1);
    /// A write would not block.
    pub const WRITABLE: Self = Self(1 << 1);
    /// The source has an error pending.
    pub const ERROR: Self = Self(1 << 2);
    /// The peer has closed its sending side, or both sides.
    pub const HANG_UP: Self = Self(1 << 3);
    /// TCP urgent data is pending. A read stops short at its mark, with more input behind it.
    pub const URGENT: Self = Self(1 << 4);

    /// These conditions if `condition` holds, else none. It maps a kernel's flags in one line.
    #[inline]
    #[must_use]
    pub const fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// Whether all of `other` is set.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether any of `other` is set.
    #[inline]
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl std::ops::BitOr for Ready {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl std::fmt::Debug for Ready {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = [
            (Self::READABLE, "readable"),
            (Self::WRITABLE, "writable"),
            (Self::ERROR, "error"),
            (Self::HANG_UP, "hang-up"),
            (Self::URGENT, "urgent"),
        ];
        let set = names.iter().filter(|(bit, _)| self.contains(*bit));
        f.debug_set().entries(set.map(|(_, name)| name)).finish()
    }
}
