use std::io;

use loopgroup_core::{Bytes, Chunk};

use super::error::FrameError;
use crate::pipeline::{Leftover, Stage, StageContext};

/// Turns frames into `String`s, and back. A frame that is not UTF-8 gives
/// [`NotUtf8`](FrameError::NotUtf8), and is skipped.
///
/// It goes on top of a codec that cuts frames:
///
/// ```
/// # use loopgroup::{Pipeline, codec::{Lines, Utf8}};
/// let text = Pipeline::new().stage(Lines::new(80)).stage(Utf8::new());
/// ```
///
/// It does not fit on the socket, where a read may end in the middle of a character:
///
/// ```compile_fail,E0277
/// # use loopgroup::{Pipeline, codec::{Lines, Utf8}};
/// let text = Pipeline::new().stage(Utf8::new());
/// ```
#[doc(alias("StringDecoder", "StringEncoder"))]
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Utf8(Option<Bytes>);

impl Utf8 {
    /// The stage.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Stage for Utf8 {
    type WireIn = Bytes;
    type In = String;
    type Out = String;
    type WireOut = Chunk;

    #[inline]
    fn feed(&mut self, frame: Bytes) {
        self.0 = Some(frame);
    }

    #[inline]
    fn next(&mut self, _: &mut StageContext<'_, Chunk>) -> io::Result<Option<String>> {
        let Some(frame) = self.0.take() else {
            return Ok(None);
        };
        // A copy, or a short string could own all the memory of a long read.
        match str::from_utf8(&frame) {
            Ok(text) => Ok(Some(text.to_owned())),
            Err(error) => {
                let position = error.valid_up_to();
                Err(FrameError::NotUtf8 { position }.into())
            }
        }
    }

    #[inline]
    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, text: String) -> io::Result<()> {
        ctx.write(text)
    }

    fn take_unread(self) -> Leftover {
        Leftover::none()
    }
}
