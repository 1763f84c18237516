//! A finished pipeline, whatever its stages and handler.

use std::any::Any;
use std::{fmt, io};

use loopgroup_core::Chunk;

use super::stack::Base;
use crate::connection::{Cause, CloseReason};
use crate::driver::{Endpoint, Packed};
use crate::event_loop::Pass;
use crate::sync::mailbox::MessageType;
use crate::time::clock::Time;

/// Every method that takes an endpoint, but `write`, contains the panics of user code.
pub(super) trait Pipe {
    /// Gives the handler what waits for it, and the connection what the stages have to send.
    fn run(&mut self, endpoint: &Endpoint, pass: Pass) -> Outcome;

    /// Writes `message`, which is an `Option` of what the handler writes.
    fn write(&mut self, endpoint: &Endpoint, message: &mut dyn Any) -> io::Result<()>;

    /// The earliest of the stages' timers and the handler's callbacks.
    fn deadline(&self) -> Time;

    /// Gives way to `successor`.
    fn hand_over(self: Box<Self>, endpoint: &Endpoint, successor: &mut dyn Pipe);

    fn discard_mail(&self, endpoint: &Endpoint);

    fn finish(self: Box<Self>, endpoint: &Endpoint, reason: CloseReason);

    fn obstacle_to_moving(&self) -> Option<&'static str>;

    fn pack(self: Box<Self>) -> Option<Packed<Box<dyn Pipe>>>;

    fn base(&mut self) -> &mut Base;

    fn out_type(&self) -> MessageType;

    fn handler_name(&self) -> &'static str;
}

pub(super) enum Outcome {
    Finished,
    /// It has more to do, after other work has had its turn.
    Unfinished,
    /// With the cause of the call that upgraded, for what the successor writes as it begins.
    Upgraded(Box<dyn Pipe>, Cause),
}

/// The stages and the handler of one channel. `Out` is what the handler writes.
///
/// [`Pipeline::new`] begins one. Stages that do not fit together do not compile.
///
/// ```
/// # use loopgroup::{Bytes, ChannelContext, Handler, Pipeline, codec::{Lines, Utf8}};
/// # struct ReadsStrings;
/// # impl Handler for ReadsStrings {
/// #     type In = String;
/// #     type Out = String;
/// #     fn on_read(&mut self, _: &mut ChannelContext<Self>, _: String) -> std::io::Result<()> { Ok(()) }
/// # }
/// let fits = Pipeline::new().stage(Lines::new(80)).stage(Utf8::new()).handler(ReadsStrings);
/// ```
///
/// ```compile_fail,E0271
/// # use loopgroup::{Bytes, ChannelContext, Handler, Pipeline, codec::{Lines, Utf8}};
/// # struct ReadsStrings;
/// # impl Handler for ReadsStrings {
/// #     type In = String;
/// #     type Out = String;
/// #     fn on_read(&mut self, _: &mut ChannelContext<Self>, _: String) -> std::io::Result<()> { Ok(()) }
/// # }
/// let gives_bytes = Pipeline::new().stage(Lines::new(80)).handler(ReadsStrings);
/// ```
#[doc(alias = "ChannelPipeline")]
#[must_use = "a pipeline does nothing until a channel is given it"]
pub struct Pipeline<Out = Chunk> {
    pub(super) pipe: Box<dyn Pipe>,
    pub(crate) size_of: fn(&Out) -> usize,
}

impl<Out> fmt::Debug for Pipeline<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline")
            .field(&self.pipe.handler_name())
            .finish()
    }
}
