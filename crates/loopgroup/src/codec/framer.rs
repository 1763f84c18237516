//! What the framing codecs share: gathering input, cutting frames from it, and skipping bad ones.

use std::ops::{ControlFlow, Range};
use std::{io, mem};

use bytes::{Buf, Bytes, BytesMut};
use loopgroup_core::Chunk;

use super::error::FrameError;

/// Whether more input can follow what is at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Supply {
    Open,
    Ended,
}

/// What the input begins with.
pub(super) enum Verdict {
    Incomplete,
    /// A frame of `len` bytes, of which the layer above gets `content`.
    Frame {
        len: usize,
        content: Range<usize>,
    },
    Bad(FrameError),
}

impl Verdict {
    /// For a frame that is known to have `len` bytes, of which the first `strip` are dropped.
    #[inline]
    pub(super) fn once_there(input: &[u8], len: usize, strip: usize) -> Self {
        if input.len() < len {
            return Self::Incomplete;
        }
        let content = strip..len;
        Self::Frame { len, content }
    }
}

/// Where one kind of frame ends.
pub(super) trait Format {
    /// `input` is not empty, and begins with a frame. After `Incomplete`, the next call has the
    /// same input and more. Any other verdict must hold whatever follows.
    fn judge(&mut self, input: &[u8], supply: Supply) -> Verdict;

    /// How much of `input` belongs to the frame that was judged bad: `Break` if that is its last.
    fn skip(&mut self, input: &[u8], supply: Supply) -> ControlFlow<usize, usize>;

    /// Gives `put` the frame for `message`, in one piece or more.
    fn encode(&self, message: Chunk, put: impl FnMut(Chunk) -> io::Result<()>) -> io::Result<()>;
}

#[derive(Clone, Debug)]
enum State {
    Reading,
    /// With the error, if it is yet to be reported.
    Skipping(Option<FrameError>),
}

#[derive(Clone, Debug)]
pub(super) struct Framer<F> {
    pub(super) format: F,
    pub(super) fail_fast: bool,
    input: BytesMut,
    /// `input` is the tail of a larger buffer.
    is_tail: bool,
    supply: Supply,
    state: State,
}

impl<F: Format> Framer<F> {
    pub(super) fn new(format: F) -> Self {
        Self {
            format,
            fail_fast: true,
            input: BytesMut::new(),
            is_tail: false,
            supply: Supply::Open,
            state: State::Reading,
        }
    }

    #[inline]
    pub(super) fn feed(&mut self, bytes: BytesMut) {
        append(&mut self.input, bytes);
    }

    pub(super) fn end(&mut self) {
        self.supply = Supply::Ended;
    }

    pub(super) fn into_unread(self) -> BytesMut {
        self.input
    }

    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<Bytes>, FrameError> {
        loop {
            if let State::Skipping(unreported) = self.state {
                if self.skip().is_continue() {
                    return Ok(self.wait());
                }
                self.state = State::Reading;
                unreported.map_or(Ok(()), Err)?;
            }
            if self.input.is_empty() {
                return Ok(self.wait());
            }
            match self.format.judge(&self.input, self.supply) {
                Verdict::Frame { len, content } => return Ok(Some(self.cut(len, content))),
                Verdict::Incomplete if self.supply == Supply::Open => return Ok(self.wait()),
                Verdict::Incomplete => {
                    self.input = BytesMut::new();
                    return Err(FrameError::Truncated);
                }
                Verdict::Bad(error) if self.fail_fast => {
                    self.state = State::Skipping(None);
                    return Err(error);
                }
                Verdict::Bad(error) => self.state = State::Skipping(Some(error)),
            }
        }
    }

    #[inline]
    fn cut(&mut self, len: usize, content: Range<usize>) -> Bytes {
        self.is_tail = len < self.input.len();
        let mut frame = if self.is_tail {
            self.input.split_to(len).freeze()
        } else {
            mem::take(&mut self.input).freeze()
        };
        frame.advance(content.start);
        frame.truncate(content.len());
        frame
    }

    #[cold]
    fn skip(&mut self) -> ControlFlow<()> {
        let skipped = self.format.skip(&self.input, self.supply);
        let (ControlFlow::Break(len) | ControlFlow::Continue(len)) = skipped;
        self.input.advance(len);
        self.is_tail = true;
        if skipped.is_break() || self.supply == Supply::Ended {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    /// The wait may be long, and a few bytes must not keep a large buffer alive through it.
    #[inline]
    fn wait(&mut self) -> Option<Bytes> {
        if mem::take(&mut self.is_tail) {
            self.input = BytesMut::from(&self.input[..]);
        }
        None
    }
}

/// Copies only if `input` holds something.
#[inline]
pub(super) fn append(input: &mut BytesMut, more: BytesMut) {
    if input.is_empty() {
        *input = more;
    } else {
        input.extend_from_slice(&more);
    }
}

/// Makes a stage of a tuple struct that holds a [`Framer`], which stands on bytes or on frames.
macro_rules! framing_stage {
    ($codec:ty) => {
        const _: () = {
            use std::io;

            use $crate::codec::framer::Format;
            use $crate::{Bytes, BytesMut, Chunk, Leftover, StackOn, Stage, StageContext};

            impl Stage for $codec {
                type WireIn = BytesMut;
                type In = Bytes;
                type Out = Chunk;
                type WireOut = Chunk;

                #[inline]
                fn feed(&mut self, bytes: BytesMut) {
                    self.0.feed(bytes);
                }

                #[inline]
                fn next(&mut self, _: &mut StageContext<Chunk>) -> io::Result<Option<Bytes>> {
                    Ok(self.0.next()?)
                }

                #[inline]
                fn write(&mut self, ctx: &mut StageContext<Chunk>, frame: Chunk) -> io::Result<()> {
                    self.0.format.encode(frame, |piece| ctx.write(piece))
                }

                fn on_eof(&mut self, _: &mut StageContext<Chunk>) -> io::Result<()> {
                    self.0.end();
                    Ok(())
                }

                fn takes_files(&self) -> bool {
                    false
                }

                fn take_unread(self) -> Leftover {
                    Leftover::bytes(self.0.into_unread())
                }
            }

            impl StackOn<Bytes> for $codec {
                /// It copies, unless nothing else shares the frame's memory.
                #[inline]
                fn to_wire_in(frame: Bytes) -> BytesMut {
                    frame.into()
                }

                /// In one piece, since each write below makes a frame.
                fn write_to_layer(
                    &mut self,
                    ctx: &mut StageContext<Chunk>,
                    frame: Chunk,
                ) -> io::Result<()> {
                    let mut whole = BytesMut::new();
                    self.0.format.encode(frame, |piece| {
                        whole.extend_from_slice(&piece);
                        Ok(())
                    })?;
                    ctx.write(whole)
                }
            }
        };
    };
}
pub(super) use framing_stage;
