//! A handler and its stages, as a [`Pipe`].

use std::any::{Any, type_name};
use std::io;
use std::marker::PhantomData;

use super::erased::{Outcome, Pipe};
use super::handler::Handler;
use super::outbound;
use super::run::{Heard, Parts, Run};
use super::stack::{Base, Stages};
use crate::connection::{Cause, CloseReason};
use crate::driver::{Endpoint, Packed};
use crate::event_loop::Pass;
use crate::sync::mailbox::{Change, Intake, MessageType};
use crate::telemetry::activity::Activity;
use crate::time::clock::Time;

/// `M` says whether it can move to another loop.
pub(super) struct Assembled<S, H: Handler, M>(Parts<S, H>, PhantomData<M>);

pub(super) trait Mobility<S, H: Handler>: 'static {
    const PACK: Option<Pack<S, H>>;
}

type Pack<S, H> = fn(Parts<S, H>) -> Packed<Box<dyn Pipe>>;

pub(super) struct Pinned;
pub(super) struct Movable;

impl<S, H: Handler> Mobility<S, H> for Pinned {
    const PACK: Option<Pack<S, H>> = None;
}

impl<S, H> Mobility<S, H> for Movable
where
    S: Stages + Send,
    H: Handler<In = S::In, Out: Into<S::Out>> + Send,
{
    const PACK: Option<Pack<S, H>> = Some(|parts| {
        let unpack_callbacks = parts.callbacks.map(|it| it.pack());
        let (stages, handler, heard) = (parts.stages, parts.handler, parts.heard);
        Box::new(move || {
            let parts = Parts {
                stages,
                handler,
                callbacks: unpack_callbacks.map(|unpack| Box::new(unpack())),
                heard,
            };
            Box::new(Assembled(parts, PhantomData::<Self>))
        })
    });
}

impl<S, H: Handler, M> Assembled<S, H, M> {
    pub(super) fn new(stages: S, handler: H) -> Self {
        let parts = Parts {
            stages,
            handler,
            callbacks: None,
            heard: Heard::Nothing,
        };
        Self(parts, PhantomData)
    }
}

/// Runs code of the handler `H` or of its stages. A panic resets the channel.
#[inline(always)]
fn contain<H, R>(endpoint: &Endpoint, user_code: impl FnOnce() -> R) -> Option<R> {
    let activity = || Activity::of_handler(type_name::<H>(), endpoint.peer_ip());
    let result = endpoint.reactor.contain(activity, user_code).ok();
    endpoint.set_cause(Cause::Other);
    if result.is_none() {
        endpoint.connection().abort(CloseReason::Panicked);
    }
    result
}

/// Ends the handler and its callbacks, each by itself, since any of them may panic.
fn retire<S, H: Handler>(parts: Parts<S, H>, endpoint: &Endpoint, reason: CloseReason) -> S {
    let mut handler = parts.handler;
    parts
        .callbacks
        .into_iter()
        .for_each(|it| it.dispose(endpoint));
    if parts.heard != Heard::Nothing {
        contain::<H, _>(endpoint, || handler.on_inactive(reason));
    }
    contain::<H, _>(endpoint, || drop(handler));
    parts.stages
}

impl<S, H, M> Pipe for Assembled<S, H, M>
where
    S: Stages,
    H: Handler<In = S::In, Out: Into<S::Out>>,
    M: Mobility<S, H>,
{
    fn run(&mut self, endpoint: &Endpoint, pass: Pass) -> Outcome {
        let mut successor = None;
        let run = Run {
            parts: &mut self.0,
            endpoint,
            successor: &mut successor,
        };
        let ran = contain::<H, _>(endpoint, || (run.run(pass), endpoint.cause()));
        match (ran, successor) {
            (ran, None) => ran.map_or(Outcome::Finished, |(outcome, _)| outcome),
            (Some((_, cause)), Some(successor)) => Outcome::Upgraded(successor, cause),
            (None, Some(successor)) => {
                successor.finish(endpoint, CloseReason::Panicked);
                Outcome::Finished
            }
        }
    }

    fn write(&mut self, endpoint: &Endpoint, message: &mut dyn Any) -> io::Result<()> {
        match message.downcast_mut().and_then(Option::<H::Out>::take) {
            Some(message) => outbound::write(endpoint, &mut self.0.stages, message),
            None => Err(io::Error::other("the pipeline writes another type")),
        }
    }

    fn deadline(&self) -> Time {
        let callbacks = self.0.callbacks.as_ref();
        let callbacks = callbacks.map_or(Time::NEVER, |it| it.deadline());
        callbacks.min(self.0.stages.deadline())
    }

    fn hand_over(mut self: Box<Self>, endpoint: &Endpoint, successor: &mut dyn Pipe) {
        let (stages, change) = (
            &mut self.0.stages,
            Change::MessageType(successor.out_type()),
        );
        contain::<H, _>(endpoint, || {
            outbound::collect_mail::<H::Out>(endpoint, stages, change);
            outbound::flush::<H::Out, S>(endpoint, stages);
        });
        *successor.base() = retire(self.0, endpoint, CloseReason::Upgraded).dismantle(endpoint);
        endpoint.restart_delivery();
    }

    fn discard_mail(&self, endpoint: &Endpoint) {
        endpoint.collect_mail::<H::Out>(Change::Narrow(Intake::Nothing), drop);
    }

    fn finish(self: Box<Self>, endpoint: &Endpoint, reason: CloseReason) {
        retire(self.0, endpoint, reason).dispose(endpoint);
    }

    fn obstacle_to_moving(&self) -> Option<&'static str> {
        if M::PACK.is_none() {
            return Some("its pipeline was not built with `movable`");
        }
        let has_local_work = self.0.callbacks.as_ref()?.has_local_work();
        has_local_work.then_some("it waits for a local callback or a deferred future")
    }

    fn pack(self: Box<Self>) -> Option<Packed<Box<dyn Pipe>>> {
        Some(M::PACK?(self.0))
    }

    fn base(&mut self) -> &mut Base {
        self.0.stages.base()
    }

    fn out_type(&self) -> MessageType {
        MessageType::of::<H::Out>()
    }

    fn handler_name(&self) -> &'static str {
        type_name::<H>()
    }
}
