use std::fmt;

/// Something optional that a [`Selector`](super::Selector) can do. A loop submits its ops only to
/// a selector that [`supports`](super::Selector::supports) it, and otherwise gets the same result
/// with the ops that every selector takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// Sending a range of a file on a stream, without copying it through the process.
    ///
    /// The loop makes that call itself, on the stream's socket, while no `Send` is in flight. It
    /// waits for room with [`Op::Arm`](super::Op::Arm), while the stream may be receiving. So a
    /// selector that claims this has given the socket all that a `Sent` counts, and keeps none back.
    SendFile,
    /// Moving bytes from one stream to another, without copying them through the process:
    /// [`Op::Splice`](super::Op::Splice). The loop itself [sends](crate::Piped::send_to) them,
    /// while no `Send` is in flight, and waits for room with an `Arm`.
    Splice,
}

impl Capability {
    /// Every capability of this version.
    pub const ALL: &[Self] = &[Self::SendFile, Self::Splice];
}

/// Its name in logs and listings, such as `send_file`.
impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::SendFile => "send_file",
            Self::Splice => "splice",
        })
    }
}
