//! Makes errors that say what they were about, and that read as sentences.

use std::fmt::Display;
use std::io;
use std::sync::Arc;

/// Gives an error type a `Debug` that prints its message, since that is what `main` shows.
macro_rules! debug_as_display {
    ($error:ty) => {
        impl ::std::fmt::Debug for $error {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                ::std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use debug_as_display;

#[derive(thiserror::Error)]
#[error("{context}: {source}")]
struct InContext {
    context: String,
    source: io::Error,
}

debug_as_display!(InContext);

/// An error of the same kind, whose text begins with `context` and whose source is `source`.
pub(crate) fn context(source: io::Error, context: impl Display) -> io::Error {
    let context = context.to_string();
    io::Error::new(source.kind(), InContext { context, source })
}

struct Repeated(Arc<io::Error>);

debug_as_display!(Repeated);

impl Display for Repeated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Repeated {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0)
    }
}

/// An error with the kind and text of `original`, for one failure that ends several operations.
pub(crate) fn repeat(original: &Arc<io::Error>) -> io::Error {
    io::Error::new(original.kind(), Repeated(original.clone()))
}

/// The error that `error` [repeats](repeat), or else itself.
pub(crate) fn original(error: &io::Error) -> &io::Error {
    match error.get_ref().and_then(|it| it.downcast_ref()) {
        Some(Repeated(earlier)) => original(earlier),
        None => error,
    }
}
