use std::io;
use std::ops::ControlFlow;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use loopgroup_core::Chunk;

use super::error::{FrameError, bad_parameter};
use super::framer::{Format, Framer, Supply, Verdict, framing_stage};

/// A shorter message is copied behind its length field, so that the two are one chunk.
const COPY_BELOW: usize = 512;

/// Frames whose header gives their length. It puts that field into what is written, too.
///
/// ```
/// # use loopgroup::{Pipeline, codec::LengthField};
/// let rpc = Pipeline::new().stage(LengthField::new(1 << 20));
///
/// // A type byte, then a length that counts itself. Frames are read whole.
/// let postgres = LengthField::builder(1 << 20).offset(1).adjustment(-4).strip(0).build()?;
/// # std::io::Result::Ok(())
/// ```
#[doc(alias("LengthFieldBasedFrameDecoder", "LengthFieldPrepender"))]
#[derive(Clone, Debug)]
#[must_use]
pub struct LengthField(Framer<Prefixed>);

framing_stage!(LengthField);

impl LengthField {
    /// The usual format: a big-endian length of 4 bytes, then that many. The layer above reads
    /// payloads of up to `max_payload` bytes, and writes payloads.
    pub fn new(max_payload: usize) -> Self {
        Self::builder(max_payload.saturating_add(4)).finish()
    }

    /// Any other format, for frames of up to `max_frame` bytes with their header.
    pub fn builder(max_frame: usize) -> LengthFieldBuilder {
        LengthFieldBuilder {
            limit: max_frame,
            offset: 0,
            width: 4,
            adjustment: 0,
            strip: None,
            order: ByteOrder::BigEndian,
            prepends: true,
            fail_fast: true,
        }
    }
}

/// The format of a [`LengthField`]. A frame has `offset + width + value + adjustment` bytes, where
/// `value` is the unsigned number in its field.
///
/// A frame for which that is less than `offset + width` or `strip` is
/// [`TooShort`](FrameError::TooShort). It is skipped, and its field is in any case.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct LengthFieldBuilder {
    limit: usize,
    offset: usize,
    width: usize,
    adjustment: i64,
    strip: Option<usize>,
    order: ByteOrder,
    prepends: bool,
    fail_fast: bool,
}

#[derive(Clone, Copy, Debug)]
enum ByteOrder {
    BigEndian,
    LittleEndian,
}

impl LengthFieldBuilder {
    /// The bytes before the field. The default is 0.
    pub fn offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// The bytes of the field, from 1 to 8. The default is 4.
    pub fn width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// What to add to the field's value to get the count of bytes after the field. The default is
    /// 0. For a field that counts the whole frame, it is minus `offset + width`.
    #[doc(alias = "lengthIncludesLengthFieldLength")]
    pub fn adjustment(self, adjustment: i64) -> Self {
        Self { adjustment, ..self }
    }

    /// The bytes to drop from the front of a frame that is read. The default is `offset + width`.
    pub fn strip(self, count: usize) -> Self {
        let strip = Some(count);
        Self { strip, ..self }
    }

    /// The field's lowest byte comes first. The default is big-endian.
    pub fn little_endian(self) -> Self {
        let order = ByteOrder::LittleEndian;
        Self { order, ..self }
    }

    /// By default a written message is a frame without its field, which is put in at `offset`.
    /// With `false`, messages go out as they are.
    pub fn prepend(self, prepends: bool) -> Self {
        Self { prepends, ..self }
    }

    /// Whether a bad frame is reported at once (the default), or when it has been skipped.
    pub fn fail_fast(self, fail_fast: bool) -> Self {
        Self { fail_fast, ..self }
    }

    /// The codec.
    ///
    /// # Errors
    ///
    /// If the width is not from 1 to 8, or the header or `strip` is longer than the longest frame.
    pub fn build(self) -> io::Result<LengthField> {
        let (width, limit) = (self.width, self.limit);
        let problem = match self.offset.checked_add(width) {
            _ if !(1..=8).contains(&width) => {
                format!("a length field is 1 to 8 bytes wide, not {width}")
            }
            Some(end) if end <= limit => match self.strip {
                Some(strip) if strip > limit => {
                    format!("cannot strip {strip} bytes from frames of at most {limit}")
                }
                _ => return Ok(self.finish()),
            },
            _ => format!(
                "a length field of {width} bytes at offset {} does not fit in frames of at most {limit}",
                self.offset
            ),
        };
        Err(bad_parameter(problem))
    }

    fn finish(self) -> LengthField {
        let mut framer = Framer::new(Prefixed {
            layout: self,
            to_skip: 0,
        });
        framer.fail_fast = self.fail_fast;
        LengthField(framer)
    }

    /// What the field holds in the frame of a message of `len` bytes.
    #[inline]
    fn value_for(&self, len: usize) -> Option<u64> {
        let value = len.checked_sub(self.offset)? as i128 - i128::from(self.adjustment);
        let fits = (0..1 << (8 * self.width)).contains(&value);
        fits.then_some(value as u64)
    }
}

#[derive(Clone, Debug)]
struct Prefixed {
    layout: LengthFieldBuilder,
    /// What is left of a bad frame.
    to_skip: u64,
}

impl Format for Prefixed {
    #[inline]
    fn judge(&mut self, input: &[u8], _: Supply) -> Verdict {
        let layout = &self.layout;
        let field_end = layout.offset + layout.width;
        let Some(mut field) = input.get(layout.offset..field_end) else {
            return Verdict::Incomplete;
        };
        let value = match layout.order {
            ByteOrder::BigEndian => field.get_uint(layout.width),
            ByteOrder::LittleEndian => field.get_uint_le(layout.width),
        };
        let len = field_end as i128 + i128::from(value) + i128::from(layout.adjustment);
        let (strip, limit) = (layout.strip.unwrap_or(field_end), layout.limit);
        let error = if len > limit as i128 {
            FrameError::TooLong { limit }
        } else if len < field_end.max(strip) as i128 {
            FrameError::TooShort { value }
        } else {
            return Verdict::once_there(input, len as usize, strip);
        };
        self.to_skip = len.max(field_end as i128).try_into().unwrap_or(u64::MAX);
        Verdict::Bad(error)
    }

    fn skip(&mut self, input: &[u8], _: Supply) -> ControlFlow<usize, usize> {
        let len = self.to_skip.min(input.len() as u64);
        self.to_skip -= len;
        match self.to_skip {
            0 => ControlFlow::Break(len as usize),
            _ => ControlFlow::Continue(len as usize),
        }
    }

    #[inline]
    fn encode(
        &self,
        message: Chunk,
        mut put: impl FnMut(Chunk) -> io::Result<()>,
    ) -> io::Result<()> {
        let (layout, len) = (&self.layout, message.len());
        if !layout.prepends {
            return put(message);
        }
        let value = layout.value_for(len);
        let value = value.ok_or(FrameError::LengthDoesNotFit { len })?;
        let copied = if len < COPY_BELOW { len } else { 0 }.max(layout.offset);
        let mut front = BytesMut::with_capacity(layout.width + copied);
        front.put_slice(&message[..layout.offset]);
        match layout.order {
            ByteOrder::BigEndian => front.put_uint(value, layout.width),
            ByteOrder::LittleEndian => front.put_uint_le(value, layout.width),
        }
        front.put_slice(&message[layout.offset..copied]);
        put(front.into())?;
        if copied < len {
            put(Bytes::from(message).slice(copied..).into())?;
        }
        Ok(())
    }
}
