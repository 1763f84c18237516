//! Plays the loop's part for one selector, and checks everything that it reports.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::ops::{Index, IndexMut};
use std::task::Waker;
use std::time::{Duration, Instant};

use loopgroup_core::{
    Batch, BufferPool, Capability, Chunk, Interest, Op, Ready, Refused, Role, Selector,
    SelectorConfig, Source, Token,
};

use super::ledger::{self, Entry, Ledger};
use super::transcript::OpSummary;
use super::{Deadline, GLANCE, GLANCES_TO_REST, KIB, Subject, net, pattern};

/// More returns than this in one [`GLANCE`] are a spin.
const MAX_IDLE_TURNS: u32 = 16;

/// A selector counts as resting only after it has slept this many times. On a busy machine, one
/// long `select` may be a spin whose thread was not run; but not several within a few turns.
const SLEEPS_PER_GLANCE: u32 = 4;

/// A `select` that takes this long has slept.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

pub(crate) struct Rig {
    selector: Box<dyn Selector>,
    pool: BufferPool,
    patience: Duration,
    ledgers: HashMap<Token, Ledger>,
    next_index: u32,
}

impl Subject {
    pub(crate) fn rig(&self) -> Rig {
        self.rig_with(BufferPool::default())
    }

    pub(crate) fn rig_with(&self, pool: BufferPool) -> Rig {
        let opened = self.provider.open(&SelectorConfig::new(pool.clone()));
        Rig {
            selector: opened.unwrap_or_else(|error| panic!("the backend does not open: {error}")),
            pool,
            patience: self.patience,
            ledgers: HashMap::new(),
            next_index: 0,
        }
    }
}

/// Submitting.
impl Rig {
    pub(crate) fn waker(&self) -> Waker {
        self.selector.waker()
    }

    pub(crate) fn capabilities(&self) -> Vec<Capability> {
        let all = Capability::ALL.iter().copied();
        all.filter(|&it| self.selector.supports(it)).collect()
    }

    pub(crate) fn try_submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        let entry = Entry::of(&op);
        self.selector.submit(token, op)?;
        let ledger = self
            .ledgers
            .entry(token)
            .or_insert_with(|| Ledger::new(Role::Other));
        ledger.submitted(entry);
        Ok(())
    }

    #[track_caller]
    pub(crate) fn submit(&mut self, token: Token, op: Op) {
        if let Err(refused) = self.try_submit(token, op) {
            panic!("a valid op was refused: {}", refused.error());
        }
    }

    /// Submits an op that breaks the contract in the way that `what` describes.
    #[track_caller]
    pub(crate) fn assert_refused(&mut self, token: Token, op: Op, what: &str) -> Op {
        let submitted = OpSummary::of(&op);
        let Err(refused) = self.try_submit(token, op) else {
            panic!("{what} must be refused, but was taken");
        };
        let (op, error) = refused.into_parts();
        assert_eq!(
            error.kind(),
            ErrorKind::InvalidInput,
            "{what} was refused with the wrong kind of error"
        );
        assert_eq!(
            OpSummary::of(&op),
            submitted,
            "a refusal must hand the same op back"
        );
        op
    }

    #[track_caller]
    pub(crate) fn attach(&mut self, source: &Source, role: Role) -> Token {
        let token = Token::new(self.next_index, 1);
        self.next_index += 1;
        self.submit(token, Op::Attach(source.clone(), role));
        token
    }

    /// Attaches `source`, and resumes it.
    #[track_caller]
    pub(crate) fn read(&mut self, source: &Source, role: Role) -> Token {
        let token = self.attach(source, role);
        self.submit(token, Op::Read(true));
        token
    }

    /// Starts a send. Whenever one comes out short, the rig submits the rest.
    #[track_caller]
    pub(crate) fn send(&mut self, token: Token, bytes: impl Into<Chunk>) {
        self.submit(token, Op::Send(Batch::from_iter([bytes])));
    }

    /// Sends the pattern to a peer that does not read, until a send blocks. Returns how many
    /// bytes were submitted.
    pub(crate) fn jam(&mut self, token: Token, source: &Source) -> usize {
        net::shrink_send_buffer(source, 64 * KIB);
        let mut total = 0;
        while !self[token].is_sending() {
            assert!(
                self[token].send_error.is_none(),
                "a send to a full socket must wait, but failed"
            );
            assert!(
                total < 64 * KIB * KIB,
                "`Sent` counts far more bytes than a socket can hold"
            );
            self.send(token, pattern(total..total + 512 * KIB));
            total += 512 * KIB;
            while self[token].is_sending() && self.glance().events > 0 {}
        }
        total
    }
}

/// What a selector did during one [`GLANCE`].
struct Glance {
    turns: u32,
    events: usize,
}

/// Selecting.
impl Rig {
    #[track_caller]
    pub(crate) fn select(&mut self, timeout: Option<Duration>) {
        if let Err(error) = self.selector.select(timeout) {
            panic!("`select({timeout:?})` failed, which ends the loop: {error}");
        }
    }

    /// A `select` that `what` must end, long before its timeout.
    #[track_caller]
    pub(crate) fn select_until(&mut self, what: &str) {
        let deadline = Deadline::after(self.patience);
        self.select(Some(self.patience * 5 / 4));
        deadline.left(what);
    }

    /// Takes one event, if there is any, and says whose it was.
    pub(crate) fn take(&mut self) -> Option<Token> {
        let (token, event) = self.selector.next_event()?;
        let Some(ledger) = self.ledgers.get_mut(&token) else {
            panic!(
                "{} came for {token:?}, which was never attached",
                ledger::name(&event)
            );
        };
        if let Some((mut batch, count)) = ledger.reported(event) {
            batch.advance(count, &self.pool);
            if !batch.is_empty() && ledger.is_attached() {
                self.submit(token, Op::Send(batch));
            }
        }
        Some(token)
    }

    /// Takes every event, and counts them.
    pub(crate) fn drain(&mut self) -> usize {
        std::iter::from_fn(|| self.take()).count()
    }

    /// One turn that does not block.
    pub(crate) fn poll(&mut self) {
        self.select(Some(Duration::ZERO));
        self.drain();
    }

    /// Turns until `done`. Every `select` blocks for as long as the backend lets it, so an event
    /// that it holds back until the timeout counts as lost.
    #[track_caller]
    pub(crate) fn wait(&mut self, what: &str, done: impl Fn(&Self) -> bool) {
        let deadline = Deadline::after(self.patience);
        while !done(self) {
            self.select(Some(deadline.left(what) + GLANCE));
            deadline.left(what);
            self.drain();
        }
    }

    #[track_caller]
    pub(crate) fn wait_received(&mut self, token: Token, count: usize) -> Vec<u8> {
        let what = format!("{count} bytes to be received");
        self.wait(&what, |rig| {
            rig[token].received >= count || rig[token].input_ended()
        });
        self[token].bytes()
    }

    /// Returns all that came before the `Eof`.
    #[track_caller]
    pub(crate) fn wait_eof(&mut self, token: Token) -> Vec<u8> {
        self.wait("`Eof`", |rig| rig[token].input_ended());
        assert!(
            self[token].eof,
            "a clean end was reported as {:?}",
            self[token].failures
        );
        self[token].bytes()
    }

    #[track_caller]
    pub(crate) fn wait_accepted(&mut self, token: Token, count: usize) {
        let what = format!("{count} `Accepted`");
        self.wait(&what, |rig| rig[token].accepted.len() >= count);
    }

    /// Waits until the send has ended, whether well or badly.
    #[track_caller]
    pub(crate) fn wait_send_ended(&mut self, token: Token) {
        self.wait("`Sent`", |rig| !rig[token].is_sending());
    }

    #[track_caller]
    pub(crate) fn wait_sent(&mut self, token: Token) {
        self.wait_send_ended(token);
        assert!(
            self[token].send_error.is_none(),
            "a send failed: {:?}",
            self[token].send_error
        );
    }

    /// Takes the next `Ready`.
    #[track_caller]
    pub(crate) fn wait_ready(&mut self, token: Token) -> Ready {
        self.wait("`Ready`", |rig| !rig[token].readies.is_empty());
        self[token].readies.remove(0)
    }

    #[track_caller]
    pub(crate) fn arm_and_wait(&mut self, token: Token, interest: Interest) -> Ready {
        self.submit(token, Op::Arm(interest));
        self.wait_ready(token)
    }

    #[track_caller]
    pub(crate) fn wait_detached(&mut self, token: Token) {
        self.wait("`Detached`", |rig| rig[token].is_detached());
    }

    #[track_caller]
    pub(crate) fn detach(&mut self, token: Token) {
        self.submit(token, Op::Detach);
        self.wait_detached(token);
    }

    /// Turns for a [`GLANCE`], or for as long as it takes to tell rest from a spin.
    fn glance(&mut self) -> Glance {
        let start = Instant::now();
        let mut glance = Glance {
            turns: 0,
            events: 0,
        };
        let mut sleeps = 0;
        while start.elapsed() < GLANCE
            || (sleeps < SLEEPS_PER_GLANCE && glance.turns <= MAX_IDLE_TURNS)
        {
            let before = Instant::now();
            self.select(Some(GLANCE / SLEEPS_PER_GLANCE));
            sleeps += u32::from(before.elapsed() >= SHORTEST_SLEEP);
            glance.turns += 1;
            glance.events += self.drain();
        }
        glance
    }

    /// Turns until nothing more happens, and checks that the selector then sleeps.
    #[track_caller]
    pub(crate) fn assert_idle(&mut self) {
        let deadline = Deadline::after(self.patience);
        let mut restless = 0;
        loop {
            let cpu_before = thread_cpu_time();
            let Glance { turns, events } = self.glance();
            let cpu = thread_cpu_time() - cpu_before;
            if events > 0 {
                deadline.left("the events to stop");
            } else if turns <= MAX_IDLE_TURNS && cpu < GLANCE / 2 {
                return;
            } else {
                restless += 1;
                assert!(
                    restless < GLANCES_TO_REST,
                    "an idle selector must sleep, but it spins: in {GLANCE:?}, `select` returned {turns} times and used {cpu:?} of CPU",
                );
            }
        }
    }
}

/// Where there is no such clock, only the turns are counted.
fn thread_cpu_time() -> Duration {
    #[cfg(unix)]
    return nix::time::ClockId::from_raw(nix::libc::CLOCK_THREAD_CPUTIME_ID)
        .now()
        .unwrap()
        .into();
    #[cfg(not(unix))]
    Duration::ZERO
}

impl Index<Token> for Rig {
    type Output = Ledger;

    fn index(&self, token: Token) -> &Ledger {
        &self.ledgers[&token]
    }
}

impl IndexMut<Token> for Rig {
    fn index_mut(&mut self, token: Token) -> &mut Ledger {
        self.ledgers
            .get_mut(&token)
            .expect("the token was never attached")
    }
}
