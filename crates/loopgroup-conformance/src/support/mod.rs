//! What the rules are written with.

mod channels;
mod group;
mod ledger;
pub(crate) mod net;
pub(crate) mod panics;
mod pattern;
pub(crate) mod probe;
#[cfg(unix)]
pub(crate) mod process;
mod rig;
mod transcript;
mod witness;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use loopgroup_core::SelectorProvider;

pub(crate) use group::Group;
pub(crate) use pattern::{assert_memory_untouched, assert_pattern, pattern, pattern_in_pieces};
pub(crate) use rig::Rig;
use transcript::Transcript;
pub(crate) use witness::{Context, Record, Script};

pub(crate) const KIB: usize = 1024;
pub(crate) const MIB: usize = 1024 * KIB;

/// How long a rule watches for something that must not happen. A busy machine can make such a
/// rule miss a fault, but never invent one.
pub(crate) const GLANCE: Duration = Duration::from_millis(25);

/// A selector or a loop gets this many glances in which to come to rest.
const GLANCES_TO_REST: u32 = 8;

const IN_CHILD: &str = "LOOPGROUP_CONFORMANCE_CHILD";

/// Between these two, a child process prints how its rule was broken.
pub(crate) const BROKEN: [&str; 2] = [
    "the child process broke the rule: ",
    "\nthe end of its report",
];

/// The backend that a rule is checked on.
pub(crate) struct Subject {
    pub(crate) provider: Arc<dyn SelectorProvider>,
    /// The same provider, as what has noted its calls.
    pub(crate) transcript: Arc<Transcript>,
    pub(crate) patience: Duration,
    /// The test that is running: the harness names a test's thread after it.
    #[cfg(unix)]
    test: Option<String>,
}

impl Subject {
    pub(crate) fn new(provider: Arc<dyn SelectorProvider>, patience: Duration) -> Self {
        let transcript = Arc::new(Transcript::of(provider));
        Self {
            provider: transcript.clone(),
            transcript,
            patience,
            #[cfg(unix)]
            test: thread::current().name().map(str::to_owned),
        }
    }

    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.patience)
    }

    /// Runs `rule` where it may open many descriptors.
    #[cfg(not(unix))]
    pub(crate) fn with_many_descriptors(&self, rule: impl FnOnce()) {
        rule();
    }
}

/// Whether this is a child process that runs one rule for its parent.
pub(crate) fn is_in_own_process() -> bool {
    env::var_os(IN_CHILD).is_some()
}

/// The time by which something must have happened.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    end: Instant,
    patience: Duration,
}

impl Deadline {
    pub(crate) fn after(patience: Duration) -> Self {
        let end = Instant::now() + patience;
        Self { end, patience }
    }

    /// The time that is left to wait for `what`. It fails the rule if there is none.
    #[track_caller]
    pub(crate) fn left(&self, what: &str) -> Duration {
        let left = self.end.saturating_duration_since(Instant::now());
        assert!(
            !left.is_zero(),
            "waited {:?} in vain for {what}",
            self.patience
        );
        left
    }

    /// Waits for a state that nothing announces.
    #[track_caller]
    pub(crate) fn poll(&self, what: &str, mut is_reached: impl FnMut() -> bool) {
        while !is_reached() {
            self.left(what);
            thread::sleep(Duration::from_micros(200));
        }
    }
}

/// Ends a rule that cannot be checked on this machine.
pub(crate) struct Skip(pub(crate) String);

impl Skip {
    pub(crate) fn because(reason: impl Into<String>) -> ! {
        panic::resume_unwind(Box::new(Self(reason.into())))
    }
}

/// The result of a helper thread, whose failure is the rule's.
pub(crate) fn join<T>(thread: thread::JoinHandle<T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// The seed of the random rules.
pub(crate) fn seed() -> u64 {
    match env::var("LOOPGROUP_SEED").unwrap_or_default().trim() {
        "" => 1,
        text => text
            .parse()
            .unwrap_or_else(|_| panic!("LOOPGROUP_SEED is no number: {text:?}")),
    }
}
