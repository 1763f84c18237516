use std::io;

use super::stage::{Stage, StageContext};

/// A [`Stage`] that can stand on a layer that yields `Input`. It is what
/// [`PipelineBuilder::stage`](crate::PipelineBuilder::stage) asks for, and is not yours to implement.
///
/// Every stage stands on its own [`WireIn`](Stage::WireIn). The framers of [`codec`](crate::codec)
/// also stand on frames. Such a framer reads the frames below as one stream, so its own may span
/// several of them, and each message that is written to it goes down as one frame. On an upgrade it
/// passes on what it has not read as it is, without the framing that the layer below took off.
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
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a stage that reads `{Input}`",
    label = "the layer below yields `{Input}`"
)]
pub trait StackOn<Input>: Stage {
    #[doc(hidden)]
    fn to_wire_in(input: Input) -> Self::WireIn;

    #[doc(hidden)]
    #[inline]
    fn write_to_layer(
        &mut self,
        ctx: &mut StageContext<'_, Self::WireOut>,
        message: Self::Out,
    ) -> io::Result<()> {
        self.write(ctx, message)
    }
}

impl<S: Stage> StackOn<S::WireIn> for S {
    #[inline]
    fn to_wire_in(input: S::WireIn) -> S::WireIn {
        input
    }
}
