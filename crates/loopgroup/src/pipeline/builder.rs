use super::assembled::{Assembled, Movable, Pinned};
use super::erased::Pipeline;
use super::handler::Handler;
use super::stack::{Base, Stacked, Stages};
use super::stack_on::StackOn;

/// A pipeline that has no handler yet. `S` is its stages.
#[derive(Debug)]
#[must_use = "a pipeline needs a handler"]
pub struct PipelineBuilder<S = Base>(pub(crate) S);

impl Pipeline {
    /// Begins a pipeline, at the socket.
    #[allow(clippy::new_ret_no_self)]
    pub fn new() -> PipelineBuilder {
        PipelineBuilder(Base::default())
    }
}

impl<S: Stages> PipelineBuilder<S> {
    /// Puts `stage` on top.
    #[doc(alias = "addLast")]
    pub fn stage<T>(self, stage: T) -> PipelineBuilder<Stacked<S, T>>
    where
        T: StackOn<S::In, WireOut = S::Out>,
    {
        PipelineBuilder(Stacked::new(self.0, stage))
    }

    /// Puts `handler` on top, which ends the pipeline. Nothing in it need be `Send`.
    pub fn handler<H>(self, handler: H) -> Pipeline<H::Out>
    where
        H: Handler<In = S::In, Out: Into<S::Out>>,
    {
        Pipeline {
            pipe: Box::new(Assembled::<S, H, Pinned>::new(self.0, handler)),
            size_of: H::size_of,
        }
    }

    /// Like [`handler`](Self::handler), for a channel that may [move](crate::Channel::migrate) to
    /// another loop. After an upgrade, it is the new pipeline that counts.
    pub fn movable<H>(self, handler: H) -> Pipeline<H::Out>
    where
        H: Handler<In = S::In, Out: Into<S::Out>> + Send,
        S: Send,
    {
        Pipeline {
            pipe: Box::new(Assembled::<S, H, Movable>::new(self.0, handler)),
            size_of: H::size_of,
        }
    }
}
