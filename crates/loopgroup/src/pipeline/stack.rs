//! Stages on top of one another, as one type.

use std::any::{Any, TypeId};
use std::{fmt, io};

use loopgroup_core::{BytesMut, Chunk};

use super::kept::Kept;
use super::stack_on::StackOn;
use super::stage::{Remains, StageContext, StageState};
use crate::connection::{CloseReason, Pull};
use crate::driver::Endpoint;
use crate::telemetry::activity::Activity;
use crate::time::clock::Time;

/// Any number of stages that fit together. Name it in a function that returns part of a pipeline:
/// `PipelineBuilder<impl Stages<In = String, Out = String>>`. It cannot be implemented elsewhere.
pub trait Stages: 'static {
    /// What the top stage gives to a handler.
    type In;
    /// What a handler writes to the top stage.
    type Out;

    #[doc(hidden)]
    fn next(&mut self, endpoint: &Endpoint) -> io::Result<Pull<Self::In>>;
    #[doc(hidden)]
    fn write(&mut self, endpoint: &Endpoint, message: Self::Out) -> io::Result<()>;
    #[doc(hidden)]
    fn call(&mut self, endpoint: &Endpoint, hook: Hook) -> io::Result<()>;
    #[doc(hidden)]
    fn queued(&self) -> usize;
    /// The earliest of their timers. It runs no user code, so it needs no containment.
    #[doc(hidden)]
    fn deadline(&self) -> Time;
    /// Whether one of them holds bytes back and has no timer, so that only input can free them.
    #[doc(hidden)]
    fn waits_for_peer(&self) -> bool;
    #[doc(hidden)]
    fn needs_bytes(&self) -> bool;
    /// How many of them take the bytes of files.
    #[doc(hidden)]
    fn file_level(&self) -> usize;
    /// Writes to the stage that takes files at `level`, ahead of all that waits behind a file.
    #[doc(hidden)]
    fn write_at(&mut self, endpoint: &Endpoint, level: usize, chunk: Chunk) -> io::Result<()>;
    #[doc(hidden)]
    fn base(&mut self) -> &mut Base;
    #[doc(hidden)]
    fn offer_setting(&mut self, endpoint: &Endpoint, setting: &mut dyn Any);
    /// What the next pipeline inherits.
    #[doc(hidden)]
    fn dismantle(self, endpoint: &Endpoint) -> Base;
    /// Drops each stage by itself, since more than one may panic.
    #[doc(hidden)]
    fn dispose(self, endpoint: &Endpoint);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Active,
    Flush,
    Close,
    Timer,
}

/// No stages: bytes come in as [`BytesMut`], and go out as [`Chunk`].
#[derive(Default)]
pub struct Base(Option<Box<Inheritance>>);

/// What earlier pipelines left.
#[derive(Default)]
struct Inheritance {
    unread: BytesMut,
    /// It follows `unread`, in place of any more input.
    failure: Option<CloseReason>,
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

    /// Earlier stages have failed, so later ones must not take the end of input for a proper one.
    pub(crate) fn fail_after_unread(&mut self, failure: CloseReason) {
        self.0.get_or_insert_default().failure = Some(failure);
    }

    /// The input that it holds, unless it holds more than that.
    pub(crate) fn into_unread(self) -> Result<BytesMut, Self> {
        match self.0 {
            Some(it) if it.kept.is_some() || it.failure.is_some() => Err(Self(Some(it))),
            other => Ok(other.map(|it| it.unread).unwrap_or_default()),
        }
    }
}

impl Stages for Base {
    type In = BytesMut;
    type Out = Chunk;

    #[inline]
    fn next(&mut self, endpoint: &Endpoint) -> io::Result<Pull<BytesMut>> {
        match &mut self.0 {
            None => Ok(endpoint.connection().pull()),
            Some(inheritance) => inheritance.next(endpoint),
        }
    }

    #[inline]
    fn write(&mut self, endpoint: &Endpoint, chunk: Chunk) -> io::Result<()> {
        match &mut self.0 {
            None => endpoint.push(chunk),
            Some(inheritance) => inheritance.write(endpoint, chunk)?,
        }
        Ok(())
    }

    #[inline]
    fn call(&mut self, endpoint: &Endpoint, hook: Hook) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), |it| it.call(endpoint, hook))
    }

    #[inline]
    fn queued(&self) -> usize {
        self.0.as_ref().map_or(0, |it| it.queued())
    }

    fn deadline(&self) -> Time {
        let kept = self.0.as_ref().and_then(|it| it.kept.as_ref());
        kept.map_or(Time::NEVER, Stacked::deadline)
    }

    fn waits_for_peer(&self) -> bool {
        let kept = self.0.as_ref().and_then(|it| it.kept.as_ref());
        kept.is_some_and(Stacked::waits_for_peer)
    }

    fn needs_bytes(&self) -> bool {
        self.0.as_ref().is_some_and(|it| it.kept.is_some())
    }

    fn file_level(&self) -> usize {
        let kept = self.0.as_ref().and_then(|it| it.kept.as_ref());
        kept.map_or(0, Stacked::file_level)
    }

    fn write_at(&mut self, endpoint: &Endpoint, level: usize, chunk: Chunk) -> io::Result<()> {
        match self.0.as_mut().and_then(|it| it.kept.as_mut()) {
            None => endpoint.push_past_files(chunk),
            Some(kept) => kept.write_at(endpoint, level, chunk)?,
        }
        Ok(())
    }

    fn base(&mut self) -> &mut Base {
        self
    }

    fn offer_setting(&mut self, _: &Endpoint, _: &mut dyn Any) {}

    fn dismantle(self, _: &Endpoint) -> Base {
        self
    }

    fn dispose(self, endpoint: &Endpoint) {
        let kept = self.0.and_then(|inheritance| inheritance.kept);
        kept.into_iter().for_each(|kept| kept.dispose(endpoint));
    }
}

// These call `Base`'s methods in turn. Out of line, they leave those small enough to be inlined.
impl Inheritance {
    #[inline(never)]
    fn write(&mut self, endpoint: &Endpoint, chunk: Chunk) -> io::Result<()> {
        match &mut self.kept {
            None => endpoint.push(chunk),
            Some(kept) => kept.write(endpoint, chunk)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn call(&mut self, endpoint: &Endpoint, hook: Hook) -> io::Result<()> {
        // A kept stage has been active all along.
        let kept = self.kept.as_mut().filter(|_| hook != Hook::Active);
        kept.map_or(Ok(()), |kept| kept.call(endpoint, hook))
    }

    #[inline(never)]
    fn queued(&self) -> usize {
        self.kept.as_ref().map_or(0, Stacked::queued)
    }

    #[inline(never)]
    fn next(&mut self, endpoint: &Endpoint) -> io::Result<Pull<BytesMut>> {
        if !self.unread.is_empty() {
            return Ok(Pull::Message(std::mem::take(&mut self.unread)));
        } else if let Some(failure) = &self.failure {
            return Err(failure.to_error());
        }
        self.kept.as_mut().map_or_else(
            || Ok(endpoint.connection().pull()),
            |kept| kept.next(endpoint),
        )
    }
}

/// The stage `S` on top of the stages `B`.
pub struct Stacked<B, S> {
    below: B,
    stage: S,
    state: StageState,
}

impl<B: Stages, S: StackOn<B::In, WireOut = B::Out>> Stacked<B, S> {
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
    fn writes_chunks() -> bool {
        TypeId::of::<S::Out>() == TypeId::of::<Chunk>()
    }

    #[inline]
    fn takes_files(&self) -> bool {
        Self::writes_chunks() && self.stage.takes_files()
    }

    #[cold]
    fn write_behind_files(&mut self, endpoint: &Endpoint, message: S::Out) -> io::Result<()> {
        let level = self.file_level();
        let held = endpoint.hold_behind_file(level, same_type(message));
        held.or_else(|chunk| self.write_at(endpoint, level, chunk))
    }

    #[inline]
    fn with_stage<R>(
        &mut self,
        endpoint: &Endpoint,
        action: impl FnOnce(&mut S, &mut StageContext<'_, B::Out>) -> R,
    ) -> R {
        let (below, state) = (&mut self.below, &mut self.state);
        action(
            &mut self.stage,
            &mut StageContext {
                endpoint,
                below,
                state,
            },
        )
    }
}

impl<B: Stages, S: StackOn<B::In, WireOut = B::Out>> Stages for Stacked<B, S> {
    type In = S::In;
    type Out = S::Out;

    #[inline]
    fn next(&mut self, endpoint: &Endpoint) -> io::Result<Pull<S::In>> {
        loop {
            if let Some(message) = self.with_stage(endpoint, S::next)? {
                return Ok(Pull::Message(message));
            }
            // The stage may have stopped only to let an event go first.
            if endpoint.has_queued_notice() {
                return Ok(Pull::Pending);
            }
            if self.state.input_has_ended {
                return Ok(Pull::End);
            }
            match self.below.next(endpoint)? {
                Pull::Message(input) => {
                    if let Some(message) = self.stage.feed_through(S::to_wire_in(input)) {
                        return Ok(Pull::Message(message));
                    }
                }
                Pull::Pending => return Ok(Pull::Pending),
                Pull::End => {
                    self.state.input_has_ended = true;
                    self.with_stage(endpoint, S::on_eof)?;
                }
            }
        }
    }

    #[inline]
    fn write(&mut self, endpoint: &Endpoint, message: S::Out) -> io::Result<()> {
        if self.takes_files() && endpoint.has_files() {
            return self.write_behind_files(endpoint, message);
        }
        self.with_stage(endpoint, |stage, ctx| stage.write_to_layer(ctx, message))
    }

    fn file_level(&self) -> usize {
        self.below.file_level() + usize::from(self.takes_files())
    }

    fn write_at(&mut self, endpoint: &Endpoint, level: usize, chunk: Chunk) -> io::Result<()> {
        if self.takes_files() && self.file_level() == level {
            return self.with_stage(endpoint, |stage, ctx| {
                stage.write_to_layer(ctx, same_type(chunk))
            });
        }
        self.below.write_at(endpoint, level, chunk)
    }

    /// Every stage is called, whichever fails, and the first error is returned.
    #[inline]
    fn call(&mut self, endpoint: &Endpoint, hook: Hook) -> io::Result<()> {
        let own = match hook {
            Hook::Active => {
                let below = self.below.call(endpoint, hook);
                return below.and(self.with_stage(endpoint, S::on_active));
            }
            Hook::Flush => self.with_stage(endpoint, S::on_flush),
            Hook::Close => self
                .with_stage(endpoint, S::on_flush)
                .and(self.with_stage(endpoint, S::on_close)),
            Hook::Timer if self.state.deadline > endpoint.reactor.now() => Ok(()),
            Hook::Timer => {
                self.state.deadline = Time::NEVER;
                endpoint.note_new_deadline();
                // The stage may have a message now.
                endpoint.connection().mark_due();
                self.with_stage(endpoint, S::on_timer)
            }
        };
        own.and(self.below.call(endpoint, hook))
    }

    #[inline]
    fn queued(&self) -> usize {
        self.below.queued() + self.stage.queued()
    }

    fn deadline(&self) -> Time {
        self.below.deadline().min(self.state.deadline)
    }

    fn waits_for_peer(&self) -> bool {
        self.stage.queued() > 0 && self.state.deadline == Time::NEVER || self.below.waits_for_peer()
    }

    fn needs_bytes(&self) -> bool {
        self.stage.needs_bytes() || self.below.needs_bytes()
    }

    fn base(&mut self) -> &mut Base {
        self.below.base()
    }

    fn offer_setting(&mut self, endpoint: &Endpoint, setting: &mut dyn Any) {
        self.with_stage(endpoint, |stage, ctx| stage.take_setting(ctx, setting));
        Stages::offer_setting(&mut self.below, endpoint, setting);
    }

    fn dispose(self, endpoint: &Endpoint) {
        endpoint.reactor.dispose(self.stage);
        self.below.dispose(endpoint);
    }

    fn dismantle(self, endpoint: &Endpoint) -> Base {
        let serves_a_file = self.takes_files() && endpoint.file_level() >= Some(self.file_level());
        let mut base = self.below.dismantle(endpoint);
        let take_unread = || (self.stage.queued(), self.stage.take_unread());
        let Ok((held, leftover)) = endpoint
            .reactor
            .contain(|| Activity::other("a stage"), take_unread)
        else {
            endpoint.connection().abort(CloseReason::Panicked);
            return base;
        };
        match leftover.0 {
            Remains::Bytes(bytes) => {
                if serves_a_file {
                    let why = "a stage was taken away while a file still had to pass through it";
                    endpoint.connection().abort(io::Error::other(why).into());
                }
                if held > 0 {
                    let why = "a stage was taken away while it held bytes to send";
                    endpoint.note_loss(io::Error::other(why).into());
                }
                base.unread(bytes);
                base
            }
            Remains::Stage(stage) => Base(Some(Box::new(Inheritance {
                unread: BytesMut::new(),
                failure: None,
                kept: Some(Stacked {
                    below: base,
                    stage: Kept(stage),
                    state: self.state,
                }),
            }))),
        }
    }
}

/// For generic code that has found `A` and `B` to be one type.
fn same_type<A: 'static, B: 'static>(value: A) -> B {
    let slot: &mut dyn Any = &mut Some(value);
    let value = slot.downcast_mut().and_then(Option::take);
    value.expect("the types were compared")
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
