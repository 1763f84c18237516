//! What another thread writes to a channel is refused or sent, and never waits unannounced.

use std::sync::Arc;

use loom::sync::atomic::{AtomicUsize, Ordering};
use loom::thread::{self, JoinHandle};

use crate::sync::mailbox::{Address, Change, Intake, Letter, Mailbox, MessageType, Request};
use crate::sync::pressure::{Marks, Pressure};
use crate::sync::primitives::check;

const MARKS: Marks = Marks {
    low: 1,
    high: 2,
    cap: 32,
};

#[derive(Clone)]
struct OtherThread;

impl Address for OtherThread {
    fn is_here(&self) -> bool {
        false
    }
}

struct Close;

impl Request for Close {
    fn needs(&self) -> Intake {
        Intake::NoEvents
    }

    fn leaves(&self) -> Intake {
        Intake::NoEvents
    }
}

struct Channel {
    mailbox: Mailbox<OtherThread, Close>,
    /// Stands for the loop's internal tasks, whose gate releases and acquires.
    wake_ups: AtomicUsize,
}

impl Channel {
    fn new() -> Arc<Self> {
        let mailbox = Mailbox::new(OtherThread, MessageType::of::<u8>());
        let wake_ups = AtomicUsize::new(0);
        Arc::new(Self { mailbox, wake_ups })
    }

    fn wake(&self, home: Option<OtherThread>) {
        if home.is_some() {
            self.wake_ups.fetch_add(1, Ordering::Release);
        }
    }

    fn write(&self, message: u8) -> Option<u8> {
        self.wake(self.mailbox.write(message, 1, &MARKS).ok()?);
        Some(message)
    }

    /// Writes one message, and two more on another thread, which returns all that were accepted.
    fn spawn_writer(self: &Arc<Self>) -> JoinHandle<Vec<u8>> {
        let (first, channel) = (self.write(0), self.clone());
        thread::spawn(move || {
            [first, channel.write(1), channel.write(2)]
                .into_iter()
                .flatten()
                .collect()
        })
    }

    /// The messages that came before any close.
    fn collect(&self, then: Change) -> Vec<u8> {
        let message = |(letter, _)| match letter {
            Letter::Message(message) => Some(message),
            Letter::Request(Close) => None,
        };
        self.mailbox
            .collect(then)
            .letters()
            .map_while(message)
            .collect()
    }

    /// The end of a turn: it looks into the mailbox only if it was woken.
    fn end_turn(&self) -> Vec<u8> {
        if self.wake_ups.swap(0, Ordering::Acquire) > 0 && self.mailbox.has_mail() {
            return self.collect(Change::None);
        }
        Vec::new()
    }

    /// Like `end_turn`, but it forgets wake-ups that came while it collected.
    fn end_turn_carelessly(&self) -> Vec<u8> {
        let messages = self.end_turn();
        self.wake_ups.swap(0, Ordering::Acquire);
        messages
    }
}

fn against_the_loops_close(seal: fn(&Channel) -> Vec<u8>) {
    let channel = Channel::new();
    let writer = channel.spawn_writer();
    let mut sent = channel.end_turn();
    sent.extend(seal(&channel));
    assert_eq!(sent, writer.join().unwrap(), "a message was lost");
}

fn against_collection(
    end_turn: fn(&Channel) -> Vec<u8>,
    close: fn(&Arc<Channel>) -> Option<JoinHandle<()>>,
) {
    let channel = Channel::new();
    let (writer, closer) = (channel.spawn_writer(), close(&channel));
    let mut sent = end_turn(&channel);
    let accepted = writer.join().unwrap();
    closer.into_iter().for_each(|it| it.join().unwrap());
    sent.extend(end_turn(&channel));
    assert_eq!(sent, accepted, "a message waits unannounced");
}

#[test]
fn a_write_that_races_the_handlers_close_is_refused_or_sent() {
    check(|| against_the_loops_close(|it| it.collect(Change::Narrow(Intake::NoMessages))));
}

#[test]
#[should_panic = "a message was lost"]
fn fails_if_the_loop_collects_and_seals_in_two_steps() {
    check(|| {
        against_the_loops_close(|channel| {
            let messages = channel.collect(Change::None);
            (channel.mailbox).set_status(Intake::NoMessages, Pressure::Low, &MARKS);
            messages
        });
    });
}

#[test]
fn a_write_that_races_a_collection_and_a_third_threads_close_is_refused_or_announced() {
    check(|| {
        against_collection(Channel::end_turn, |channel| {
            let channel = channel.clone();
            let close = move || channel.wake(channel.mailbox.request(Close).ok().unwrap());
            Some(thread::spawn(close))
        });
    });
}

#[test]
#[should_panic = "a message waits unannounced"]
fn fails_if_the_notice_is_cleared_after_the_messages_are_taken() {
    check(|| against_collection(Channel::end_turn_carelessly, |_| None));
}

/// Or it would wait for good to hear that the channel is writable again.
#[test]
fn a_writer_that_is_left_unwritable_has_mail_waiting_that_tells_the_loop() {
    check(|| {
        let channel = Channel::new();
        let writer = channel.spawn_writer();
        channel.end_turn();
        channel.mailbox.set_loop_bytes(0);
        (channel.mailbox).set_status(Intake::Everything, Pressure::Low, &MARKS);
        writer.join().unwrap();
        let is_high = channel.mailbox.status().1 == Pressure::High;
        assert!(!is_high || channel.mailbox.has_mail());
    });
}
