use std::io;
use std::ops::ControlFlow;

use loopgroup_core::Chunk;

use super::error::bad_parameter;
use super::framer::{Format, Framer, Supply, Verdict, framing_stage};

/// Reads frames that all have one length. What is written goes out as it is.
///
/// ```
/// # use loopgroup::{EmbeddedStages, Pipeline, codec::FixedLength};
/// let mut pairs = EmbeddedStages::new(Pipeline::new().stage(FixedLength::new(2)?));
/// pairs.feed("abcde");
/// assert_eq!(pairs.take_messages()?, ["ab", "cd"]);
/// # std::io::Result::Ok(())
/// ```
#[doc(alias = "FixedLengthFrameDecoder")]
#[derive(Clone, Debug)]
#[must_use]
pub struct FixedLength(Framer<Length>);

framing_stage!(FixedLength);

impl FixedLength {
    /// Reads frames of `len` bytes.
    ///
    /// # Errors
    ///
    /// If `len` is 0.
    pub fn new(len: usize) -> io::Result<Self> {
        if len == 0 {
            return Err(bad_parameter("a fixed frame length must be at least 1"));
        }
        Ok(Self(Framer::new(Length(len))))
    }
}

#[derive(Clone, Debug)]
struct Length(usize);

impl Format for Length {
    #[inline]
    fn judge(&mut self, input: &[u8], _: Supply) -> Verdict {
        Verdict::once_there(input, self.0, 0)
    }

    /// No frame is bad, so there is nothing to skip.
    fn skip(&mut self, _: &[u8], _: Supply) -> ControlFlow<usize, usize> {
        ControlFlow::Break(0)
    }

    #[inline]
    fn encode(
        &self,
        message: Chunk,
        mut put: impl FnMut(Chunk) -> io::Result<()>,
    ) -> io::Result<()> {
        put(message)
    }
}
