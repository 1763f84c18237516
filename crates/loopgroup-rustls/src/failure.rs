use std::fmt;
use std::io::{self, ErrorKind};
use std::time::Duration;

/// Why a session is of no more use. It is kept, since every later write reports it too.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    Protocol(rustls::Error),
    TimedOut(Duration),
    Abandoned,
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Protocol(error) => Self::new(ErrorKind::InvalidData, error),
            Failure::TimedOut(limit) => Self::new(
                ErrorKind::TimedOut,
                format!("the TLS handshake took longer than {limit:?}"),
            ),
            Failure::Abandoned => Self::new(
                ErrorKind::UnexpectedEof,
                "the peer closed the connection during the TLS handshake",
            ),
        }
    }
}

/// The peer's input ended without `close_notify`. The session can still write.
#[derive(Debug)]
pub(crate) struct Truncated;

impl Truncated {
    pub(crate) fn is(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

impl fmt::Display for Truncated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "the peer closed the connection without TLS close_notify, so data may be cut off",
        )
    }
}

impl std::error::Error for Truncated {}
