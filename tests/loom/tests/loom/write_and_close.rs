//! What another thread writes to a channel is refused or sent, and never waits unannounced.

use std::sync::Arc;

use loom::sync::atomic::{AtomicUsize, Ordering};
use loom::thread::{self, JoinHandle};

use crate::sync::mailbox::{Afterwards, Intake, Mailbox, Marks};
use crate::sync::primitives::check;

/// Its one request is to close.
struct Channel {
    mailbox: Mailbox<(), ()>,
    /// Stands for the loop's internal tasks, whose gate releases and acquires.
    notices: AtomicUsize,
}

impl Channel {
    fn new() -> Arc<Self> {
        let (low, high, cap) = (8, 16, 32);
        let mailbox = Mailbox::new((), Marks { low, high, cap });
        mailbox.accept::<u8>();
        let notices = AtomicUsize::new(0);
        Arc::new(Self { mailbox, notices })
    }

    fn notify(&self, home: Option<()>) {
        if home.is_some() {
            self.notices.fetch_add(1, Ordering::Release);
        }
    }

    fn write(&self, message: u8) -> Option<u8> {
        self.notify(self.mailbox.write(message, 1).ok()?);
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

    /// The end of a turn: it looks into the mailbox only if it was told to.
    fn settle(&self, collect: Collect) -> Vec<u8> {
        if self.notices.swap(0, Ordering::Acquire) > 0 && self.mailbox.has_notice() {
            return collect(&self.mailbox);
        }
        Vec::new()
    }
}

type Collect = fn(&Mailbox<(), ()>) -> Vec<u8>;

fn requests_then_messages(mailbox: &Mailbox<(), ()>) -> Vec<u8> {
    mailbox.take_requests();
    mailbox.take_messages(Afterwards::StayOpen)
}

fn messages_then_requests(mailbox: &Mailbox<(), ()>) -> Vec<u8> {
    let messages = mailbox.take_messages(Afterwards::StayOpen);
    mailbox.take_requests();
    messages
}

fn against_the_loops_close(seal: Collect) {
    let channel = Channel::new();
    let writer = channel.spawn_writer();
    let mut sent = channel.settle(requests_then_messages);
    sent.extend(seal(&channel.mailbox));
    assert_eq!(sent, writer.join().unwrap(), "a message was lost");
}

fn against_collection(collect: Collect, close: fn(&Arc<Channel>) -> Option<JoinHandle<()>>) {
    let channel = Channel::new();
    let (writer, closer) = (channel.spawn_writer(), close(&channel));
    let mut sent = channel.settle(collect);
    let accepted = writer.join().unwrap();
    closer.into_iter().for_each(|it| it.join().unwrap());
    sent.extend(channel.settle(collect));
    assert_eq!(sent, accepted, "a message waits unannounced");
}

#[test]
fn a_write_that_races_the_handlers_close_is_refused_or_sent() {
    check(|| against_the_loops_close(|it| it.take_messages(Afterwards::Seal)));
}

#[test]
#[should_panic = "a message was lost"]
fn fails_if_the_loop_collects_and_seals_in_two_steps() {
    check(|| {
        against_the_loops_close(|mailbox| {
            let messages = mailbox.take_messages(Afterwards::StayOpen);
            mailbox.discard(Intake::Requests);
            messages
        });
    });
}

#[test]
fn a_write_that_races_a_collection_and_a_third_threads_close_is_refused_or_announced() {
    check(|| {
        against_collection(requests_then_messages, |channel| {
            let channel = channel.clone();
            let close =
                move || channel.notify(channel.mailbox.request((), Intake::Requests).unwrap());
            Some(thread::spawn(close))
        });
    });
}

#[test]
#[should_panic = "a message waits unannounced"]
fn fails_if_the_notice_is_cleared_after_the_messages_are_taken() {
    check(|| against_collection(messages_then_requests, |_| None));
}
