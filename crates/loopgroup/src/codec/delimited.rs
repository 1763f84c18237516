//! Frames that end in a mark, whether a line end or a delimiter.

use std::io;
use std::ops::{ControlFlow, Range};

use loopgroup_core::{Bytes, Chunk};

use super::error::FrameError;
use super::framer::{Format, Supply, Verdict};

/// The write queue merges shorter messages by itself. After one of these lengths, it would give the
/// mark a buffer that is larger than the message.
const JOINED_WITH_MARK: Range<usize> = 512..16 << 10;

pub(super) enum Search {
    Found(Range<usize>),
    /// No mark begins before this position, whatever follows.
    NotBefore(usize),
}

pub(super) trait Marks {
    /// The first mark in `input`.
    fn search(&self, input: &[u8], supply: Supply) -> Search;

    /// The mark that ends a written frame.
    fn written(&self) -> Bytes;

    /// Whether the peer would read `message`, followed by that mark, as more than one frame.
    fn would_split(&self, message: &[u8]) -> bool;
}

#[derive(Clone, Debug)]
pub(super) struct Delimited<M> {
    pub(super) marks: M,
    pub(super) strips: bool,
    pub(super) delivers_unfinished: bool,
    limit: usize,
    /// The bytes of the present frame that are known to begin no mark.
    searched: usize,
}

impl<M: Marks> Delimited<M> {
    pub(super) fn new(limit: usize, marks: M) -> Self {
        Self {
            marks,
            strips: true,
            delivers_unfinished: false,
            limit,
            searched: 0,
        }
    }

    /// The length of the frame with its mark, if that has come.
    #[inline]
    fn search_on(&mut self, input: &[u8], supply: Supply) -> Option<usize> {
        let from = self.searched;
        let (clear, len) = match self.marks.search(&input[from..], supply) {
            Search::Found(mark) => (mark.start, Some(from + mark.end)),
            Search::NotBefore(position) => (position, None),
        };
        self.searched += clear;
        len
    }
}

impl<M: Marks> Format for Delimited<M> {
    #[inline]
    fn judge(&mut self, input: &[u8], supply: Supply) -> Verdict {
        let len = match self.search_on(input, supply) {
            _ if self.searched > self.limit => {
                return Verdict::Bad(FrameError::TooLong { limit: self.limit });
            }
            Some(len) => len,
            None if supply == Supply::Ended && self.delivers_unfinished => input.len(),
            None => return Verdict::Incomplete,
        };
        let without_mark = std::mem::take(&mut self.searched);
        let content = 0..if self.strips { without_mark } else { len };
        Verdict::Frame { len, content }
    }

    fn skip(&mut self, input: &[u8], supply: Supply) -> ControlFlow<usize, usize> {
        let len = self.search_on(input, supply);
        let clear = std::mem::take(&mut self.searched);
        len.map_or(ControlFlow::Continue(clear), ControlFlow::Break)
    }

    #[inline]
    fn encode(
        &self,
        message: Chunk,
        mut put: impl FnMut(Chunk) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.strips {
            return put(message);
        } else if self.marks.would_split(&message) {
            return Err(FrameError::HoldsDelimiter.into());
        }
        let mark = self.marks.written();
        if JOINED_WITH_MARK.contains(&message.len()) {
            return put([&message[..], &mark].concat().into());
        }
        put(message)?;
        put(mark.into())
    }
}
