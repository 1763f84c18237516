use std::io;

/// Why a frame could not be read or written. It travels inside an [`io::Error`], where
/// [`of`](Self::of) finds it.
#[doc(alias("TooLongFrameException", "CorruptedFrameException"))]
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The peer sent a frame that is longer than the codec allows.
    #[error("a frame is longer than the limit of {limit} bytes")]
    #[non_exhaustive]
    TooLong {
        /// The codec's limit, in bytes.
        limit: usize,
    },
    /// The input ended in the middle of a frame.
    #[error("the input ended in the middle of a frame")]
    Truncated,
    /// A length field makes its frame shorter than the header.
    #[error("a length field of {value} makes its frame shorter than the header")]
    #[non_exhaustive]
    TooShort {
        /// What the field holds.
        value: u64,
    },
    /// A frame is not UTF-8.
    #[error("a frame is not UTF-8, from byte {position}")]
    #[non_exhaustive]
    NotUtf8 {
        /// Where the first bad byte is, from 0.
        position: usize,
    },
    /// A message was not written, because the peer would find a delimiter inside it.
    #[error("the message holds a line end or delimiter, which would split it in two")]
    HoldsDelimiter,
    /// A message was not written, because the length field cannot express its length.
    #[error("the length field cannot describe a message of {len} bytes")]
    #[non_exhaustive]
    LengthDoesNotFit {
        /// The message's length.
        len: usize,
    },
}

crate::error::debug_as_display!(FrameError);

impl FrameError {
    /// The frame error that `error` carries, if it does.
    pub fn of(error: &io::Error) -> Option<Self> {
        // An operation on a closed channel fails with the error that closed it.
        let inner = crate::error::original(error).get_ref()?;
        inner.downcast_ref().copied()
    }
}

impl From<FrameError> for io::Error {
    fn from(error: FrameError) -> Self {
        use FrameError::*;
        let kind = match error {
            TooLong { .. } | TooShort { .. } | NotUtf8 { .. } => io::ErrorKind::InvalidData,
            Truncated => io::ErrorKind::UnexpectedEof,
            HoldsDelimiter | LengthDoesNotFit { .. } => io::ErrorKind::InvalidInput,
        };
        Self::new(kind, error)
    }
}

/// The error for a codec whose parameters make no sense.
pub(super) fn bad_parameter(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, what.into())
}
