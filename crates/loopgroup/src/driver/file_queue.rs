//! The files that wait to be sent on one connection, and all that was written behind them.
//!
//! A file's bytes enter the stages at a *level*: the count of stages, such as TLS, that they pass
//! through. Whatever else reaches that level meanwhile is held here, so that nothing overtakes.

use std::collections::VecDeque;
use std::io;
use std::task::Poll;
use std::time::Duration;

use loopgroup_core::Chunk;

use crate::channel::{FILES_AT_HIGH_MARK, FileRegion};
use crate::connection::cost_of;
use crate::promise::{Completer, Promise, PromiseError};

/// Leaves room to add a connection's other counts.
const MAX_COUNT: u64 = (usize::MAX / 4) as u64;

pub(super) enum Item {
    File(FileRegion),
    Bytes(Chunk),
    Flush(Completer<()>),
}

/// Where the first file stands.
pub(super) enum Progress {
    Due,
    AwaitsRoom,
    Reading(Promise<io::Result<Vec<u8>>>),
}

impl Progress {
    /// Whether the file can go on, with the piece that has been read, if one was asked for.
    pub(super) fn poll(&mut self) -> Poll<Option<io::Result<Vec<u8>>>> {
        let read = match self {
            Self::Due => return Poll::Ready(None),
            Self::AwaitsRoom => return Poll::Pending,
            // Not `is_done`: the result comes only after the listener that wakes the connection.
            Self::Reading(read) => read.wait_timeout(Duration::ZERO),
        };
        if matches!(read, Err(PromiseError::TimedOut)) {
            return Poll::Pending;
        }
        *self = Self::Due;
        Poll::Ready(Some(read.unwrap_or_else(|error| Err(error.into()))))
    }
}

/// What the queue adds to its connection's counts.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) files: usize,
    /// The bytes that are still to be sent.
    pub(super) bytes: usize,
    /// What counts toward the water marks.
    pub(super) weight: usize,
    /// The part of that which takes no memory, and so counts toward no cap.
    pub(super) on_disk: usize,
}

pub(super) struct FileQueue {
    pub(super) level: usize,
    pub(super) progress: Progress,
    /// How many of the first file's next bytes were found in the page cache.
    pub(super) cached: usize,
    /// The counts that the connection was last told.
    pub(super) told: Counts,
    items: VecDeque<Item>,
    files: usize,
    chunks: usize,
    file_bytes: u128,
    chunk_bytes: usize,
}

impl FileQueue {
    pub(super) fn new(level: usize) -> Self {
        Self {
            level,
            progress: Progress::Due,
            cached: 0,
            told: Counts::default(),
            items: VecDeque::new(),
            files: 0,
            chunks: 0,
            file_bytes: 0,
            chunk_bytes: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn push(&mut self, item: Item) {
        match &item {
            Item::File(region) => {
                self.files += 1;
                self.file_bytes += u128::from(region.len());
            }
            Item::Bytes(chunk) => {
                self.chunks += 1;
                self.chunk_bytes += chunk.len();
            }
            Item::Flush(_) => {}
        }
        self.items.push_back(item);
    }

    pub(super) fn pop(&mut self) -> Option<Item> {
        let item = self.items.pop_front()?;
        match &item {
            Item::File(region) => {
                self.files -= 1;
                self.file_bytes -= u128::from(region.len());
                self.cached = 0;
            }
            Item::Bytes(chunk) => {
                self.chunks -= 1;
                self.chunk_bytes -= chunk.len();
            }
            Item::Flush(_) => {}
        }
        Some(item)
    }

    /// The first item, if that is a file with bytes left.
    pub(super) fn first_file(&self) -> Option<FileRegion> {
        match self.items.front()? {
            Item::File(FileRegion { file, range }) if !range.is_empty() => Some(FileRegion {
                file: file.clone(),
                range: range.clone(),
            }),
            _ => None,
        }
    }

    /// `count` bytes of the first file have left.
    pub(super) fn advance(&mut self, count: usize) {
        if let Some(Item::File(region)) = self.items.front_mut() {
            region.range.start += count as u64;
            self.file_bytes -= count as u128;
            self.cached = self.cached.saturating_sub(count);
        }
    }

    pub(super) fn counts(&self, high_mark: usize) -> Counts {
        let least = (high_mark / FILES_AT_HIGH_MARK + 1).saturating_mul(self.files);
        let clamp = |count: u128| count.min(MAX_COUNT.into()) as usize;
        let on_disk = clamp(self.file_bytes.max(least as u128));
        Counts {
            files: self.files,
            bytes: clamp(self.file_bytes) + self.chunk_bytes,
            weight: on_disk + self.chunk_bytes + self.chunks * cost_of(0),
            on_disk,
        }
    }
}
