//! One run of a pipeline: gives the handler, one call at a time, all that waits for it.

use std::io;

use super::callbacks::Callback;
use super::erased::{Outcome, Pipe};
use super::handler::{ChannelContext, Handler, HandlerCallbacks};
use super::outbound;
use super::stack::{Hook, Stages};
use crate::connection::{Cause, Pull};
use crate::driver::{Endpoint, Notice};
use crate::event_loop::Pass;
use crate::sync::mailbox::Change;

/// The most calls that a handler gets before other work has its turn.
pub(crate) const CALLS_PER_RUN: usize = 4096;

/// Which of `on_active` and `on_read_complete` the handler is owed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Heard {
    /// Not even `on_active`.
    Nothing,
    /// No message since `on_active` or `on_read_complete`.
    Enough,
    /// Messages that no `on_read_complete` has followed yet.
    Messages,
}

pub(super) struct Parts<S, H: Handler> {
    pub(super) stages: S,
    pub(super) handler: H,
    pub(super) callbacks: Option<Box<HandlerCallbacks<H>>>,
    pub(super) heard: Heard,
}

pub(super) struct Run<'a, S, H: Handler> {
    pub(super) parts: &'a mut Parts<S, H>,
    pub(super) endpoint: &'a Endpoint,
    /// The pipeline that the handler has upgraded to.
    pub(super) successor: &'a mut Option<Box<dyn Pipe>>,
}

impl<S: Stages, H: Handler<In = S::In, Out: Into<S::Out>>> Run<'_, S, H> {
    #[inline]
    pub(super) fn run(mut self, pass: Pass) -> Outcome {
        let endpoint = self.endpoint;
        if self.parts.heard == Heard::Nothing {
            self.activate();
        }
        let is_cut_short = (0..CALLS_PER_RUN).all(|_| self.step(pass));
        if pass == Pass::Complete || !endpoint.connection().is_writable() {
            outbound::flush::<H::Out, S>(endpoint, &mut self.parts.stages);
        }
        match is_cut_short || endpoint.connection().should_deliver() {
            true => Outcome::Unfinished,
            false => Outcome::Finished,
        }
    }

    /// Does one thing, and returns `false` if there was none to do.
    #[inline]
    fn step(&mut self, pass: Pass) -> bool {
        let endpoint = self.endpoint;
        // While the cause is still that of the last call, which may have sent this mail.
        if endpoint.has_mail() {
            outbound::collect_mail::<H::Out>(endpoint, &mut self.parts.stages, Change::None);
        }
        if self.successor.is_some() {
            return false;
        } else if endpoint.has_notice() {
            self.take_notice();
        } else if self.parts.callbacks.is_some() && self.call_back() {
            return true;
        } else if endpoint.connection().should_deliver() {
            self.deliver();
        } else if self.parts.heard == Heard::Messages
            && (pass == Pass::Complete || endpoint.connection().is_paused())
        {
            self.complete_read();
        } else {
            return false;
        }
        true
    }

    #[inline]
    fn deliver(&mut self) {
        let endpoint = self.endpoint;
        endpoint.set_cause(Cause::Input);
        let pulled = self.parts.stages.next(endpoint);
        // A stage may have answered the peer by itself.
        endpoint.end_write(self.parts.stages.queued());
        match pulled {
            Ok(Pull::Message(message)) => {
                self.parts.heard = Heard::Messages;
                self.call(|handler, ctx| handler.on_read(ctx, message));
            }
            Ok(Pull::Pending) if endpoint.has_queued_notice() => {}
            Ok(Pull::Pending) => endpoint.connection().mark_drained(),
            // The end is found again in the next step.
            Ok(Pull::End) if self.parts.heard == Heard::Messages => self.complete_read(),
            Ok(Pull::End) => {
                endpoint.connection().mark_ended();
                self.call(H::on_eof);
            }
            Err(error) => self.on_stage_error(error),
        }
    }

    #[inline]
    fn complete_read(&mut self) {
        self.parts.heard = Heard::Enough;
        self.endpoint.set_cause(Cause::Input);
        self.call(H::on_read_complete);
    }

    #[inline(never)]
    fn take_notice(&mut self) {
        let Some((notice, cause)) = self.endpoint.next_notice() else {
            return;
        };
        self.endpoint.set_cause(cause);
        match notice {
            Notice::Writability(now) => self.call(|handler, ctx| handler.on_writability(ctx, now)),
            Notice::Event(event) => self.call(|handler, ctx| handler.on_event(ctx, event)),
            Notice::Error(error) => self.on_error(error),
            Notice::Shutdown => self.call(H::on_shutdown),
            Notice::Timer => {
                if let Some(callbacks) = &mut self.parts.callbacks {
                    callbacks.on_timer(self.endpoint.reactor.now());
                }
                if let Err(error) = self.parts.stages.call(self.endpoint, Hook::Timer) {
                    self.endpoint.notify(Notice::Error(error));
                }
            }
        }
    }

    /// Runs the next callback that is due, and returns whether there was one.
    #[inline(never)]
    fn call_back(&mut self) -> bool {
        let callbacks = self.parts.callbacks.as_mut();
        let Some((callback, cause)) = callbacks.and_then(|it| it.next_due(self.endpoint)) else {
            return false;
        };
        self.endpoint.set_cause(cause);
        match callback {
            Callback::Movable(callback) => self.call(callback),
            Callback::Local(callback) => self.call(callback),
        }
        true
    }

    #[cold]
    fn activate(&mut self) {
        self.parts.heard = Heard::Enough;
        let stages = self.parts.stages.call(self.endpoint, Hook::Active);
        // Even on a channel that has failed already: `on_inactive` never comes alone.
        let handler = self.with_context(H::on_active);
        for error in [stages.err(), handler.err()].into_iter().flatten() {
            self.on_error(error);
        }
    }

    #[inline]
    fn call(&mut self, call: impl FnOnce(&mut H, &mut ChannelContext<'_, H>) -> io::Result<()>) {
        let is_open = self.endpoint.connection().is_open();
        if is_open && let Err(error) = self.with_context(call) {
            self.on_error(error);
        }
    }

    /// It waits behind any event that the stage emitted first.
    #[cold]
    fn on_stage_error(&mut self, error: io::Error) {
        let mut connection = self.endpoint.connection();
        if connection.is_open() {
            self.endpoint.notify(Notice::Error(error));
        } else {
            // A closing channel reads only for a stage's sake. One that keeps failing would spin.
            connection.mark_ended();
            connection.close(error.into());
        }
    }

    #[cold]
    fn on_error(&mut self, mut error: io::Error) {
        if self.endpoint.connection().is_open() {
            match self.with_context(|handler, ctx| handler.on_error(ctx, error)) {
                Ok(()) => return,
                Err(fatal) => error = fatal,
            }
        }
        self.endpoint.connection().close(error.into());
    }

    #[inline]
    fn with_context<R>(&mut self, call: impl FnOnce(&mut H, &mut ChannelContext<'_, H>) -> R) -> R {
        let mut ctx = ChannelContext {
            endpoint: self.endpoint,
            stages: &mut self.parts.stages,
            callbacks: &mut self.parts.callbacks,
            successor: self.successor,
        };
        call(&mut self.parts.handler, &mut ctx)
    }
}
