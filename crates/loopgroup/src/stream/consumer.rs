//! A stream as the consumer of a connection: it runs the stages, if any, and wakes the futures.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Weak;
use std::task::Context;
use std::time::Duration;

use loopgroup_core::{Chunk, Piped};
use slab::Slab;

use super::layer::{Demand, Layer};
use crate::channel::ChannelEvent;
use crate::connection::{Cause, CloseReason, OutputPhase, Phase, Reader};
use crate::driver::{ConnectionDriver, Consumer, Endpoint, Notice, ResetSign};
use crate::event_loop::{LoopWaker, Pass};
use crate::pipeline::{Base, CALLS_PER_RUN, outbound};
use crate::sync::mailbox::{Change, Intake};
use crate::telemetry::activity::Activity;
use crate::time::clock::Time;

/// Beyond this many events that nobody takes, the oldest is dropped.
const MAX_EVENTS: usize = 16;
/// A selector reports no reset while receiving is stopped. If a future waits for the connection's
/// end then, the socket is asked this often.
const RESET_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) type StreamDriver = ConnectionDriver<StreamConsumer>;

#[derive(Default)]
pub(super) struct StreamConsumer {
    pub(super) layer: RefCell<Option<Box<dyn Layer>>>,
    /// It stays after a wake, so that the next wait need not clone it.
    reader: Cell<Option<LoopWaker>>,
    writer: Cell<Option<LoopWaker>>,
    pub(super) listeners: OnceCell<Box<Listeners>>,
    /// The whole stream, or its halves. The connection closes with the last.
    pub(super) owners: Cell<u32>,
    reader_is_waiting: Cell<bool>,
    /// Set while the driver polls the reader for new input.
    is_answering: Cell<bool>,
    writer_waits_for: Cell<Option<Goal>>,
    pub(super) shutdown: Cell<Shutdown>,
}

/// The waiters that few streams have, boxed together.
#[derive(Default)]
pub(super) struct Listeners {
    pub(super) events: RefCell<VecDeque<ChannelEvent>>,
    /// The futures that wait for the connection's end.
    pub(super) for_end: RefCell<Slab<Option<LoopWaker>>>,
    next_reset_check: Cell<Option<Time>>,
    /// The relay that takes input which comes in pipes.
    pub(super) for_pipes: RefCell<Option<Weak<dyn TakePiped>>>,
}

pub(super) trait TakePiped {
    /// Hands `piped` back if it has to be read as bytes.
    fn take(&self, piped: Piped) -> Result<(), Piped>;
}

/// What a writer waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Room,
    Flush,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Shutdown {
    #[default]
    NotBegun,
    /// Reads that would wait fail instead.
    Begun,
    Outlasted,
}

impl Goal {
    /// An output that has ended leaves nothing to wait for.
    #[inline]
    pub(super) fn is_reached(self, endpoint: &Endpoint) -> bool {
        if self == Self::Flush {
            return endpoint.flush_result().is_some();
        }
        let connection = endpoint.connection();
        connection.is_writable() || connection.output_phase() != OutputPhase::Open
    }
}

impl StreamConsumer {
    #[inline]
    pub(super) fn has_layer(&self) -> bool {
        self.layer.borrow().is_some()
    }

    #[inline]
    pub(super) fn wait_to_read(&self, endpoint: &Endpoint, cx: &Context<'_>) {
        renew(&self.reader, endpoint, cx);
        self.reader_is_waiting.set(true);
    }

    pub(super) fn wait_to_write(&self, endpoint: &Endpoint, goal: Goal, cx: &Context<'_>) {
        renew(&self.writer, endpoint, cx);
        self.writer_waits_for.set(Some(goal));
    }

    /// Has the task woken by an event, a shutdown or the connection's end, but not by input.
    pub(super) fn wait_for_notices(&self, endpoint: &Endpoint, cx: &Context<'_>) {
        renew(&self.reader, endpoint, cx);
    }

    #[inline]
    pub(super) fn wake_reader(&self, endpoint: &Endpoint) {
        self.reader_is_waiting.set(false);
        wake(&self.reader, endpoint);
    }

    /// Polls the reading future now. Its writes through a `Channel` count for the automatic pause.
    /// Those of `Stream::send` need not, since that waits for room.
    #[inline]
    fn poll_reader(&self, endpoint: &Endpoint) {
        self.is_answering.set(true);
        (endpoint.reactor).poll_woken_by(|| self.wake_reader(endpoint));
        if endpoint.has_mail() {
            self.contain(endpoint, || self.collect_mail(endpoint, Change::None));
        }
        self.is_answering.set(false);
    }

    /// Whether a waiting reader would get anything.
    #[inline]
    fn has_news_for_reader(&self, endpoint: &Endpoint) -> bool {
        self.reader_is_waiting.get() && {
            let connection = endpoint.connection();
            let is_decoded = || self.layer.borrow().as_ref().is_some_and(|it| it.is_ready());
            connection.should_deliver()
                || !connection.is_open()
                || !connection.is_paused() && is_decoded()
        }
    }

    pub(super) fn collect_mail(&self, endpoint: &Endpoint, then: Change) {
        let outer_cause = endpoint.cause();
        if self.is_answering.get() {
            endpoint.set_cause(Cause::Input);
        }
        match &mut *self.layer.borrow_mut() {
            Some(layer) => layer.collect_mail(endpoint, then),
            None => outbound::collect_mail::<Chunk>(endpoint, &mut Base::default(), then),
        }
        endpoint.set_cause(outer_cause);
    }

    #[inline]
    pub(super) fn flush(&self, endpoint: &Endpoint) {
        match &mut *self.layer.borrow_mut() {
            Some(layer) => layer.flush(endpoint),
            None => outbound::flush::<Chunk, _>(endpoint, &mut Base::default()),
        }
    }

    /// Takes the mail and the notices, and decodes. Returns whether there was any of those.
    #[inline(never)]
    pub(super) fn catch_up(&self, endpoint: &Endpoint, demand: Demand) -> bool {
        let decode = |layer: &mut Box<dyn Layer>| layer.decode(endpoint, demand);
        let has_mail = endpoint.has_mail();
        if has_mail {
            self.collect_mail(endpoint, Change::None);
        }
        let mut has_worked = has_mail;
        for _ in 0..CALLS_PER_RUN {
            match endpoint.next_notice() {
                Some((notice, _)) => self.on_notice(endpoint, notice),
                None if self.layer.borrow_mut().as_mut().is_some_and(decode) => {
                    if !endpoint.has_queued_notice() {
                        return true;
                    }
                }
                None => break,
            }
            has_worked = true;
        }
        has_worked
    }

    fn on_notice(&self, endpoint: &Endpoint, notice: Notice) {
        if let (Notice::Timer, Some(listeners)) = (&notice, self.listeners.get())
            && listeners.next_reset_check.take().is_some()
        {
            endpoint.drain_if_reset();
            endpoint.note_new_deadline();
        }
        match (notice, self.layer.borrow_mut().as_mut()) {
            (Notice::Timer, Some(layer)) => return layer.on_timer(endpoint),
            (Notice::Error(error), Some(layer)) => return layer.on_error(endpoint, error),
            (Notice::Event(event), _) => {
                let mut events = self.listeners().events.borrow_mut();
                events.push_back(event);
                let oldest = (events.len() > MAX_EVENTS).then(|| events.pop_front());
                drop(events);
                endpoint.reactor.dispose(oldest);
            }
            (Notice::Shutdown, _) if self.shutdown.get() == Shutdown::NotBegun => {
                self.shutdown.set(Shutdown::Begun);
            }
            (Notice::Shutdown, _) => {}
            _ => return,
        }
        self.wake_reader(endpoint);
    }

    #[inline]
    pub(super) fn watch_for_reset(&self, endpoint: &Endpoint) {
        if let Some(listeners) = self.listeners.get()
            && endpoint.connection().has_stopped_receiving()
            && listeners.next_reset_check.get().is_none()
            && !listeners.for_end.borrow().is_empty()
        {
            match endpoint.reset_sign() {
                ResetSign::Event => endpoint.drain_if_reset(),
                ResetSign::Query => {
                    let time = endpoint.reactor.now().after(RESET_CHECK_INTERVAL);
                    listeners.next_reset_check.set(Some(time));
                    endpoint.note_new_deadline();
                    endpoint.request_run();
                }
                ResetSign::None => {}
            }
        }
    }

    pub(super) fn listeners(&self) -> &Listeners {
        self.listeners.get_or_init(Box::default)
    }

    fn demand(&self) -> Demand {
        match self.owners.get() {
            0 => Demand::Never,
            _ => Demand::Later,
        }
    }

    /// A panic in a stage resets the connection.
    pub(super) fn contain(&self, endpoint: &Endpoint, user_code: impl FnOnce()) {
        let activity = || Activity::of_handler("loopgroup::Stream", endpoint.peer_ip());
        if endpoint.reactor.contain(activity, user_code).is_err() {
            endpoint.set_cause(Cause::Other);
            endpoint.connection().abort(CloseReason::Panicked);
            // Nothing more is asked of stages that have panicked.
            endpoint.connection().fail_input();
        }
    }

    /// Drops the user's values, once both the connection and the stream are gone.
    pub(super) fn release_if_unused(&self, endpoint: &Endpoint) {
        if self.owners.get() > 0 || endpoint.connection().phase() != Phase::Gone {
            return;
        }
        self.layer
            .take()
            .into_iter()
            .for_each(|it| it.dispose(endpoint));
        let events = self.listeners.get().map(|it| it.events.take());
        events
            .into_iter()
            .flatten()
            .for_each(|it| endpoint.reactor.dispose(it));
        endpoint.reactor.dispose(self.reader.take());
        endpoint.reactor.dispose(self.writer.take());
    }
}

impl Consumer for StreamConsumer {
    const READER: Reader = Reader::Stream;

    #[inline]
    fn run(&self, endpoint: &Endpoint, pass: Pass) -> bool {
        if self.has_layer() || endpoint.has_mail() || endpoint.has_notice() {
            self.contain(endpoint, || _ = self.catch_up(endpoint, self.demand()));
        }
        // The future answers within this run, just as a handler does.
        if self.has_news_for_reader(endpoint) {
            self.poll_reader(endpoint);
        }
        // Without stages, only the end of the output runs user code: it collects the last mail.
        if !self.has_layer() && endpoint.connection().output_phase() == OutputPhase::Open {
            self.flush(endpoint);
            return false;
        }
        if pass == Pass::Complete || !endpoint.connection().is_writable() {
            self.contain(endpoint, || self.flush(endpoint));
        }
        let layer = self.layer.borrow();
        layer
            .as_ref()
            .is_some_and(|it| it.can_decode(endpoint, self.demand()))
    }

    #[inline]
    fn on_progress(&self, endpoint: &Endpoint) {
        if self
            .writer_waits_for
            .get()
            .is_some_and(|it| it.is_reached(endpoint))
        {
            self.writer_waits_for.set(None);
            wake(&self.writer, endpoint);
        }
        if self.has_news_for_reader(endpoint) {
            self.wake_reader(endpoint);
        }
        self.watch_for_reset(endpoint);
    }

    fn pass_on(&self, piped: Piped) -> Result<(), Piped> {
        let relay = || self.listeners.get()?.for_pipes.borrow().as_ref()?.upgrade();
        match relay() {
            Some(relay) => relay.take(piped),
            None => Err(piped),
        }
    }

    fn deadline(&self) -> Time {
        let layer = self.layer.borrow();
        let stages = layer.as_ref().map_or(Time::NEVER, |it| it.deadline());
        let check = self
            .listeners
            .get()
            .and_then(|it| it.next_reset_check.get());
        stages.min(check.unwrap_or(Time::NEVER))
    }

    fn discard_mail(&self, endpoint: &Endpoint) {
        self.collect_mail(endpoint, Change::Narrow(Intake::Nothing));
    }

    fn finish(&self, endpoint: &Endpoint, _: CloseReason) {
        self.wake_reader(endpoint);
        wake(&self.writer, endpoint);
        if let Some(listeners) = self.listeners.get() {
            let take = |(_, waker): (_, &mut Option<_>)| waker.take();
            let wakers: Vec<_> = listeners
                .for_end
                .borrow_mut()
                .iter_mut()
                .filter_map(take)
                .collect();
            wakers.iter().for_each(|waker| endpoint.reactor.wake(waker));
            endpoint.reactor.dispose(wakers);
        }
        self.release_if_unused(endpoint);
    }

    fn obstacle_to_moving(&self) -> Option<&'static str> {
        Some("it is a stream, whose futures belong to its loop")
    }
}

#[inline]
pub(super) fn renew(cell: &Cell<Option<LoopWaker>>, endpoint: &Endpoint, cx: &Context<'_>) {
    let mut waker = cell.take();
    match &mut waker {
        Some(waker) => endpoint.reactor.renew(waker, cx),
        None => waker = Some(endpoint.reactor.waker(cx)),
    }
    cell.set(waker);
}

#[inline]
fn wake(cell: &Cell<Option<LoopWaker>>, endpoint: &Endpoint) {
    if let Some(waker) = cell.take() {
        endpoint.reactor.wake(&waker);
        cell.set(Some(waker));
    }
}
