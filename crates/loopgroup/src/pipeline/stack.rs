//! Stages on top of one another, as one type.

use std::{fmt, io};

use loopgroup_core::{BytesMut, Chunk};

use super::stage::{ByteStage, Leftover, Remains, Sink, Stage, StageContext, StageState};
use crate::channel::{Port, Pull};
use crate::time::clock::Time;

/// Any number of stages that fit together. Name it in a function that returns part of a pipeline:
/// `PipelineBuilder<impl Stages<In = String, Out = String>>`. It cannot be implemented elsewhere.
pub trait Stages: 'static {
    /// What the top stage gives to a handler.
    type In;
    /// What a handler writes to the top stage.
    type Out;

    #[doc(hidden)]
    fn next(&mut self, port: &Port) -> io::Result<Pull<Self::In>>;
    #[doc(hidden)]
    fn write(&mut self, port: &Port, message: Self::Out) -> io::Result<()>;
    #[doc(hidden)]
    fn call(&mut self, port: &Port, hook: Hook) -> io::Result<()>;
    #[doc(hidden)]
    fn status(&self) -> Status;
    #[doc(hidden)]
    fn base(&mut self) -> &mut Base;
    #[doc(hidden)]
    fn dismantle(self) -> Base;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Active,
    Flush,
    Close,
    Timer,
}

#[derive(Debug)]
pub struct Status {
    pub(super) queued: usize,
    pub(super) deadline: Time,
}

impl Status {
    const NONE: Self = Self {
        queued: 0,
        deadline: Time::NEVER,
    };
}

impl<M: Into<S::Out>, S: Stages> Sink<M> for S {
    #[inline]
    fn put(&mut self, port: &Port, message: M) -> io::Result<()> {
        self.write(port, message.into())
    }

    #[inline]
    fn held(&self) -> usize {
        self.status().queued
    }
}

/// No stages: bytes come in as [`BytesMut`], and go out as [`Chunk`].
#[derive(Default)]
pub struct Base(Option<Box<Inheritance>>);

/// What earlier pipelines left.
#[derive(Default)]
struct Inheritance {
    unread: BytesMut,
    kept: Option<Stacked<Base, Kept>>,
}

impl Base {
    /// Puts `bytes` in front of all other input.
    pub(crate) fn unread(&mut self, mut bytes: BytesMut) {
        if !bytes.is_empty() {
            let later = &mut self.0.get_or_insert_default().unread;
            bytes.unsplit(std::mem::take(later));
            *later = bytes;
        }
    }
}

impl Stages for Base {
    type In = BytesMut;
    type Out = Chunk;

    #[inline]
    fn next(&mut self, port: &Port) -> io::Result<Pull<BytesMut>> {
        match &mut self.0 {
            None => Ok(port.pull()),
            Some(inheritance) => inheritance.next(port),
        }
    }

    #[inline]
    fn write(&mut self, port: &Port, chunk: Chunk) -> io::Result<()> {
        match &mut self.0 {
            None => port.push(chunk),
            Some(inheritance) => inheritance.write(port, chunk)?,
        }
        Ok(())
    }

    #[inline]
    fn call(&mut self, port: &Port, hook: Hook) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), |it| it.call(port, hook))
    }

    #[inline]
    fn status(&self) -> Status {
        self.0.as_ref().map_or(Status::NONE, |it| it.status())
    }

    fn base(&mut self) -> &mut Base {
        self
    }

    fn dismantle(self) -> Base {
        self
    }
}

// These call `Base`'s methods in turn. Out of line, they leave those small enough to be inlined.
impl Inheritance {
    #[inline(never)]
    fn write(&mut self, port: &Port, chunk: Chunk) -> io::Result<()> {
        match &mut self.kept {
            None => port.push(chunk),
            Some(kept) => kept.write(port, chunk)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn call(&mut self, port: &Port, hook: Hook) -> io::Result<()> {
        // A kept stage has been active all along.
        let kept = self.kept.as_mut().filter(|_| hook != Hook::Active);
        kept.map_or(Ok(()), |kept| kept.call(port, hook))
    }

    #[inline(never)]
    fn status(&self) -> Status {
        self.kept.as_ref().map_or(Status::NONE, Stacked::status)
    }

    #[inline(never)]
    fn next(&mut self, port: &Port) -> io::Result<Pull<BytesMut>> {
        if !self.unread.is_empty() {
            return Ok(Pull::Message(std::mem::take(&mut self.unread)));
        }
        self.kept
            .as_mut()
            .map_or_else(|| Ok(port.pull()), |kept| kept.next(port))
    }
}

/// The stage `S` on top of the stages `B`.
pub struct Stacked<B, S> {
    below: B,
    stage: S,
    state: StageState,
}

impl<B: Stages, S: Stage<WireIn = B::In, WireOut = B::Out>> Stacked<B, S> {
    pub(super) fn new(below: B, stage: S) -> Self {
        let state = StageState {
            deadline: Time::NEVER,
            input_has_ended: false,
        };
        Self {
            below,
            stage,
            state,
        }
    }

    #[inline]
    fn with_stage<R>(
        &mut self,
        port: &Port,
        action: impl FnOnce(&mut S, &mut StageContext<'_, B::Out>) -> R,
    ) -> R {
        let (below, state) = (&mut self.below, &mut self.state);
        action(&mut self.stage, &mut StageContext { port, below, state })
    }
}

impl<B: Stages, S: Stage<WireIn = B::In, WireOut = B::Out>> Stages for Stacked<B, S> {
    type In = S::In;
    type Out = S::Out;

    #[inline]
    fn next(&mut self, port: &Port) -> io::Result<Pull<S::In>> {
        loop {
            if let Some(message) = self.with_stage(port, S::next)? {
                return Ok(Pull::Message(message));
            }
            // The stage may have stopped only to let an event go first.
            if port.has_signal() {
                return Ok(Pull::Pending);
            }
            if self.state.input_has_ended {
                return Ok(Pull::End);
            }
            match self.below.next(port)? {
                Pull::Message(input) => self.stage.feed(input),
                Pull::Pending => return Ok(Pull::Pending),
                Pull::End => {
                    self.state.input_has_ended = true;
                    self.with_stage(port, S::on_eof)?;
                }
            }
        }
    }

    #[inline]
    fn write(&mut self, port: &Port, message: S::Out) -> io::Result<()> {
        self.with_stage(port, |stage, ctx| stage.write(ctx, message))
    }

    /// Every stage is called, whichever fails, and the first error is returned.
    #[inline]
    fn call(&mut self, port: &Port, hook: Hook) -> io::Result<()> {
        let own = match hook {
            Hook::Active => {
                let below = self.below.call(port, hook);
                return below.and(self.with_stage(port, S::on_active));
            }
            Hook::Flush => self.with_stage(port, S::on_flush),
            Hook::Close => self
                .with_stage(port, S::on_flush)
                .and(self.with_stage(port, S::on_close)),
            Hook::Timer if self.state.deadline > port.reactor.now() => Ok(()),
            Hook::Timer => {
                self.state.deadline = Time::NEVER;
                self.with_stage(port, S::on_timer)
            }
        };
        own.and(self.below.call(port, hook))
    }

    #[inline]
    fn status(&self) -> Status {
        let below = self.below.status();
        Status {
            queued: below.queued + self.stage.queued(),
            deadline: below.deadline.min(self.state.deadline),
        }
    }

    fn base(&mut self) -> &mut Base {
        self.below.base()
    }

    fn dismantle(self) -> Base {
        let mut base = self.below.dismantle();
        match self.stage.take_unread().0 {
            Remains::Bytes(bytes) => {
                base.unread(bytes);
                base
            }
            Remains::Stage(stage) => Base(Some(Box::new(Inheritance {
                unread: BytesMut::new(),
                kept: Some(Stacked {
                    below: base,
                    stage: Kept(stage),
                    state: self.state,
                }),
            }))),
        }
    }
}

/// A stage that has outlived its pipeline.
struct Kept(Box<ByteStage>);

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

    forward!(on_eof, on_flush, on_close, on_timer);
}

impl fmt::Debug for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Base")
    }
}

impl<B: fmt::Debug, S> fmt::Debug for Stacked<B, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} < {}", self.below, std::any::type_name::<S>())
    }
}
