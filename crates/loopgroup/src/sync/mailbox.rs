//! What a channel's handles leave for its loop: messages to write and requests, in one order.
//!
//! - A letter is either refused to its sender or collected, because one lock orders both against
//!   any narrowing of the intake.
//! - The sender of the first letter gets the loop's address, and must wake it. Collecting takes
//!   every letter, so none waits unannounced.
//! - The loop takes the lock only if there is mail, or if the pressure or the intake has changed.

use std::any::{Any, TypeId};
use std::iter::{self, Peekable};
use std::vec;

use super::pressure::{Marks, Pressure};
use super::primitives::{AtomicUsize, Mutex, Ordering, lock};

/// Where a mailbox's loop is.
pub(crate) trait Address: Clone {
    /// Whether the calling thread is that loop's.
    fn is_here(&self) -> bool;
}

/// The thread that a letter came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    OwnLoop,
    Elsewhere,
}

/// What a mailbox takes. It only narrows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Intake {
    Everything,
    /// The output is ending.
    NoMessages,
    /// The channel is closing.
    NoEvents,
    /// The channel is gone.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Full,
    Closed,
}

pub(crate) trait Request {
    /// The narrowest intake that takes it.
    fn needs(&self) -> Intake;
    /// What the intake narrows to, behind it.
    fn leaves(&self) -> Intake;
}

/// Names a type, in half the room of a `TypeId`.
#[derive(Clone, Copy)]
pub(crate) struct MessageType(fn() -> TypeId);

impl MessageType {
    pub(crate) fn of<M: 'static>() -> Self {
        Self(TypeId::of::<M>)
    }
}

pub(crate) enum Letter<M, R> {
    Message(M),
    Request(R),
}

/// A mailbox at the address `A`, for requests `R` and for messages of one type at a time.
pub(crate) struct Mailbox<A, R> {
    contents: Mutex<Contents<A, R>>,
    /// 1 while letters wait. It is written under the lock, and the loop reads it without.
    has_mail: AtomicUsize,
    /// The bytes that the loop has queued. Only the loop writes it.
    loop_bytes: AtomicUsize,
}

struct Contents<A, R> {
    address: A,
    message_type: MessageType,
    /// `None` while there are no letters, so that an idle mailbox is small.
    letters: Option<Box<Letters<R>>>,
    intake: Intake,
    pressure: Pressure,
}

/// Messages and requests are kept apart, because not every sender knows the messages' type.
struct Letters<R> {
    /// A `Vec<(M, Origin)>`.
    messages: Option<Box<dyn Any + Send>>,
    message_count: usize,
    message_bytes: usize,
    /// Each with the count of messages that came before it.
    requests: Vec<(usize, R, Origin)>,
}

/// The letters of one collection.
pub(crate) struct Mail<R> {
    letters: Option<Box<Letters<R>>>,
    /// The pressure that senders saw, with these letters counted.
    pub(crate) pressure: Pressure,
}

impl<A: Address, R: Request> Mailbox<A, R> {
    pub(crate) fn new(address: A, message_type: MessageType) -> Self {
        Self {
            contents: Mutex::new(Contents {
                address,
                message_type,
                letters: None,
                intake: Intake::Everything,
                pressure: Pressure::Low,
            }),
            has_mail: AtomicUsize::new(0),
            loop_bytes: AtomicUsize::new(0),
        }
    }

    /// Leaves `message`, which counts for `bytes`. Returns the address to wake, if any.
    pub(crate) fn write<M: Send + 'static>(
        &self,
        message: M,
        bytes: usize,
        marks: &Marks,
    ) -> Result<Option<A>, (Refusal, M)> {
        let mut contents = lock(&self.contents);
        let queued = self.queued_with(&contents);
        if contents.intake != Intake::Everything || contents.message_type.0() != TypeId::of::<M>() {
            return Err((Refusal::Closed, message));
        } else if queued >= marks.cap {
            return Err((Refusal::Full, message));
        } else if queued.saturating_add(bytes) > marks.high {
            contents.pressure = Pressure::High;
        }
        let (letters, origin, to_wake) = self.open_letters(&mut contents);
        let new_list = || Box::new(Vec::<(M, Origin)>::new()) as _;
        let list = letters.messages.get_or_insert_with(new_list);
        let list: &mut Vec<_> = list.downcast_mut().expect("the type was checked");
        list.push((message, origin));
        letters.message_count += 1;
        letters.message_bytes = letters.message_bytes.saturating_add(bytes);
        Ok(to_wake)
    }

    /// Leaves `request`, or hands it back. Returns the address to wake, if any.
    pub(crate) fn request(&self, request: R) -> Result<Option<A>, R> {
        self.request_with(request, Pressure::Low)
    }

    /// Like `request`, for one that may by itself bring the pressure to `at_least`.
    pub(crate) fn request_with(&self, request: R, at_least: Pressure) -> Result<Option<A>, R> {
        let mut contents = lock(&self.contents);
        if contents.intake > request.needs() {
            return Err(request);
        } else if at_least == Pressure::High {
            contents.pressure = Pressure::High;
        }
        contents.intake = contents.intake.max(request.leaves());
        let (letters, origin, to_wake) = self.open_letters(&mut contents);
        let position = letters.message_count;
        letters.requests.push((position, request, origin));
        Ok(to_wake)
    }

    fn open_letters<'a>(
        &self,
        contents: &'a mut Contents<A, R>,
    ) -> (&'a mut Letters<R>, Origin, Option<A>) {
        let origin = match contents.address.is_here() {
            true => Origin::OwnLoop,
            false => Origin::Elsewhere,
        };
        let mut to_wake = None;
        let letters = contents.letters.get_or_insert_with(|| {
            self.has_mail.store(1, Ordering::Relaxed);
            to_wake = Some(contents.address.clone());
            Box::new(Letters {
                messages: None,
                message_count: 0,
                message_bytes: 0,
                requests: Vec::new(),
            })
        });
        (letters, origin, to_wake)
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.has_mail.load(Ordering::Relaxed) != 0
    }

    /// Takes every letter, and in the same step makes the change `then`. The messages count as
    /// queued until the next [`set_loop_bytes`](Self::set_loop_bytes).
    pub(crate) fn collect(&self, then: Change) -> Mail<R> {
        let mut contents = lock(&self.contents);
        self.set_loop_bytes(self.queued_with(&contents));
        self.has_mail.store(0, Ordering::Relaxed);
        match then {
            Change::None => {}
            Change::Narrow(intake) => contents.intake = contents.intake.max(intake),
            Change::MessageType(new) => contents.message_type = new,
        }
        Mail {
            letters: contents.letters.take(),
            pressure: contents.pressure,
        }
    }

    #[inline]
    pub(crate) fn set_loop_bytes(&self, bytes: usize) {
        self.loop_bytes.store(bytes, Ordering::Relaxed);
    }

    /// Shows senders the loop's state. Messages that still wait may keep the pressure high, which
    /// the loop learns when it collects them.
    pub(crate) fn set_status(&self, intake: Intake, pressure: Pressure, marks: &Marks) {
        let mut contents = lock(&self.contents);
        contents.intake = contents.intake.max(intake);
        let has_messages = contents.message_bytes() > 0;
        let is_held_up = has_messages && !marks.is_drained(self.queued_with(&contents));
        if pressure == Pressure::High || !is_held_up {
            contents.pressure = pressure;
        }
    }

    pub(crate) fn status(&self) -> (Intake, Pressure) {
        let contents = lock(&self.contents);
        (contents.intake, contents.pressure)
    }

    pub(crate) fn set_address(&self, address: A) {
        lock(&self.contents).address = address;
    }

    pub(crate) fn address(&self) -> A {
        lock(&self.contents).address.clone()
    }

    /// The bytes on the loop and on their way to it.
    pub(crate) fn queued(&self) -> usize {
        self.queued_with(&lock(&self.contents))
    }

    fn queued_with(&self, contents: &Contents<A, R>) -> usize {
        let loop_bytes = self.loop_bytes.load(Ordering::Relaxed);
        loop_bytes.saturating_add(contents.message_bytes())
    }
}

/// What a collection changes for later senders.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    None,
    Narrow(Intake),
    MessageType(MessageType),
}

impl<A, R> Contents<A, R> {
    fn message_bytes(&self) -> usize {
        self.letters.as_ref().map_or(0, |it| it.message_bytes)
    }
}

impl<R> Mail<R> {
    /// The letters in the order sent. `M` must be the type that the mailbox took.
    pub(crate) fn letters<M: 'static>(self) -> impl Iterator<Item = (Letter<M, R>, Origin)> {
        let (messages, requests) = self
            .letters
            .map_or((None, Vec::new()), |it| (it.messages, it.requests));
        let downcast = |list: Box<dyn Any + Send>| *list.downcast().expect("the wrong type");
        let messages: Vec<(M, Origin)> = messages.map_or_else(Vec::new, downcast);
        let mut requests: Peekable<vec::IntoIter<_>> = requests.into_iter().peekable();
        let (mut messages, mut position) = (messages.into_iter(), 0);
        iter::from_fn(move || {
            if let Some((_, request, origin)) = requests.next_if(|it| it.0 == position) {
                return Some((Letter::Request(request), origin));
            }
            position += 1;
            let (message, origin) = messages.next()?;
            Some((Letter::Message(message), origin))
        })
    }
}
