use std::error::Error;
use std::marker::PhantomData;
use std::{fmt, io};

use loopgroup_core::{Bytes, BytesMut, Chunk};
use tokio_util::codec::{Decoder, Encoder};

use super::error::FrameError;
use super::framer::append;
use crate::pipeline::{Leftover, StackOn, Stage, StageContext};

type AnyError = Box<dyn Error + Send + Sync>;

/// Runs a codec that was written for [`tokio_util::codec`]. No tokio runtime is involved.
///
/// The codec is shown at most `max_buffered` bytes at a time. If it neither decodes nor consumes
/// any of so many, the frame is [`TooLong`](FrameError::TooLong). Nothing says where a foreign
/// codec can resume, so the input ends after that or any other error in decoding. The codec's own
/// errors are `io::Error`s, or are wrapped in one of the kind `InvalidData`.
///
/// Its `decode_eof` alone decides whether bytes that are left at the end of input are an error.
/// An upgrade passes on the bytes that the codec has not consumed.
///
/// ```
/// # use loopgroup::{Pipeline, codec::TokioCodec};
/// use tokio_util::codec::LinesCodec;
///
/// let lines = Pipeline::new().stage(TokioCodec::symmetric(8192, LinesCodec::new()));
/// ```
#[doc(alias = "Framed")]
#[must_use]
pub struct TokioCodec<C, Out> {
    codec: C,
    limit: usize,
    shown: BytesMut,
    /// What follows `shown`. It is never more than one read.
    withheld: BytesMut,
    state: State,
    out: PhantomData<fn(Out)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Reading,
    /// The input has ended, and the codec has yet to say its last.
    Finishing,
    Finished,
}

impl<C: Decoder + Encoder<Out>, Out> TokioCodec<C, Out> {
    /// Runs `codec`, which encodes `Out`.
    pub fn new(max_buffered: usize, codec: C) -> Self {
        Self {
            codec,
            limit: max_buffered,
            shown: BytesMut::new(),
            withheld: BytesMut::new(),
            state: State::Reading,
            out: PhantomData,
        }
    }
}

impl<C: Decoder<Item = Out> + Encoder<Out>, Out> TokioCodec<C, Out> {
    /// Runs `codec`, and writes the type that it reads. That settles `Out` for a codec that can
    /// encode several types.
    pub fn symmetric(max_buffered: usize, codec: C) -> Self {
        Self::new(max_buffered, codec)
    }
}

impl<C: Decoder<Error: Into<AnyError>>, Out> TokioCodec<C, Out> {
    fn decode(&mut self) -> io::Result<Option<C::Item>> {
        loop {
            let item = self.codec.decode(&mut self.shown).map_err(to_io_error)?;
            if item.is_some() {
                return Ok(item);
            } else if self.withheld.is_empty() {
                if self.shown.is_empty() {
                    (self.shown, self.withheld) = Default::default();
                }
                return Ok(None);
            }
            let limit = self.limit;
            let more = match limit.saturating_sub(self.shown.len()) {
                0 => return Err(FrameError::TooLong { limit }.into()),
                room if room < self.withheld.len() => self.withheld.split_to(room),
                _ => std::mem::take(&mut self.withheld),
            };
            append(&mut self.shown, more);
        }
    }

    fn decode_last(&mut self) -> io::Result<Option<C::Item>> {
        match self.codec.decode_eof(&mut self.shown) {
            Ok(None) => {
                self.state = State::Finished;
                Ok(None)
            }
            other => other.map_err(to_io_error),
        }
    }
}

impl<C, Out: 'static> Stage for TokioCodec<C, Out>
where
    C: Decoder<Error: Into<AnyError>> + Encoder<Out, Error: Into<AnyError>> + 'static,
{
    type WireIn = BytesMut;
    type In = C::Item;
    type Out = Out;
    type WireOut = Chunk;

    fn feed(&mut self, bytes: BytesMut) {
        append(&mut self.withheld, bytes);
    }

    fn next(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<Option<C::Item>> {
        let item = match self.state {
            State::Reading => self.decode(),
            State::Finishing => self.decode_last(),
            State::Finished => Ok(None),
        };
        if item.is_err() {
            self.state = State::Finished;
            ctx.end_input();
        }
        item
    }

    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, message: Out) -> io::Result<()> {
        let mut bytes = BytesMut::new();
        let encoded = self.codec.encode(message, &mut bytes);
        encoded.map_err(to_io_error)?;
        ctx.write(bytes)
    }

    fn on_eof(&mut self, _: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        self.state = State::Finishing;
        Ok(())
    }

    fn takes_files(&self) -> bool {
        false
    }

    fn take_unread(mut self) -> Leftover {
        append(&mut self.shown, self.withheld);
        Leftover::bytes(self.shown)
    }
}

impl<C, Out: 'static> StackOn<Bytes> for TokioCodec<C, Out>
where
    C: Decoder<Error: Into<AnyError>> + Encoder<Out, Error: Into<AnyError>> + 'static,
{
    fn to_wire_in(frame: Bytes) -> BytesMut {
        frame.into()
    }
}

fn to_io_error(error: impl Into<AnyError>) -> io::Error {
    match error.into().downcast() {
        Ok(error) => *error,
        Err(other) => io::Error::new(io::ErrorKind::InvalidData, other),
    }
}

impl<C: fmt::Debug, Out> fmt::Debug for TokioCodec<C, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TokioCodec").field(&self.codec).finish()
    }
}
