//! The loop's end of what a connection shares with its handles.

use std::sync::Arc;

use super::agenda::{Entry, Notice};
use super::endpoint::Endpoint;
use crate::channel::{FileRegion, Home, Pause, Remote, Request, is_of_unknown_size};
use crate::connection::{Cause, OutputPhase, Phase};
use crate::event_loop::Reactor;
use crate::sync::mailbox::{Change, Intake, Letter, MessageType, Origin};
use crate::sync::pressure::Pressure;

/// What a handle has written.
pub(crate) enum Written<M> {
    Message(M),
    File(FileRegion),
}

impl Endpoint {
    /// Made on first use, for a consumer that writes `M`: most connections never have a handle.
    pub(crate) fn remote<M: 'static>(&self) -> &Arc<Remote> {
        if let Some(remote) = self.remote.get() {
            return remote;
        }
        let (limits, peer) = (self.connection().limits().clone(), self.peer_addr());
        let local = self.local_addr();
        let remote = Remote::new(self.home(), MessageType::of::<M>(), limits, local, peer);
        let remote = self.remote.get_or_init(|| Arc::new(remote));
        self.publish();
        let reason = self.connection().final_reason();
        reason.into_iter().for_each(|it| remote.announce_end(it));
        remote
    }

    pub(super) fn home(&self) -> Home {
        let (shared, token) = (self.reactor.shared.clone(), self.token);
        Home { shared, token }
    }

    pub(crate) fn pause<M: 'static>(&self) -> Pause {
        self.connection().add_pause();
        Pause(self.remote::<M>().clone())
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.remote.get().is_some_and(|it| it.mailbox.has_mail())
    }

    /// Shows the handles the connection's state. It takes a lock only if that has changed.
    #[inline]
    pub(super) fn publish(&self) {
        let Some(remote) = self.remote.get() else {
            return;
        };
        let connection = self.connection();
        remote.mailbox.set_loop_bytes(self.in_memory(&connection));
        let intake = match connection.phase() {
            Phase::Open | Phase::Moving if connection.output_phase() == OutputPhase::Open => {
                Intake::Everything
            }
            Phase::Open | Phase::Moving => Intake::NoMessages,
            Phase::Gone => Intake::Nothing,
            _ => Intake::NoEvents,
        };
        let status = (intake, connection.pressure());
        if self.published.replace(status) != status {
            let marks = &connection.limits().marks;
            remote.mailbox.set_status(status.0, status.1, marks);
        }
    }

    /// Takes the handles' letters in order, and makes the change `then` for later ones. `write`
    /// gets each message and file that can still be sent.
    ///
    /// A letter from this very loop has the current cause, since the consumer's code must have sent
    /// it, if only by way of a broadcast.
    pub(crate) fn collect_mail<M: 'static>(&self, then: Change, mut write: impl FnMut(Written<M>)) {
        let Some(remote) = self.remote.get() else {
            return;
        };
        let mail = remote.mailbox.collect(then);
        if mail.pressure == Pressure::High {
            self.published
                .update(|(intake, _)| (intake, Pressure::High));
            self.connection().raise_pressure();
        }
        let cause = self.cause();
        let mut letters = Disposing(&self.reactor, mail.letters::<M>());
        for (letter, origin) in &mut letters.1 {
            self.set_cause(match origin {
                Origin::OwnLoop => cause,
                Origin::Elsewhere => Cause::Other,
            });
            match letter {
                Letter::Request(request) => self.take_request(request, &mut write),
                Letter::Message(it) if self.connection().output_phase() > OutputPhase::Sealing => {
                    self.reactor.dispose(it);
                }
                Letter::Message(message) => {
                    let before = is_of_unknown_size(&message).then(|| self.connection().unsent());
                    write(Written::Message(message));
                    if let Some(before) = before {
                        let encoded = self.connection().unsent().saturating_sub(before);
                        remote.typical_size.learn(encoded);
                    }
                }
            }
        }
        self.set_cause(cause);
    }

    fn take_request<M>(&self, request: Request, write: &mut impl FnMut(Written<M>)) {
        match request {
            Request::File(region) => {
                if self.connection().output_phase() <= OutputPhase::Sealing {
                    write(Written::File(region));
                }
                self.remote.get().iter().for_each(|it| it.files.release());
            }
            Request::Flush(completer) => self.when_flushed(completer),
            Request::WhenWritable(it) => self.with_agenda(|all| all.when_writable.push_back(it)),
            Request::Event(event) => self.notify(Notice::Event(event)),
            Request::Move(wish) => self.ask_to_move(wish),
            Request::Pause => self.connection().add_pause(),
            Request::Resume => self.connection().remove_pause(),
            Request::End(how) => self.with_agenda(|it| it.entries.push_back(Entry::End(how))),
        }
    }
}

/// If a panic ends the iteration, the rest are dropped one by one. A second panic, in a destructor,
/// would otherwise end the process.
struct Disposing<'a, I: Iterator>(&'a Reactor, I);

impl<I: Iterator> Drop for Disposing<'_, I> {
    fn drop(&mut self) {
        self.1.by_ref().for_each(|item| self.0.dispose(item));
    }
}
