use std::io;

use loopgroup_core::{BytesMut, Chunk};

use super::stage::{ByteStage, Leftover, Remains, Stage, StageContext};

/// A stage that has outlived its pipeline.
pub(super) struct Kept(pub(super) Box<ByteStage>);

macro_rules! forward {
    ($($hook:ident),*) => {$(
        fn $hook(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
            self.0.$hook(ctx)
        }
    )*};
}

impl Stage for Kept {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, input: BytesMut) {
        self.0.feed(input);
    }

    fn feed_through(&mut self, input: BytesMut) -> Option<BytesMut> {
        self.0.feed_through(input)
    }

    fn next(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<Option<BytesMut>> {
        self.0.next(ctx)
    }

    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, message: Chunk) -> io::Result<()> {
        self.0.write(ctx, message)
    }

    fn take_unread(self) -> Leftover {
        Leftover(Remains::Stage(self.0))
    }

    fn queued(&self) -> usize {
        self.0.queued()
    }

    fn takes_files(&self) -> bool {
        self.0.takes_files()
    }

    forward!(on_eof, on_flush, on_close, on_timer);
}
