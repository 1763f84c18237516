use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// A channel takes no file while it holds this many, since each keeps a descriptor open.
pub(crate) const MAX_FILES: usize = 64;
/// This many files pass the high water mark, however small they are.
pub(crate) const FILES_AT_HIGH_MARK: usize = 16;

/// What is left to send of a range of a file.
pub(crate) struct FileRegion {
    pub(crate) file: Arc<File>,
    pub(crate) range: Range<u64>,
}

impl FileRegion {
    pub(crate) fn new(file: Arc<File>, range: Range<u64>) -> io::Result<Self> {
        if range.start > range.end || range.end > i64::MAX as u64 {
            let why = format!("{range:?} is no range of a file");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        Ok(Self { file, range })
    }

    pub(crate) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Its length, or `most` if that is less.
    pub(crate) fn len_up_to(&self, most: usize) -> usize {
        self.len().min(most as u64) as usize
    }
}

pub(crate) fn too_many_files() -> io::Error {
    let why = format!("the channel has {MAX_FILES} files queued; wait until it is writable");
    io::Error::new(io::ErrorKind::QuotaExceeded, why)
}

/// How many files a channel holds, as its handles see it.
#[derive(Default)]
pub(crate) struct FileCount {
    in_mail: AtomicU16,
    on_loop: AtomicU16,
}

impl FileCount {
    /// Takes a place for a file that is about to be mailed, and returns the count with it.
    pub(super) fn reserve(&self) -> io::Result<usize> {
        let total = |in_mail: u16| usize::from(in_mail + self.on_loop.load(Relaxed));
        let add = |in_mail| (total(in_mail) < MAX_FILES).then_some(in_mail + 1);
        let reserved = self.in_mail.fetch_update(Relaxed, Relaxed, add);
        reserved
            .map(|earlier| total(earlier) + 1)
            .map_err(|_| too_many_files())
    }

    /// A file has left the mail.
    pub(crate) fn release(&self) {
        self.in_mail.fetch_sub(1, Relaxed);
    }

    pub(crate) fn set_on_loop(&self, count: usize) {
        self.on_loop.store(count.min(MAX_FILES) as u16, Relaxed);
    }
}
