//! Ready-made [`Stage`](crate::Stage)s.
//!
//! | Stage | Reads | Writes |
//! |---|---|---|
//! | [`Lines`] | lines that end in LF or CRLF | a line, and its end |
//! | [`Delimiter`] | frames that end in bytes of your choice | a frame, and the delimiter |
//! | [`FixedLength`] | frames of one length | bytes as they are |
//! | [`LengthField`] | frames whose header gives their length | the length, and a frame |
//! | [`Utf8`] | the frames of one of those, as `String`s | a `String` |
//! | `TokioCodec` (feature `tokio-codec`) | what a `tokio_util` codec decodes | what it encodes |
//! | [`Idle`] | anything, and tells of silence | anything |
//!
//! ```
//! use std::io;
//! use loopgroup::codec::{FrameError, Lines, Utf8};
//! use loopgroup::{ChannelContext, Handler, Pipeline};
//!
//! struct Greeter;
//!
//! impl Handler for Greeter {
//!     type In = String;
//!     type Out = String;
//!
//!     fn on_read(&mut self, ctx: &mut ChannelContext<Self>, name: String) -> io::Result<()> {
//!         ctx.write(format!("hello, {name}"))
//!     }
//!
//!     fn on_error(&mut self, ctx: &mut ChannelContext<Self>, error: io::Error) -> io::Result<()> {
//!         match FrameError::of(&error) {
//!             Some(FrameError::TooLong { .. }) => ctx.write("try a shorter name"),
//!             _ => Err(error),
//!         }
//!     }
//! }
//!
//! let pipeline = Pipeline::new().stage(Lines::new(8192)).stage(Utf8::new()).handler(Greeter);
//! ```
//!
//! # What the first four promise
//!
//! - The frames and the errors are the same however the input was split, and the work is linear.
//! - A bad frame gives one [`FrameError`] and is skipped, so a handler may carry on.
//! - A frame that is too long is refused as soon as that shows, and is not kept. A codec holds at
//!   most its limit and one read, and between frames it holds no buffer.
//! - A frame that the end of input cuts off is an error.
//! - On an upgrade, the input that follows the last frame goes to the next pipeline.
//! - One can stand on another, as lines do inside length-prefixed frames. See
//!   [`StackOn`](crate::StackOn).
//!
//! A frame is a [`Bytes`](crate::Bytes) that shares the memory of the read that brought it. Copy a
//! small one that you keep for long.

mod delimited;
mod delimiter;
mod error;
mod fixed_length;
mod framer;
mod idle;
mod length_field;
mod lines;
#[cfg(feature = "tokio-codec")]
mod tokio_codec;
mod utf8;

pub use delimiter::Delimiter;
pub use error::FrameError;
pub use fixed_length::FixedLength;
pub use idle::{Idle, IdleEvent, IdleKind};
pub use length_field::{LengthField, LengthFieldBuilder};
pub use lines::Lines;
#[cfg(feature = "tokio-codec")]
pub use tokio_codec::TokioCodec;
pub use utf8::Utf8;
