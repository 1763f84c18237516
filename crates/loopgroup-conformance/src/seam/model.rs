//! Random ops on real sockets. The model is four counts for each connection: of the bytes that
//! each side has written, and of those that each has read.

use std::io::Read;
use std::net::Shutdown;
use std::time::Duration;

use loopgroup_core::{Batch, BufferPool, Interest, Op, Role, Source, Token};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use socket2::SockRef;

use crate::support::net::{self, Peer};
use crate::support::panics::{catch_quietly, fail_quietly};
use crate::support::{KIB, Rig, Subject, assert_pattern, join, pattern, seed};

const CONNECTIONS: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    On(usize, Action),
    Select,
    Take(usize),
    Wake,
}

#[derive(Clone, Debug)]
enum Action {
    Read(bool),
    /// A batch with chunks of these sizes.
    Send(Vec<usize>),
    Arm(Interest),
    Detach,
    /// Under the next generation, if the connection is detached.
    Attach,
    PeerWrites(usize),
    PeerReads,
    PeerFinishes,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let size = || prop_oneof![3 => 0..600_usize, 2 => 0..20 * KIB, 1 => 0..200 * KIB];
    let interest = prop::sample::select(&[Interest::Read, Interest::Write, Interest::Both][..]);
    let action = prop_oneof![
        6 => prop::bool::weighted(0.7).prop_map(Action::Read),
        6 => prop::collection::vec(size(), 0..4).prop_map(Action::Send),
        2 => interest.prop_map(Action::Arm),
        2 => Just(Action::Detach),
        4 => Just(Action::Attach),
        6 => size().prop_map(Action::PeerWrites),
        3 => Just(Action::PeerReads),
        1 => Just(Action::PeerFinishes),
    ];
    let step = prop_oneof![
        12 => (0..CONNECTIONS, action).prop_map(|(index, action)| Step::On(index, action)),
        4 => Just(Step::Select),
        4 => (1..20_usize).prop_map(Step::Take),
        1 => Just(Step::Wake),
    ];
    prop::collection::vec(step, 1..150)
}

struct Connection {
    ours: Source,
    peer: Peer,
    token: Token,
    /// What earlier generations of the token received, and how much they sent.
    received_before: Vec<u8>,
    sent_before: usize,
    peer_wrote: usize,
    peer_read: Vec<u8>,
    peer_finished: bool,
}

impl Connection {
    fn new(subject: &Subject, rig: &mut Rig) -> Self {
        let (ours, peer) = subject.connection();
        net::shrink_send_buffer(&ours, 64 * KIB);
        peer.socket().set_nonblocking(true).unwrap();
        Self {
            token: rig.attach(&ours, Role::Stream),
            ours,
            peer,
            received_before: Vec::new(),
            sent_before: 0,
            peer_wrote: 0,
            peer_read: Vec::new(),
            peer_finished: false,
        }
    }

    fn sent(&self, rig: &Rig) -> usize {
        self.sent_before + rig[self.token].sent
    }

    fn act(&mut self, rig: &mut Rig, action: &Action) {
        match *action {
            Action::Read(on) => self.submit(rig, Op::Read(on)),
            Action::Send(ref sizes) => {
                let mut batch = Batch::new();
                for size in sizes {
                    let start = self.sent(rig) + batch.len();
                    batch.push(pattern(start..start + size));
                }
                self.submit(rig, Op::Send(batch));
            }
            Action::Arm(interest) => self.submit(rig, Op::Arm(interest)),
            Action::Detach => self.submit(rig, Op::Detach),
            Action::Attach => self.attach_again(rig),
            Action::PeerWrites(_) | Action::PeerFinishes if self.peer_finished => {}
            Action::PeerWrites(size) => {
                let bytes = pattern(self.peer_wrote..self.peer_wrote + size);
                self.peer_wrote += net::count_or_zero(self.peer.socket().send(&bytes));
            }
            Action::PeerReads => {
                net::count_or_zero(self.peer.socket().read_to_end(&mut self.peer_read));
            }
            Action::PeerFinishes => {
                self.peer.finish();
                self.peer_finished = true;
            }
        }
    }

    fn submit(&self, rig: &mut Rig, op: Op) {
        let ledger = &rig[self.token];
        if ledger.is_attached() && !(matches!(op, Op::Send(_)) && ledger.is_sending()) {
            rig.submit(self.token, op);
        } else {
            rig.assert_refused(self.token, op, "an op after `Detach`, or a second `Send`,");
        }
    }

    fn attach_again(&mut self, rig: &mut Rig) {
        let heir = Token::new(self.token.index(), self.token.generation() + 1);
        let attach = Op::Attach(self.ours.clone(), Role::Stream);
        let ledger = &rig[self.token];
        if !ledger.is_detached() {
            rig.assert_refused(heir, attach, "`Attach` with an index that is in use");
            return;
        }
        assert!(
            !ledger.has_failed(),
            "a sound connection failed: {:?}",
            ledger.failures
        );
        self.received_before.extend(ledger.bytes());
        self.sent_before += ledger.sent;
        self.token = heir;
        rig.submit(heir, attach);
    }

    /// Lets all that is under way arrive, and compares it with the model.
    fn settle(mut self, rig: &mut Rig) {
        if !rig[self.token].is_attached() {
            rig.wait_detached(self.token);
            self.attach_again(rig);
        }
        self.act(rig, &Action::PeerFinishes);
        self.peer.socket().set_nonblocking(false).unwrap();
        // It must not panic, or it would print for each case that is tried while shrinking.
        let reader = self.peer.spawn(|peer| {
            let mut bytes = Vec::new();
            peer.socket().read_to_end(&mut bytes).map(|_| bytes)
        });
        rig.submit(self.token, Op::Read(true));
        self.received_before.extend(rig.wait_eof(self.token));
        assert_pattern(&self.received_before, 0..self.peer_wrote);

        rig.wait_sent(self.token);
        rig.detach(self.token);
        SockRef::from(&self.ours).shutdown(Shutdown::Write).unwrap();
        self.peer_read
            .extend(join(reader).expect("the peer saw no clean end of input"));
        assert_pattern(&self.peer_read, 0..self.sent(rig));
    }
}

fn play(subject: &Subject, buffer_size: usize, steps: &[Step]) {
    let mut rig = subject.rig_with(BufferPool::new(buffer_size));
    let mut connections: Vec<_> = (0..CONNECTIONS)
        .map(|_| Connection::new(subject, &mut rig))
        .collect();
    for step in steps {
        match step {
            Step::On(index, action) => connections[*index].act(&mut rig, action),
            Step::Select => rig.select(Some(Duration::ZERO)),
            Step::Take(count) => (0..*count).for_each(|_| _ = rig.take()),
            Step::Wake => rig.waker().wake(),
        }
    }
    for connection in connections {
        connection.settle(&mut rig);
    }
    rig.poll();
}

fn play_at_random(subject: &Subject, cases: u32) {
    let mut runner = TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        max_shrink_time: 2000,
        ..Config::default()
    });
    let buffer_size = prop::sample::select(&[500, 4 * KIB, 32 * KIB][..]);
    let result = runner.run(&(buffer_size, steps()), |(buffer_size, steps)| {
        let played = catch_quietly(|| play(subject, buffer_size, &steps));
        let transcript = subject.transcript.take();
        played.map_err(|message| TestCaseError::fail(message + &transcript))
    });
    match result {
        Ok(()) => {}
        Err(TestError::Fail(report, (buffer_size, steps))) => fail_quietly(format!(
            "with LOOPGROUP_SEED={}, buffers of {buffer_size} bytes, and steps shrunk to \
             {steps:?}: {report}",
            seed()
        )),
        Err(aborted) => panic!("{aborted}"),
    }
}

pub(crate) fn random_ops_deliver_every_byte_once_and_in_order(subject: &Subject) {
    play_at_random(subject, 48);
}

#[cfg(unix)]
pub(crate) fn random_ops_leak_no_descriptor(subject: &Subject) {
    subject.in_own_process(|| subject.assert_no_descriptor_leaks(|| play_at_random(subject, 6)));
}
