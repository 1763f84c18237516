//! Files for tests to send.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A file that holds `bytes`, is open to read and write, and has no name.
pub fn file_of(bytes: &[u8]) -> Arc<File> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!(
        "loopgroup-{}-{}",
        std::process::id(),
        COUNT.fetch_add(1, Relaxed)
    );
    let path = std::env::temp_dir().join(name);
    let mut file = File::create_new(&path).unwrap();
    fs::remove_file(path).unwrap();
    file.write_all(bytes).unwrap();
    Arc::new(file)
}
