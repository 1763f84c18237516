//! The file that the servers of [`Job::File`](crate::Job::File) are asked for.

use std::path::{Path, PathBuf};

/// What a client asks for.
pub const NAME: &str = "blob";

/// The directory that is served. The harness fills it.
pub fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/bench-files")
}
