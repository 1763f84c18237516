//! A connection on its loop, as its consumer sees it.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::{fmt, io};

use loopgroup_core::{Chunk, Token};

use super::agenda::{Agenda, Entry, Notice, output_error};
use super::opening::{Opening, Permit};
use super::wire::{PackedWire, Wire};
use crate::address::Address;
use crate::channel::{Ending, Move, Remote, WriteError};
use crate::connection::{Cause, CloseReason, Connection, OutputPhase, Reader};
use crate::event_loop::{Direction, Reactor, SendTicket};
use crate::promise::Completer;
use crate::sync::mailbox::Intake;
use crate::sync::pressure::Pressure;
use crate::time::wheel::TimerKey;

/// When the driver runs next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Schedule {
    OnEvent,
    AtTurnEnd,
    /// It is running, and acts on all that is asked of it before it stops.
    Running,
}

/// What the consumer knows of a graceful shutdown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shutdown {
    NotBegun,
    Untold,
    Told,
}

/// An idle connection costs little more than this struct. It is public only because the hidden
/// methods of `Stages` take it.
///
/// No method here calls the consumer, so all may be called from inside it.
pub struct Endpoint {
    pub(crate) reactor: Rc<Reactor>,
    pub(crate) token: Token,
    pub(super) connection: RefCell<Connection>,
    pub(super) wire: Cell<PackedWire>,
    pub(super) direction: Direction,
    pub(super) permit: Cell<Option<Permit>>,
    pub(super) remote: OnceCell<Arc<Remote>>,
    /// What the handles were last shown.
    pub(super) published: Cell<(Intake, Pressure)>,
    pub(super) agenda: Cell<Option<Box<Agenda>>>,
    pub(super) schedule: Cell<Schedule>,
    pub(super) shutdown: Cell<Shutdown>,
    /// Why bytes that are written at this moment are written.
    pub(super) cause: Cell<Cause>,
    /// The one timer of the connection and its consumer. It may be set for too early a time.
    pub(super) timer: Cell<Option<TimerKey>>,
    pub(super) has_new_deadline: Cell<bool>,
    /// Held while the loop watches whether a send ends at once.
    pub(super) send_ticket: Cell<Option<SendTicket>>,
}

impl Endpoint {
    pub(super) fn new(
        reactor: &Rc<Reactor>,
        token: Token,
        opening: Opening,
        reader: Reader,
    ) -> Self {
        let options = &opening.options;
        let auto_pause = options
            .auto_pause
            .unwrap_or(opening.direction == Direction::Inbound);
        Self {
            reactor: reactor.clone(),
            token,
            connection: Connection::new(options.limits.clone(), reader, auto_pause).into(),
            wire: PackedWire::new(opening.wire, opening.peer).into(),
            direction: opening.direction,
            permit: opening.permit.into(),
            remote: OnceCell::new(),
            published: (Intake::Everything, Pressure::Low).into(),
            agenda: None.into(),
            schedule: Schedule::OnEvent.into(),
            shutdown: Shutdown::NotBegun.into(),
            cause: Cause::Other.into(),
            timer: None.into(),
            has_new_deadline: false.into(),
            send_ticket: None.into(),
        }
    }

    /// The state machine. Let go of it before running any user code.
    #[inline]
    pub(crate) fn connection(&self) -> RefMut<'_, Connection> {
        self.connection.borrow_mut()
    }

    /// Has the driver run by the end of the turn. Whoever changes the state from outside a run
    /// calls this.
    #[inline]
    pub(crate) fn request_run(&self) {
        if self.schedule.get() == Schedule::OnEvent {
            self.schedule.set(Schedule::AtTurnEnd);
            self.reactor.call_at_turn_end(self.token);
        }
    }

    /// Whether sending may wait for the rest of an open pass.
    #[inline]
    pub(super) fn can_hold_output(&self) -> bool {
        let connection = self.connection();
        connection.is_writable() && !connection.is_paused() && !connection.has_unread()
    }

    /// The consumer's deadline has changed.
    pub(crate) fn note_new_deadline(&self) {
        self.has_new_deadline.set(true);
    }

    #[inline]
    pub(crate) fn cause(&self) -> Cause {
        self.cause.get()
    }

    /// Says why the bytes that follow are written, whoever writes them. Returns the earlier cause.
    #[inline]
    pub(crate) fn set_cause(&self, cause: Cause) -> Cause {
        self.cause.replace(cause)
    }

    /// Whether a user's write is taken.
    #[inline]
    pub(crate) fn check_write(&self) -> io::Result<()> {
        let connection = self.connection();
        if connection.output_phase() != OutputPhase::Open {
            Err(output_error(&connection))
        } else if connection.is_full()
            && self.in_memory(&connection) >= connection.limits().marks.cap
        {
            Err(WriteError::Full(()).into())
        } else {
            Ok(())
        }
    }

    /// Those of the unsent bytes that take memory, as a file's do not.
    #[inline]
    pub(super) fn in_memory(&self, connection: &Connection) -> usize {
        let on_disk = self.peek_agenda(|it| Some(it.files.as_ref()?.told.on_disk));
        connection
            .unsent()
            .saturating_sub(on_disk.flatten().unwrap_or(0))
    }

    #[inline]
    pub(crate) fn has_files(&self) -> bool {
        self.peek_agenda(|agenda| agenda.files.is_some()) == Some(true)
    }

    /// The bottom of all stages.
    #[inline]
    pub(crate) fn push(&self, chunk: Chunk) {
        match self.has_files() {
            false => self.push_past_files(chunk),
            true => self.push_behind_files(chunk),
        }
    }

    #[cold]
    fn push_behind_files(&self, chunk: Chunk) {
        self.hold_behind_file(0, chunk)
            .unwrap_or_else(|chunk| self.push_past_files(chunk));
    }

    #[inline]
    pub(crate) fn push_past_files(&self, chunk: Chunk) {
        let (reactor, len) = (&self.reactor, chunk.len());
        reactor.stats().bytes_queued.add(len);
        let pushed = self
            .connection()
            .push(chunk, self.cause(), || reactor.pool.batch());
        if pushed.is_err() {
            reactor.stats().bytes_queued.subtract(len);
        }
    }

    /// Follows writes, with the bytes that the stages now hold back.
    #[inline]
    pub(crate) fn end_write(&self, mut staged: usize) {
        if self.has_files() {
            staged += self.count_files();
        }
        self.connection().end_write(staged, self.cause());
    }

    /// Bytes that were accepted will never be queued, so no later flush can succeed.
    #[cold]
    pub(crate) fn note_loss(&self, why: CloseReason) {
        self.with_agenda(|agenda| _ = agenda.loss.get_or_insert(why));
    }

    /// Whether the system has all that was written, and the end too if that was asked for.
    /// `None` if that is still open.
    #[inline]
    pub(crate) fn flush_result(&self) -> Option<io::Result<()>> {
        let connection = self.connection();
        match connection.output_phase() {
            OutputPhase::Failed => Some(Err(output_error(&connection))),
            OutputPhase::Open | OutputPhase::Shut if connection.unsent() == 0 => {
                let loss = self.peek_agenda(|it| it.loss.as_ref().map(CloseReason::to_error));
                Some(loss.flatten().map_or(Ok(()), Err))
            }
            _ => None,
        }
    }

    /// Unless a handle's message follows, it also covers what the consumer writes in this run.
    pub(crate) fn when_flushed(&self, completer: Completer<()>) {
        self.with_agenda(|agenda| agenda.add_flush(completer));
    }

    #[inline]
    pub(crate) fn has_unplaced_flush(&self) -> bool {
        self.peek_agenda(|agenda| agenda.has_unplaced_flush()) == Some(true)
    }

    /// The flushes that have been asked for cover nothing that is written from here on. The stages
    /// must have passed down what they have gathered.
    #[inline]
    pub(crate) fn place_flushes(&self) {
        self.peek_agenda(|agenda| agenda.place_flushes(&self.connection()));
    }

    /// Moves are made in the order asked for.
    pub(crate) fn ask_to_move(&self, wish: Move) {
        self.with_agenda(|agenda| agenda.moves.push_back(wish));
    }

    pub(crate) fn close(&self) {
        let is_shutting_down = self.reactor.shared.settings.lifecycle.has_begun();
        self.connection().close(match is_shutting_down {
            true => CloseReason::Shutdown,
            false => CloseReason::Closed,
        });
    }

    /// Other stages or another handler take over, which have yet to hear of everything.
    pub(crate) fn restart_delivery(&self) {
        self.connection().restart_delivery();
        self.note_new_deadline();
        if self.shutdown.get() == Shutdown::Told {
            self.shutdown.set(Shutdown::Untold);
        }
    }

    /// Queues `notice`. What the consumer writes in answer has the current cause.
    pub(crate) fn notify(&self, notice: Notice) {
        let entry = Entry::Notice(notice, self.cause());
        self.with_agenda(|agenda| agenda.entries.push_back(entry));
    }

    #[inline]
    pub(crate) fn has_queued_notice(&self) -> bool {
        self.peek_agenda(|agenda| !agenda.entries.is_empty()) == Some(true)
    }

    /// Whether a handle's abort, or its close for an error, has yet to be carried out.
    pub(crate) fn has_queued_failure(&self) -> bool {
        let is_failure =
            |it: &Entry| matches!(it, Entry::End(Ending::Abort(_) | Ending::Close(Some(_))));
        self.peek_agenda(|agenda| agenda.entries.iter().any(is_failure)) == Some(true)
    }

    #[inline]
    pub(crate) fn has_notice(&self) -> bool {
        self.connection().has_writability_change()
            || self.has_queued_notice()
            || self.shutdown.get() == Shutdown::Untold
    }

    /// For a consumer that needs no notice of it: becomes writable now, if the queue has drained,
    /// and not only in the next run. Writers that wait through a handle go first.
    pub(crate) fn update_writability(&self) {
        if self.peek_agenda(|it| it.has_waiters()) != Some(true) {
            while self.connection().take_writability_change().is_some() {
                self.publish();
            }
        }
    }

    /// Also carries out the closes that waited behind earlier notices.
    pub(crate) fn next_notice(&self) -> Option<(Notice, Cause)> {
        let change = self.connection().take_writability_change();
        if let Some(is_writable) = change {
            // So that a handle agrees with the notice.
            self.publish();
            return Some((Notice::Writability(is_writable), Cause::Other));
        }
        while let Some(entry) = self.peek_agenda(|it| it.entries.pop_front()).flatten() {
            match entry {
                Entry::Notice(notice, cause) => return Some((notice, cause)),
                Entry::End(Ending::ShutdownOutput) => self.connection().shutdown_output(),
                Entry::End(Ending::Close(None)) => self.close(),
                Entry::End(Ending::Close(Some(reason))) => self.connection().close(reason),
                Entry::End(Ending::Abort(reason)) => self.connection().abort(reason),
            }
        }
        (self.shutdown.get() == Shutdown::Untold).then(|| {
            self.shutdown.set(Shutdown::Told);
            (Notice::Shutdown, Cause::Other)
        })
    }

    /// `action` must run no user code.
    pub(super) fn with_agenda<R>(&self, action: impl FnOnce(&mut Agenda) -> R) -> R {
        let mut agenda = self.agenda.take().unwrap_or_default();
        let result = action(&mut agenda);
        self.agenda.set(Some(agenda));
        result
    }

    /// Like `with_agenda`, if there is one.
    #[inline]
    pub(super) fn peek_agenda<R>(&self, action: impl FnOnce(&mut Agenda) -> R) -> Option<R> {
        let mut agenda = self.agenda.take()?;
        let result = action(&mut agenda);
        self.agenda.set(Some(agenda));
        Some(result)
    }

    pub(super) fn with_wire<R>(&self, action: impl FnOnce(&mut PackedWire) -> R) -> R {
        let mut wire = self.wire.take();
        let result = action(&mut wire);
        self.wire.set(wire);
        result
    }

    /// `None` once the connection has ended.
    pub(super) fn wire(&self) -> Option<Wire> {
        self.with_wire(|packed| packed.wire())
    }

    /// The bytes that the system has taken and the peer has not acknowledged, if it can tell.
    pub(crate) fn unacknowledged(&self) -> Option<usize> {
        self.wire()?.unacknowledged()
    }

    pub(crate) fn peer_ip(&self) -> Option<SocketAddr> {
        self.with_wire(|packed| packed.peer())
    }

    pub(crate) fn local_addr(&self) -> Option<Address> {
        self.wire()?.local_addr()
    }

    pub(crate) fn peer_addr(&self) -> Option<Address> {
        let ip = self.peer_ip().map(Address::Ip);
        ip.or_else(|| self.wire()?.peer_addr())
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("peer", &self.peer_ip())
            .field("queued", &self.connection().unsent())
            .finish_non_exhaustive()
    }
}
