use std::io;

/// Why a [`Promise`](crate::Promise) gave no value. It converts into an [`io::Error`].
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum PromiseError {
    /// It was cancelled, or its work was dropped undone, as when its loop ends.
    #[error("the work was cancelled, or its loop ended first")]
    Cancelled,
    /// Its work panicked, with this message.
    #[error("the work panicked: {0}")]
    Panicked(String),
    /// Its work failed.
    #[error(transparent)]
    Failed(#[from] io::Error),
    /// The wait would have blocked a loop or a listener, or a simulation has nothing left that could end it.
    #[error(
        "a loop's thread or a listener may not block (await the promise, or add a listener), nor an idle simulation wait"
    )]
    WouldDeadlock,
    /// The wait ended first.
    #[error("the promise is still pending after the timeout")]
    TimedOut,
    /// An earlier wait got the result.
    #[error("the promise's result has been taken already")]
    Taken,
}

crate::error::debug_as_display!(PromiseError);

impl From<PromiseError> for io::Error {
    fn from(error: PromiseError) -> Self {
        match error {
            PromiseError::Failed(error) => error,
            PromiseError::TimedOut => Self::new(io::ErrorKind::TimedOut, error),
            PromiseError::WouldDeadlock => Self::new(io::ErrorKind::Deadlock, error),
            _ => Self::other(error),
        }
    }
}
