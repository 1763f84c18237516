use std::io;

use super::Source;
use crate::Batch;

/// What a loop asks of its [`Selector`](super::Selector).
#[derive(Debug)]
#[non_exhaustive]
pub enum Op {
    /// Gives the source its token. It starts paused. Refused while a token with the same index
    /// is attached, which it is until its `Detached` has been taken.
    Attach(Source, Role),
    /// Resumes (`true`) or pauses (`false`) receiving on a stream, or accepting on a listener.
    /// Repeating it is harmless. What arrived before a pause took hold is still reported. Later
    /// input stays with the kernel, so that the peer feels the pause.
    /// Refused for [`Role::Other`].
    Read(bool),
    /// Sends on a stream, and is answered by exactly one `Sent`. Refused until the `Sent` of the
    /// previous one has been taken. It never raises `SIGPIPE`.
    Send(Batch),
    /// Asks for one `Ready`, as soon as the source is ready, which it may be already. A second
    /// `Arm` before that replaces the first one's interest.
    Arm(Interest),
    /// Cancels all that is in flight. The last `Received`, `Accepted` and `Sent` are reported,
    /// then `Detached`. It never shuts the socket down, and loses no input: what was not
    /// reported is still in the socket. Every later op on the token is refused.
    Detach,
    /// Lets the selector report a stream's input as `Spliced` (`true`), or stops that (`false`).
    /// It chooses for each read, and must splice a stream that keeps filling its buffers. What it
    /// has read before the op is reported as it is. It needs
    /// [`Capability::Splice`](super::Capability::Splice), and is refused unless the role is
    /// [`Role::Stream`].
    Splice(bool),
    /// Stands for an op of a later version, so that a test can see a backend refuse one.
    #[doc(hidden)]
    Unknown,
}

/// What kind of source is attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A listening socket.
    Listener,
    /// A stream socket, connected or connecting.
    Stream,
    /// Any other descriptor. It takes only [`Op::Arm`] and [`Op::Detach`].
    Other,
}

/// The readiness to wait for. Errors and hang-ups are reported with any interest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// A read would not block.
    Read,
    /// A write would not block.
    Write,
    /// Either of the two.
    Both,
}

impl Interest {
    /// The interest in the given directions, if there is any.
    #[inline]
    pub fn new(read: bool, write: bool) -> Option<Self> {
        match (read, write) {
            (true, true) => Some(Self::Both),
            (true, false) => Some(Self::Read),
            (false, true) => Some(Self::Write),
            (false, false) => None,
        }
    }

    /// Whether it includes reading.
    #[inline]
    pub fn has_read(self) -> bool {
        self != Self::Write
    }

    /// Whether it includes writing.
    #[inline]
    pub fn has_write(self) -> bool {
        self != Self::Read
    }
}

/// An op that a selector did not take, with the reason.
#[derive(thiserror::Error)]
#[error("the selector refused an operation: {error}")]
pub struct Refused {
    op: Op,
    error: io::Error,
}

/// Prints the message, since this is what `main` shows.
impl std::fmt::Debug for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl Refused {
    /// Refuses `op` because of `error`.
    pub fn new(op: Op, error: io::Error) -> Self {
        Self { op, error }
    }

    /// Refuses an op that the backend does not know, as [`io::ErrorKind::Unsupported`].
    #[cold]
    pub fn unsupported(op: Op) -> Self {
        Self::new(op, io::ErrorKind::Unsupported.into())
    }

    /// Refuses an op that breaks the contract, as [`io::ErrorKind::InvalidInput`].
    #[cold]
    pub fn invalid(op: Op, why: &'static str) -> Self {
        Self::new(op, io::Error::new(io::ErrorKind::InvalidInput, why))
    }

    /// Why the op was refused.
    pub fn error(&self) -> &io::Error {
        &self.error
    }

    /// The op, untouched, and the reason.
    pub fn into_parts(self) -> (Op, io::Error) {
        (self.op, self.error)
    }
}

impl From<Refused> for io::Error {
    fn from(refused: Refused) -> Self {
        refused.error
    }
}
