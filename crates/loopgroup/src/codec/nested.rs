use std::io;

use loopgroup_core::{Bytes, BytesMut, Chunk};

use crate::pipeline::{Leftover, Stage, StageContext};

/// A framer that stands on another, or on any stage that yields [`Bytes`].
/// [`stage`](crate::PipelineBuilder::stage) makes one by itself.
///
/// It reads the frames below as one stream, so its own may span several of them. Each message that
/// is written to it goes down as one frame. On an upgrade it passes on what it has not read as it
/// is, without the framing that the layer below took off.
///
/// ```
/// use loopgroup::codec::{LengthField, Lines};
/// use loopgroup::{EmbeddedStages, Pipeline};
///
/// let lines_in_frames = Pipeline::new().stage(LengthField::new(1024)).stage(Lines::new(80));
/// let mut stages = EmbeddedStages::new(lines_in_frames);
/// stages.feed("\0\0\0\x06one\ntw\0\0\0\x02o\n");
/// assert_eq!(stages.take_messages()?, ["one", "two"]);
/// stages.write("ok")?;
/// assert_eq!(stages.take_output(), "\0\0\0\x03ok\n");
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Nested<S>(pub(super) S);

/// A framer that can be [`Nested`]. It is public only for the bounds below, and cannot be named.
pub trait WriteWhole: Stage<WireIn = BytesMut, WireOut = Chunk> {
    /// Like [`Stage::write`], in exactly one write to the layer below.
    fn write_whole(&mut self, ctx: &mut StageContext<Chunk>, message: Self::Out) -> io::Result<()>;
}

impl<S: WriteWhole> Stage for Nested<S> {
    type WireIn = Bytes;
    type In = S::In;
    type Out = S::Out;
    type WireOut = Chunk;

    #[inline]
    fn feed(&mut self, frame: Bytes) {
        // This copies, unless nothing else shares the frame's memory.
        self.0.feed(frame.into());
    }

    #[inline]
    fn next(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<Option<S::In>> {
        self.0.next(ctx)
    }

    #[inline]
    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, message: S::Out) -> io::Result<()> {
        self.0.write_whole(ctx, message)
    }

    fn on_eof(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        self.0.on_eof(ctx)
    }

    fn take_unread(self) -> Leftover {
        self.0.take_unread()
    }
}
