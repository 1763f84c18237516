//! A handler that is made of closures.

use std::io;

use loopgroup::{
    BytesMut, Channel, ChannelContext, ChannelEvent, ChannelOptions, Chunk, CloseReason,
    GroupHandle, Handler, Pipeline, Server, ServerBootstrap,
};
use support::Journal;

pub(crate) type Context<'a, In = BytesMut, Out = Chunk> = ChannelContext<'a, Script<In, Out>>;
type Hook<In, Out, T> = Box<dyn FnMut(&mut Context<'_, In, Out>, T) -> io::Result<()> + Send>;

/// Where it has no closure, it drops messages and events, and closes on an error.
pub(crate) struct Script<In: 'static = BytesMut, Out: 'static = Chunk> {
    on_active: Hook<In, Out, ()>,
    on_read: Hook<In, Out, In>,
    on_event: Hook<In, Out, ChannelEvent>,
    on_error: Hook<In, Out, io::Error>,
    ends: Journal<CloseReason>,
}

macro_rules! setter {
    ($($hook:ident: $argument:ty),*) => {$(
        pub(crate) fn $hook(
            mut self,
            hook: impl FnMut(&mut Context<'_, In, Out>, $argument) -> io::Result<()> + Send + 'static,
        ) -> Self {
            self.$hook = Box::new(hook);
            self
        }
    )*};
}

impl<In, Out> Script<In, Out> {
    pub(crate) fn new() -> Self {
        Self {
            on_active: Box::new(|_, ()| Ok(())),
            on_read: Box::new(|_, _| Ok(())),
            on_event: Box::new(|_, _| Ok(())),
            on_error: Box::new(|_, error| Err(error)),
            ends: Journal::new(),
        }
    }

    setter!(on_active: (), on_read: In, on_event: ChannelEvent, on_error: io::Error);

    /// Notes what `on_inactive` is told.
    pub(crate) fn noting_ends(self, ends: &Journal<CloseReason>) -> Self {
        let ends = ends.clone();
        Self { ends, ..self }
    }

    /// Notes its channel's handle, in place of any other `on_active`.
    pub(crate) fn noting_channel(self, channels: &Journal<Channel<Out>>) -> Self
    where
        Out: Send,
    {
        let channels = channels.clone();
        self.on_active(move |ctx, ()| {
            channels.note(ctx.channel());
            Ok(())
        })
    }
}

impl<In, Out> Handler for Script<In, Out> {
    type In = In;
    type Out = Out;

    fn on_active(&mut self, ctx: &mut Context<'_, In, Out>) -> io::Result<()> {
        (self.on_active)(ctx, ())
    }

    fn on_read(&mut self, ctx: &mut Context<'_, In, Out>, message: In) -> io::Result<()> {
        (self.on_read)(ctx, message)
    }

    fn on_event(&mut self, ctx: &mut Context<'_, In, Out>, event: ChannelEvent) -> io::Result<()> {
        (self.on_event)(ctx, event)
    }

    fn on_error(&mut self, ctx: &mut Context<'_, In, Out>, error: io::Error) -> io::Result<()> {
        (self.on_error)(ctx, error)
    }

    fn on_inactive(&mut self, reason: CloseReason) {
        self.ends.note(reason);
    }
}

/// A movable pipeline of bytes, with no stage.
pub(crate) fn bare(script: Script) -> Pipeline {
    Pipeline::new().movable(script)
}

pub(crate) fn serve<Out>(
    group: &GroupHandle,
    options: ChannelOptions,
    pipeline: impl Fn() -> Pipeline<Out> + Send + Sync + 'static,
) -> Server {
    let bootstrap = ServerBootstrap::new(group, group).child_options(options);
    let bootstrap = bootstrap.child_handler(move |_| Ok(pipeline()));
    bootstrap.bind("127.0.0.1:0").unwrap()
}

pub(crate) fn kind_of(reason: &CloseReason) -> Option<io::ErrorKind> {
    reason.error().map(io::Error::kind)
}
