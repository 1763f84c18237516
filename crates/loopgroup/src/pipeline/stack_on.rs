use super::stage::Stage;

/// A [`Stage`] that can stand on a layer that yields `Input`. It is what
/// [`PipelineBuilder::stage`](crate::PipelineBuilder::stage) asks for.
///
/// Every stage stands on its own [`WireIn`](Stage::WireIn), so you never need to implement this.
/// The framers of [`codec`](crate::codec) also stand on frames, as a
/// [`Nested`](crate::codec::Nested).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a stage that reads `{Input}`",
    label = "the layer below yields `{Input}`"
)]
pub trait StackOn<Input> {
    /// The stage that goes into the pipeline.
    type Stage: Stage<WireIn = Input>;

    /// Makes that stage.
    fn into_stage(self) -> Self::Stage;
}

impl<S: Stage> StackOn<S::WireIn> for S {
    type Stage = S;

    #[inline]
    fn into_stage(self) -> S {
        self
    }
}
