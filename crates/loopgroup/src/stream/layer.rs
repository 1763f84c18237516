//! The stages under a stream, and what they have decoded.

use std::any::Any;
use std::collections::VecDeque;
use std::io;

use loopgroup_core::BytesMut;

use crate::channel::{FileRegion, default_size_of};
use crate::connection::{Cause, CloseReason, OutputPhase, Pull, READ_AHEAD, cost_of};
use crate::driver::Endpoint;
use crate::pipeline::{Base, Bypass, CALLS_PER_RUN, Hook, Stages, outbound};
use crate::sync::mailbox::Change;
use crate::time::clock::Time;

/// Beyond this many errors that nobody reads, the stream fails.
const MAX_WAITING_ERRORS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Yields {
    /// They are decoded ahead of the reader, and an error ends the stream.
    Bytes,
    /// Each is decoded when asked for, so that the rest stays bytes. The reader gets the errors.
    Frames,
}

/// Who wants the stages' messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    /// The stream has been dropped.
    Never,
    Later,
    Now,
}

/// Stages of any type. A `slot` is an `Option` of one of their messages.
pub(super) trait Layer {
    fn activate(&mut self, endpoint: &Endpoint);

    /// Pulls input through the stages, until a notice has to go first. Returns whether it did any.
    fn decode(&mut self, endpoint: &Endpoint, demand: Demand) -> bool;

    fn can_decode(&self, endpoint: &Endpoint, demand: Demand) -> bool;

    /// Puts the next message into `slot`, if there is one.
    fn take(&mut self, slot: &mut dyn Any) -> io::Result<Pull<()>>;

    /// Like `take`, if an error comes next.
    fn take_error(&mut self) -> Option<io::Error>;

    /// Whether `take` has anything but `Pending` to give.
    fn is_ready(&self) -> bool;

    /// How the stages' input has ended, even if messages are still to be taken.
    fn end(&self) -> Option<io::Result<()>>;

    fn put(&mut self, endpoint: &Endpoint, slot: &mut dyn Any) -> io::Result<()>;

    fn write_file(&mut self, endpoint: &Endpoint, region: FileRegion) -> io::Result<()>;

    fn collect_mail(&mut self, endpoint: &Endpoint, then: Change);

    fn flush(&mut self, endpoint: &Endpoint);

    fn on_timer(&mut self, endpoint: &Endpoint);

    fn on_error(&mut self, endpoint: &Endpoint, error: io::Error);

    fn deadline(&self) -> Time;

    /// Whether bytes must pass through the stages. If not, they can be spliced past them.
    fn needs_bytes(&self) -> bool;

    fn note_bypass(&mut self, endpoint: &Endpoint, bypass: Bypass);

    /// What the next stages inherit, with the bytes that were decoded and not taken.
    fn dismantle(self: Box<Self>, endpoint: &Endpoint) -> Base;

    fn dispose(self: Box<Self>, endpoint: &Endpoint);

    /// Whether a frame, or an error in place of one, waits that `dismantle` would lose.
    fn holds_frame(&self) -> bool;
}

pub(super) struct Layered<S: Stages> {
    stages: S,
    yields: Yields,
    decoded: VecDeque<io::Result<S::In>>,
    decoded_cost: usize,
    /// What comes after the decoded messages.
    end: Option<Result<(), CloseReason>>,
    /// Bytes were held back at the last flush, so a stage may need input, as a TLS handshake does.
    is_blocked: bool,
}

impl<S: Stages> Layered<S> {
    pub(super) fn new(stages: S, yields: Yields) -> Self {
        Self {
            stages,
            yields,
            decoded: VecDeque::new(),
            decoded_cost: 0,
            end: None,
            is_blocked: false,
        }
    }
}

impl<S: Stages<In: 'static, Out: 'static>> Layered<S> {
    fn keep(&mut self, message: S::In, demand: Demand) {
        let len = default_size_of(&message);
        let is_empty = self.yields == Yields::Bytes && len == 0;
        if !is_empty && self.end.is_none() && demand != Demand::Never {
            self.decoded_cost += cost_of(len);
            self.decoded.push_back(Ok(message));
        }
    }
}

impl<S: Stages<In: 'static, Out: 'static>> Layer for Layered<S> {
    fn activate(&mut self, endpoint: &Endpoint) {
        if let Err(error) = self.stages.call(endpoint, Hook::Active) {
            self.on_error(endpoint, error);
        }
    }

    fn decode(&mut self, endpoint: &Endpoint, demand: Demand) -> bool {
        let (outer_cause, mut calls) = (endpoint.set_cause(Cause::Input), 0);
        while calls < CALLS_PER_RUN
            && self.can_decode(endpoint, demand)
            && !endpoint.has_queued_notice()
        {
            calls += 1;
            let pulled = self.stages.next(endpoint);
            endpoint.end_write(self.stages.queued());
            match pulled {
                Ok(Pull::Message(message)) => self.keep(message, demand),
                Ok(Pull::Pending) if endpoint.has_queued_notice() => {}
                Ok(Pull::Pending) => endpoint.connection().mark_drained(),
                // The reader gets the earlier error. A close must not wait for more input.
                Ok(Pull::End) if matches!(self.end, Some(Err(_))) => {
                    endpoint.connection().mark_ended();
                }
                // The input is not marked as ended until the reader gets there. That keeps the
                // connection open, for a stage that may yet be added for the unread bytes.
                Ok(Pull::End) => {
                    self.end.get_or_insert(Ok(()));
                    endpoint.connection().mark_drained();
                }
                Err(error) => {
                    // A stage that keeps failing must not spin a closing connection.
                    if self.end.is_some() || demand == Demand::Never {
                        endpoint.connection().mark_ended();
                    }
                    self.on_error(endpoint, error);
                }
            }
        }
        endpoint.set_cause(outer_cause);
        calls > 0
    }

    fn can_decode(&self, endpoint: &Endpoint, demand: Demand) -> bool {
        let is_wanted = match self.yields {
            _ if self.end.is_some() || demand == Demand::Never => self.is_blocked,
            Yields::Bytes => self.decoded_cost <= READ_AHEAD,
            // A queued file blocks too, but needs no input.
            Yields::Frames if demand == Demand::Later && self.stages.queued() == 0 => false,
            Yields::Frames => self.decoded.is_empty() && (demand == Demand::Now || self.is_blocked),
        };
        is_wanted && endpoint.connection().should_deliver()
    }

    fn take(&mut self, slot: &mut dyn Any) -> io::Result<Pull<()>> {
        let Some(message) = self.decoded.pop_front().transpose()? else {
            // What a burst has taken is given back.
            self.decoded.shrink_to(4);
            return self
                .end()
                .map_or(Ok(Pull::Pending), |it| it.map(|()| Pull::End));
        };
        self.decoded_cost -= cost_of(default_size_of(&message));
        *slot
            .downcast_mut()
            .expect("a stream reads its stages' type") = Some(message);
        Ok(Pull::Message(()))
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.decoded.front()?.as_ref().err()?;
        self.decoded.pop_front()?.err()
    }

    fn is_ready(&self) -> bool {
        !self.decoded.is_empty() || self.end.is_some()
    }

    fn end(&self) -> Option<io::Result<()>> {
        let end = self.end.clone()?;
        Some(end.map_err(|reason| reason.to_error()))
    }

    fn put(&mut self, endpoint: &Endpoint, slot: &mut dyn Any) -> io::Result<()> {
        let message = slot.downcast_mut().and_then(Option::<S::Out>::take);
        let message = message.expect("a stream writes its stages' type");
        outbound::put(endpoint, &mut self.stages, message)
    }

    fn write_file(&mut self, endpoint: &Endpoint, region: FileRegion) -> io::Result<()> {
        outbound::write_file::<S::Out>(endpoint, &mut self.stages, region)
    }

    fn collect_mail(&mut self, endpoint: &Endpoint, then: Change) {
        outbound::collect_mail::<S::Out>(endpoint, &mut self.stages, then);
    }

    fn flush(&mut self, endpoint: &Endpoint) {
        let is_sealing = endpoint.connection().output_phase() == OutputPhase::Sealing;
        // A stage that waits for input to send its last bytes would wait for ever.
        if is_sealing && self.is_blocked && matches!(self.end, Some(Ok(()))) {
            endpoint.connection().mark_ended();
        }
        outbound::flush::<S::Out, S>(endpoint, &mut self.stages);
        let is_blocked = endpoint.connection().staged() > 0;
        if is_blocked && !self.is_blocked {
            // So that a run follows, which looks at the input with this in mind.
            endpoint.connection().mark_due();
        }
        self.is_blocked = is_blocked;
    }

    fn on_timer(&mut self, endpoint: &Endpoint) {
        if let Err(error) = self.stages.call(endpoint, Hook::Timer) {
            self.on_error(endpoint, error);
        }
    }

    fn on_error(&mut self, endpoint: &Endpoint, error: io::Error) {
        let has_room = self.decoded.len() < MAX_WAITING_ERRORS && self.end.is_none();
        if self.yields == Yields::Frames && has_room && endpoint.connection().is_open() {
            return self.decoded.push_back(Err(error));
        }
        let reason = CloseReason::from(error);
        self.end.get_or_insert(Err(reason.clone()));
        endpoint.connection().close(reason);
    }

    fn deadline(&self) -> Time {
        self.stages.deadline()
    }

    fn needs_bytes(&self) -> bool {
        self.stages.needs_bytes()
    }

    fn note_bypass(&mut self, endpoint: &Endpoint, bypass: Bypass) {
        self.stages.offer_setting(endpoint, &mut Some(bypass));
    }

    fn dismantle(self: Box<Self>, endpoint: &Endpoint) -> Base {
        let mut base = self.stages.dismantle(endpoint);
        for mut message in self.decoded.into_iter().rev().flatten() {
            let bytes = (&mut message as &mut dyn Any).downcast_mut::<BytesMut>();
            base.unread(bytes.map(std::mem::take).unwrap_or_default());
        }
        if let Some(Err(failure)) = self.end {
            base.fail_after_unread(failure);
        }
        base
    }

    fn dispose(self: Box<Self>, endpoint: &Endpoint) {
        self.decoded
            .into_iter()
            .for_each(|it| endpoint.reactor.dispose(it));
        self.stages.dispose(endpoint);
    }

    fn holds_frame(&self) -> bool {
        self.yields == Yields::Frames && !self.decoded.is_empty()
    }
}
