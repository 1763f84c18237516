use std::sync::Arc;
use std::{fmt, io};

/// Why a channel ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CloseReason {
    /// This side closed it, and all that was written went out.
    Closed,
    /// The peer ended its output, this side then closed, and all that was written went out.
    PeerClosed,
    /// It was closed during the group's graceful shutdown, and all that was written went out.
    Shutdown,
    /// This side reset it: by `abort`, or because its loop ended first.
    Aborted,
    /// The socket, a stage or the handler failed, or the peer took no bytes for too long.
    Error(Arc<io::Error>),
    /// A stage or the handler panicked, and the channel was reset.
    Panicked,
    /// The channel lives on, with another pipeline.
    Upgraded,
    /// It fell too far behind the broadcasts of a [`ChannelGroup`](crate::ChannelGroup) whose
    /// policy is [`LagPolicy::Close`](crate::LagPolicy::Close), and was reset.
    Lagged,
}

impl CloseReason {
    /// The error, if that is the reason.
    pub fn error(&self) -> Option<&io::Error> {
        match self {
            Self::Error(error) => Some(error),
            _ => None,
        }
    }

    /// Whether the channel ended in order.
    pub fn is_clean(&self) -> bool {
        !matches!(
            self,
            Self::Aborted | Self::Error(_) | Self::Panicked | Self::Lagged
        )
    }

    /// What an operation on the ended channel fails with.
    pub(crate) fn to_error(&self) -> io::Error {
        match self {
            Self::Error(error) => crate::error::repeat(error),
            _ if self.is_clean() => io::Error::new(io::ErrorKind::BrokenPipe, self.to_string()),
            _ => io::Error::new(io::ErrorKind::ConnectionAborted, self.to_string()),
        }
    }
}

impl From<io::Error> for CloseReason {
    fn from(error: io::Error) -> Self {
        Self::Error(Arc::new(error))
    }
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "the channel was closed",
            Self::PeerClosed => "the peer closed the channel",
            Self::Shutdown => "the channel was closed for a shutdown",
            Self::Aborted => "the channel was aborted",
            Self::Error(error) => return error.fmt(f),
            Self::Panicked => "the channel's pipeline panicked",
            Self::Upgraded => "the channel was upgraded",
            Self::Lagged => "the channel fell behind its group",
        })
    }
}
