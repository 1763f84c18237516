use std::any::Any;
use std::io;

use super::stage::{Leftover, Stage, StageContext};

macro_rules! forward {
    ($($hook:ident),*) => {$(
        #[inline]
        fn $hook(&mut self, ctx: &mut StageContext<'_, Out>) -> io::Result<()> {
            self.as_mut().map_or(Ok(()), |stage| stage.$hook(ctx))
        }
    )*};
}

/// A stage that may be left out, such as TLS that depends on a setting. `None` lets messages
/// through unchanged. It has no room to keep one, so it works only as a stage of a pipeline or a
/// stream, and panics if other code calls its `feed`.
///
/// ```
/// use loopgroup::{EmbeddedStages, Pipeline, codec::Idle};
///
/// let idle: Option<Idle> = None;
/// let mut stages = EmbeddedStages::new(Pipeline::new().stage(idle));
/// stages.feed("as it is");
/// assert_eq!(stages.take_messages()?, ["as it is"]);
/// # Ok::<(), std::io::Error>(())
/// ```
impl<S, In, Out> Stage for Option<S>
where
    S: Stage<WireIn = In, In = In, Out = Out, WireOut = Out>,
{
    type WireIn = In;
    type In = In;
    type Out = Out;
    type WireOut = Out;

    fn feed(&mut self, input: In) {
        let no_room = "a stage that is `None` cannot hold input; give it to `stage` as it is";
        self.as_mut().expect(no_room).feed(input);
    }

    #[inline]
    fn feed_through(&mut self, input: In) -> Option<In> {
        match self {
            Some(stage) => stage.feed_through(input),
            None => Some(input),
        }
    }

    #[inline]
    fn next(&mut self, ctx: &mut StageContext<'_, Out>) -> io::Result<Option<In>> {
        self.as_mut().map_or(Ok(None), |stage| stage.next(ctx))
    }

    #[inline]
    fn write(&mut self, ctx: &mut StageContext<'_, Out>, message: Out) -> io::Result<()> {
        match self {
            Some(stage) => stage.write(ctx, message),
            None => ctx.write(message),
        }
    }

    fn take_unread(self) -> Leftover {
        self.map_or_else(Leftover::none, S::take_unread)
    }

    #[inline]
    fn queued(&self) -> usize {
        self.as_ref().map_or(0, S::queued)
    }

    fn needs_bytes(&self) -> bool {
        self.as_ref().is_some_and(S::needs_bytes)
    }

    fn takes_files(&self) -> bool {
        self.as_ref().is_some_and(S::takes_files)
    }

    fn take_setting(&mut self, ctx: &mut StageContext<'_, Out>, setting: &mut dyn Any) {
        self.iter_mut()
            .for_each(|stage| stage.take_setting(ctx, setting));
    }

    forward!(on_active, on_eof, on_flush, on_close, on_timer);
}
