//! Sends a connection's files: straight from the page cache where it can, and else in pieces that
//! another thread reads.

use std::io::{self, ErrorKind};
use std::task::Poll;

use loopgroup_core::{Capability, Chunk, Interest, Op, Source, file};

use super::endpoint::Endpoint;
use super::file_queue::{Counts, FileQueue, Item, Progress};
use super::wire::{Wire, check_short_send};
use crate::channel::{FileRegion, MAX_FILES, too_many_files};
use crate::connection::{Cause, CloseReason, OutputPhase};
use crate::event_loop::EventLoop;
use crate::telemetry::activity::Activity;
use crate::time::clock::Clock;

/// The most that one system call sends, before other connections have their turn.
const MAX_DIRECT: usize = 2 * 1024 * 1024;
/// The most that one read takes. The next begins once no more than this waits for the socket.
const MAX_PIECE: usize = 128 * 1024;
const MIN_PIECE: usize = 512;

/// The stages, as a file sees them.
pub(crate) trait FileSink {
    /// Writes `chunk` to the stage at `level`, or to the connection if that is 0.
    fn write_at(&mut self, endpoint: &Endpoint, level: usize, chunk: Chunk) -> io::Result<()>;

    /// Has the stages pass down what they have gathered.
    fn flush(&mut self, endpoint: &Endpoint) -> io::Result<()>;

    /// Tells the stages that bytes have gone past them.
    fn note_bypass(&mut self, endpoint: &Endpoint);

    /// The bytes that they hold back.
    fn held(&self) -> usize;
}

/// Whether the queue can go on in this run.
#[derive(PartialEq, Eq)]
enum Step {
    Again,
    Wait,
}

impl Endpoint {
    /// Queues `region`, whose bytes are to enter the stages at `level`.
    pub(crate) fn queue_file(&self, region: FileRegion, level: usize) -> io::Result<()> {
        if self.file_level().is_some_and(|earlier| earlier != level) {
            let why = "a file that was written before the stages changed is still queued";
            return Err(io::Error::new(ErrorKind::ResourceBusy, why));
        } else if region.len() > 0 {
            self.with_agenda(|agenda| {
                let new = || Box::new(FileQueue::new(level));
                agenda
                    .files
                    .get_or_insert_with(new)
                    .push(Item::File(region));
            });
        }
        Ok(())
    }

    pub(crate) fn check_file_count(&self) -> io::Result<()> {
        let has_room = self.file_counts().files < MAX_FILES;
        has_room.then_some(()).ok_or_else(too_many_files)
    }

    /// Takes `chunk` if it has to wait behind a file at `level`.
    #[inline(never)]
    pub(crate) fn hold_behind_file(&self, level: usize, chunk: Chunk) -> Result<(), Chunk> {
        if self.file_level() != Some(level) {
            return Err(chunk);
        }
        self.with_files(|files| files.push(Item::Bytes(chunk)));
        Ok(())
    }

    pub(crate) fn file_level(&self) -> Option<usize> {
        self.with_files(|files| files.level)
    }

    /// The bytes that were written and that the system has not taken, those of files included.
    pub(crate) fn queued(&self) -> usize {
        let (counts, unsent) = (self.file_counts(), self.connection().unsent());
        unsent.saturating_sub(counts.weight) + counts.bytes.min(unsent)
    }

    /// Brings the counts up to date, and returns what the files add to the staged bytes.
    #[inline(never)]
    pub(super) fn count_files(&self) -> usize {
        let high_mark = self.connection().limits().marks.high;
        let Some((earlier, counts)) = self.with_files(|files| {
            let counts = files.counts(high_mark);
            (std::mem::replace(&mut files.told, counts), counts)
        }) else {
            return 0;
        };
        let gauge = &self.reactor.stats().bytes_queued;
        gauge.add(counts.bytes);
        gauge.subtract(earlier.bytes);
        if let Some(remote) = self.remote.get() {
            remote.files.set_on_loop(counts.files);
        }
        counts.weight
    }

    /// Sends what can be sent now. Each run ends with this, if there are files.
    #[inline(never)]
    pub(crate) fn send_files(&self, sink: &mut dyn FileSink) {
        // These bytes were put down to their cause when they were written.
        let cause = self.set_cause(Cause::Other);
        while self.connection().output_phase() <= OutputPhase::Sealing {
            let step = self.step(sink).unwrap_or_else(|reason| {
                self.connection().abort(reason);
                Step::Wait
            });
            self.end_write(sink.held());
            if step == Step::Wait {
                break;
            }
        }
        self.set_cause(cause);
        if self.connection().output_phase() > OutputPhase::Sealing {
            self.discard_files();
        } else {
            self.peek_agenda(|agenda| agenda.files.take_if(|files| files.is_empty()));
        }
    }

    /// The output has ended without them.
    pub(crate) fn discard_files(&self) {
        while let Some(item) = self.with_files(FileQueue::pop).flatten() {
            match item {
                Item::Flush(completer) => self.with_agenda(|it| it.add_due_flush(completer)),
                lost => {
                    self.fail_cut_output();
                    self.reactor.dispose(lost);
                }
            }
        }
        self.count_files();
        self.peek_agenda(|agenda| agenda.files = None);
    }

    /// A file that was cut short must not end as a whole one does.
    fn fail_cut_output(&self) {
        let mut connection = self.connection();
        if connection.output_phase() != OutputPhase::Failed {
            connection.abort(CloseReason::Aborted);
        }
    }

    /// The socket may have room again.
    pub(super) fn resume_files(&self) {
        self.with_files(|files| {
            if matches!(files.progress, Progress::AwaitsRoom) {
                files.progress = Progress::Due;
            }
        });
    }

    fn step(&self, sink: &mut dyn FileSink) -> Result<Step, CloseReason> {
        if let Some(region) = self.with_files(|files| files.first_file()).flatten() {
            return self.step_file(region, sink);
        }
        match self.with_files(FileQueue::pop).flatten() {
            None => return Ok(Step::Wait),
            Some(Item::File(_)) => {}
            Some(Item::Bytes(chunk)) => self.feed(sink, chunk)?,
            Some(Item::Flush(completer)) => {
                self.with_agenda(|agenda| agenda.add_due_flush(completer));
                sink.flush(self)?;
                self.end_write(sink.held());
                self.place_flushes();
            }
        }
        Ok(Step::Again)
    }

    fn step_file(&self, region: FileRegion, sink: &mut dyn FileSink) -> Result<Step, CloseReason> {
        match self.with_files(|files| files.progress.poll()) {
            None | Some(Poll::Pending) => return Ok(Step::Wait),
            Some(Poll::Ready(Some(piece))) => return self.feed_piece(sink, piece),
            Some(Poll::Ready(None)) => {}
        }
        if let Some(socket) = self.direct_socket() {
            if self.connection().queued() > 0 {
                return Ok(Step::Wait);
            } else if let Some(step) = self.send_direct(&socket, &region, sink)? {
                return Ok(step);
            }
        }
        self.read_piece(region, sink)
    }

    fn direct_socket(&self) -> Option<Source> {
        let is_direct = self.file_level() == Some(0) && self.reactor.supports(Capability::SendFile);
        match self.wire()? {
            Wire::Socket(socket) if is_direct => Some(socket),
            _ => None,
        }
    }

    /// Returns `None` if the next bytes have to be read instead.
    fn send_direct(
        &self,
        socket: &Source,
        region: &FileRegion,
        sink: &mut dyn FileSink,
    ) -> io::Result<Option<Step>> {
        let (file, offset) = (&region.file, region.range.start);
        let len = region.len_up_to(MAX_DIRECT);
        // Only the bytes that the last call did not look at.
        let known = self.with_files(|files| files.cached).unwrap_or(0);
        if known < len && !file::is_cached(file, offset + known as u64, len - known) {
            return Ok(None);
        }
        let sent = file::send(socket, file, offset, len).and_then(|count| match count {
            Some(count) if count == len => Ok(Some(count)),
            short => check_short_send(socket).map(|()| short),
        });
        let count = match sent {
            Ok(None) => return Ok(None),
            Ok(Some(count)) => count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) => {
                self.connection().on_send_failed(error);
                return Ok(Some(Step::Wait));
            }
        };
        self.with_files(|files| {
            files.cached = len;
            files.advance(count);
        });
        self.end_write(sink.held());
        if count > 0 {
            self.reactor.stats().bytes_sent.add(count);
            self.connection().on_file_sent(count, || self.reactor.now());
            sink.note_bypass(self);
        }
        if count as u64 == region.len() {
            self.end_write_timeout();
            return Ok(Some(Step::Again));
        }
        // Even if the socket has room: the answer comes in a later turn.
        self.reactor.submit(self.token, Op::Arm(Interest::Write))?;
        self.with_files(|files| files.progress = Progress::AwaitsRoom);
        if !self.connection().is_stalled() {
            self.begin_write_timeout();
        }
        Ok(Some(Step::Wait))
    }

    fn read_piece(&self, region: FileRegion, sink: &mut dyn FileSink) -> Result<Step, CloseReason> {
        // The pieces leave most of the cap to other writes.
        let most = (self.connection().limits().marks.cap / 8).clamp(MIN_PIECE, MAX_PIECE);
        if self.connection().queued() + sink.held() > most {
            return Ok(Step::Wait);
        }
        let read = move || {
            let mut piece = vec![0; region.len_up_to(most)];
            file::read_exact_at(&region.file, &mut piece, region.range.start).map(|()| piece)
        };
        // Another thread would make a simulation's order depend on more than its seed.
        if matches!(self.reactor.clock, Clock::Virtual(_)) {
            return self.feed_piece(sink, read());
        }
        let read = EventLoop(self.reactor.shared.clone()).spawn_file_read(read);
        let (read, home) = (read.map_err(io::Error::from)?, self.home());
        read.add_listener(|_| home.wake());
        self.with_files(|files| files.progress = Progress::Reading(read));
        self.end_write_timeout();
        Ok(Step::Wait)
    }

    fn feed_piece(
        &self,
        sink: &mut dyn FileSink,
        piece: io::Result<Vec<u8>>,
    ) -> Result<Step, CloseReason> {
        let explain =
            |it: io::Error| io::Error::new(it.kind(), format!("cannot send a file: {it}"));
        let piece = piece.map_err(explain)?;
        self.with_files(|files| files.advance(piece.len()));
        self.feed(sink, piece.into())?;
        sink.note_bypass(self);
        Ok(Step::Again)
    }

    fn feed(&self, sink: &mut dyn FileSink, chunk: Chunk) -> Result<(), CloseReason> {
        let write = || sink.write_at(self, self.file_level().unwrap_or(0), chunk);
        let activity = || Activity::other("a stage or a chunk's destructor");
        let written = self.reactor.contain(activity, write);
        Ok(written.map_err(|_| CloseReason::Panicked)??)
    }

    /// A wait for the disk is not the peer's silence.
    fn end_write_timeout(&self) {
        if self.connection().end_stall_if_idle() {
            self.note_new_deadline();
        }
    }

    fn file_counts(&self) -> Counts {
        self.with_files(|files| files.told).unwrap_or_default()
    }

    /// `action` must run no user code.
    fn with_files<R>(&self, action: impl FnOnce(&mut FileQueue) -> R) -> Option<R> {
        self.peek_agenda(|agenda| agenda.files.as_deref_mut().map(action))?
    }
}
