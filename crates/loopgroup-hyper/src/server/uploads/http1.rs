//! Knows whether an HTTP/1 client is in the middle of a body.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::server::silence::Silence;
use crate::server::status::{BodyLength, Status};

pub(in crate::server) struct Http1Upload {
    position: Position,
    limit: Duration,
    /// Set while we wait for more of a body.
    silence: Option<Silence>,
}

/// Where in a request the next byte falls.
enum Position {
    /// Blank lines may come first.
    BeforeHead,
    Head(Lines),
    Body {
        left: u64,
    },
    ChunkSize {
        size: u64,
    },
    /// The rest of the line that gave the size.
    ChunkExtension {
        size: u64,
    },
    /// With the line break that follows it.
    ChunkData {
        left: u64,
    },
    Trailers(Lines),
}

impl Http1Upload {
    pub(in crate::server) fn new(limit: Duration) -> Self {
        Self {
            position: Position::BeforeHead,
            limit,
            silence: None,
        }
    }

    /// How many of `bytes` hyper may have. It never gets any past the end of a head, so that it has
    /// announced the body by the time it asks for that.
    #[inline]
    pub(in crate::server) fn admit(&mut self, bytes: &[u8], status: &Status) -> usize {
        self.begin_announced_body(status);
        self.silence = None;
        let mut rest = bytes;
        while !rest.is_empty() {
            rest = &rest[self.position.advance(rest)..];
            if let Position::BeforeHead = self.position {
                break;
            }
        }
        bytes.len() - rest.len()
    }

    /// For a read that has to wait. It is ready once a body has stalled for too long.
    #[inline]
    pub(in crate::server) fn poll_stall(
        &mut self,
        cx: &mut Context<'_>,
        status: &Status,
    ) -> Poll<()> {
        self.begin_announced_body(status);
        if let Position::BeforeHead | Position::Head(_) = self.position {
            return Poll::Pending;
        }
        let begin = || Silence::new(status.peer, self.limit);
        Pin::new(self.silence.get_or_insert_with(begin)).poll(cx)
    }

    #[inline]
    fn begin_announced_body(&mut self, status: &Status) {
        match status.take_announced_body() {
            Some(BodyLength::Exact(left)) => self.position = Position::Body { left },
            Some(BodyLength::Chunked) => self.position = Position::ChunkSize { size: 0 },
            None => {}
        }
    }
}

impl Position {
    /// Passes the first of `bytes`, as far as this part of the request goes. Returns their count.
    #[inline]
    fn advance(&mut self, bytes: &[u8]) -> usize {
        let (count, next) = match self {
            Self::BeforeHead => match bytes.iter().position(|it| !matches!(it, b'\r' | b'\n')) {
                Some(count) => (count, Self::Head(Lines::default())),
                None => return bytes.len(),
            },
            Self::Head(lines) | Self::Trailers(lines) => match lines.through_blank_line(bytes) {
                Some(count) => (count, Self::BeforeHead),
                None => return bytes.len(),
            },
            Self::Body { left } | Self::ChunkData { left } if *left > bytes.len() as u64 => {
                *left -= bytes.len() as u64;
                return bytes.len();
            }
            Self::Body { left } => (*left as usize, Self::BeforeHead),
            Self::ChunkData { left } => (*left as usize, Self::ChunkSize { size: 0 }),
            &mut Self::ChunkSize { size } => match char::from(bytes[0]).to_digit(16) {
                Some(digit) => {
                    let size = size.saturating_mul(16).saturating_add(digit.into());
                    (1, Self::ChunkSize { size })
                }
                None => (0, Self::ChunkExtension { size }),
            },
            &mut Self::ChunkExtension { size } => match memchr::memchr(b'\n', bytes) {
                Some(end) if size == 0 => (end + 1, Self::Trailers(Lines::default())),
                Some(end) => {
                    let left = size.saturating_add(2);
                    (end + 1, Self::ChunkData { left })
                }
                None => return bytes.len(),
            },
        };
        *self = next;
        count
    }
}

/// Finds the blank line that ends a head or trailers, however the bytes are split.
#[derive(Default)]
struct Lines {
    /// Whether the unfinished line has more than a carriage return.
    has_text: bool,
}

impl Lines {
    #[inline]
    fn through_blank_line(&mut self, bytes: &[u8]) -> Option<usize> {
        let has_text = |part: &[u8]| !matches!(part, [] | [b'\r']);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            if !mem::take(&mut self.has_text) && !has_text(&bytes[start..end]) {
                return Some(end + 1);
            }
            start = end + 1;
        }
        self.has_text |= has_text(&bytes[start..]);
        None
    }
}
