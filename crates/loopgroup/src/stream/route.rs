//! One direction of a relay: from the input of one stream to the output of another.
//!
//! The relay's future copies whatever arrives as bytes. What arrives in a pipe goes on at once,
//! without the future, provided that it overtakes nothing; otherwise it becomes bytes too.

use std::cell::Cell;
use std::io;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, ready};

use loopgroup_core::{Chunk, Piped};

use super::consumer::TakePiped;
use super::owner::Owner;
use super::reading::Current;
use crate::connection::OutputPhase;
use crate::pipeline::Bypass;

pub(super) struct Route {
    pub(super) from: Owner,
    pub(super) to: Owner,
    /// The bytes that were passed on.
    count: Cell<u64>,
    state: Cell<State>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It passes on what was left unread.
    Starting,
    Copying,
    Splicing,
    /// It splices, but the input is paused until the output is empty. Whatever were read meanwhile
    /// could not stay in its pipe.
    Held,
    /// All input has been passed on.
    Drained,
    /// The end has been passed on too.
    Ended,
}

/// Which of a route's streams has failed.
pub(super) enum Failure {
    Reading(io::Error),
    Writing(io::Error),
}

impl Route {
    pub(super) fn new(from: &Owner, to: &Owner) -> Rc<Self> {
        Rc::new(Self {
            from: from.clone(),
            to: to.clone(),
            count: Cell::new(0),
            state: Cell::new(State::Starting),
        })
    }

    pub(super) fn count(&self) -> u64 {
        self.count.get()
    }

    /// Passes on all input, and then its end. `current` is what the I/O traits left of it.
    pub(super) fn poll(
        self: &Rc<Self>,
        current: &mut Current,
        cx: &Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        ready!(self.poll_bytes(current, cx))?;
        if self.state.get() == State::Drained {
            ready!(self.to.poll_shutdown(cx)).map_err(Failure::Writing)?;
            self.state.set(State::Ended);
        }
        Poll::Ready(Ok(()))
    }

    /// Like `poll`, but it keeps the end to itself.
    pub(super) fn poll_bytes(
        self: &Rc<Self>,
        current: &mut Current,
        cx: &Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        loop {
            match self.state.get() {
                State::Drained | State::Ended => return Poll::Ready(Ok(())),
                State::Held => {
                    ready!(self.to.poll_flush(cx)).map_err(Failure::Writing)?;
                    ready!(self.to.poll_writable(cx));
                    self.release();
                }
                State::Splicing if self.to.poll_writable(cx).is_pending() => self.hold(),
                _ => {
                    ready!(self.to.poll_writable(cx));
                    ready!(self.copy_once(current, cx))?;
                }
            }
        }
    }

    fn copy_once(
        self: &Rc<Self>,
        current: &mut Current,
        cx: &Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        match self.from.0.poll_recv_after(current, cx) {
            Poll::Ready(Ok(Some(bytes))) => {
                self.count.update(|count| count + bytes.len() as u64);
                let written = self.to.write(Chunk::from(bytes));
                written.map_err(Failure::Writing)?;
            }
            Poll::Ready(Ok(None)) => self.state.set(State::Drained),
            Poll::Ready(Err(error)) => return Poll::Ready(Err(Failure::Reading(error))),
            Poll::Pending => {
                // The failure of a write that was queued must not wait for the next input.
                let output = self.to.endpoint();
                if output.connection().output_phase() != OutputPhase::Open {
                    output.check_write().map_err(Failure::Writing)?;
                }
                if self.state.get() == State::Starting {
                    self.state.set(self.choose_way());
                }
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn choose_way(self: &Rc<Self>) -> State {
        let (input, output) = (self.from.endpoint(), self.to.endpoint());
        let can_splice = !needs_bytes(&self.from)
            && !needs_bytes(&self.to)
            && Rc::ptr_eq(&input.reactor, &output.reactor)
            && output.supports_splice();
        if !(can_splice && input.splice_input()) {
            return State::Copying;
        }
        let taker: Weak<Self> = Rc::downgrade(self);
        let listeners = self.from.0.consumer.listeners();
        listeners.for_pipes.replace(Some(taker));
        State::Splicing
    }

    fn hold(&self) {
        self.state.set(State::Held);
        self.from.endpoint().connection().add_pause();
        self.from.endpoint().request_run();
    }

    fn release(&self) {
        self.state.set(State::Splicing);
        self.from.endpoint().connection().remove_pause();
        self.from.endpoint().request_run();
    }

    /// Whether the future has taken all earlier input, and would take more.
    fn has_caught_up(&self) -> bool {
        let connection = self.from.endpoint().connection();
        let layer = self.from.0.consumer.layer.borrow();
        connection.is_open()
            && !connection.is_paused()
            && !connection.should_deliver()
            && !layer.as_ref().is_some_and(|it| it.is_ready())
    }
}

impl TakePiped for Route {
    fn take(&self, piped: Piped) -> Result<(), Piped> {
        let output = self.to.endpoint();
        let is_next = self.state.get() == State::Splicing && self.has_caught_up();
        if !is_next || output.has_mail() || !output.connection().can_splice() {
            return Err(piped);
        }
        self.count.update(|count| count + piped.len() as u64);
        output.splice(piped);
        note_bypass(&self.from, Bypass::Read);
        note_bypass(&self.to, Bypass::Written);
        if !output.connection().can_splice() {
            self.hold();
            // So that the future waits for the output.
            self.from.0.consumer.wake_reader(self.from.endpoint());
        }
        Ok(())
    }
}

fn needs_bytes(stream: &Owner) -> bool {
    let layer = stream.0.consumer.layer.borrow();
    layer.as_ref().is_some_and(|it| it.needs_bytes())
}

fn note_bypass(stream: &Owner, bypass: Bypass) {
    if let Some(layer) = &mut *stream.0.consumer.layer.borrow_mut() {
        layer.note_bypass(stream.endpoint(), bypass);
    }
}
