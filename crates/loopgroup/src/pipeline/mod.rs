//! What a channel's bytes pass through: typed stages, and a handler on top.
//!
//! The stages and the handler of one pipeline are one static type, so a message costs no dynamic
//! call on its way up. The type is erased once, around the whole.

mod assembled;
mod builder;
mod callbacks;
mod consumer;
mod context;
mod erased;
mod handler;
mod kept;
mod optional;
pub(crate) mod outbound;
mod run;
mod sinks;
mod stack;
mod stack_on;
mod stage;

pub use builder::PipelineBuilder;
pub use callbacks::ChannelTimer;
pub(crate) use consumer::PipelineDriver;
pub use erased::Pipeline;
pub use handler::{ChannelContext, Handler};
pub(crate) use run::CALLS_PER_RUN;
pub(crate) use stack::Hook;
pub use stack::{Base, Stacked, Stages};
pub use stack_on::StackOn;
pub(crate) use stage::Bypass;
pub use stage::{Leftover, Stage, StageContext};
