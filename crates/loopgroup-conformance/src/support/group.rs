//! A group on the backend under test, and ways to wait for what its loops do.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use loopgroup::{
    EventLoop, EventLoopGroup, GroupBuilder, Promise, PromiseError, ShutdownReport, VirtualClock,
};

use super::probe::{Counts, Probe};
use super::{Deadline, GLANCE, GLANCES_TO_REST, Subject};

/// Low enough to catch a spin that the loop has slowed to a turn each millisecond.
const MAX_IDLE_TURNS: usize = 4;

/// On a busy machine a spinning loop may not be run for a whole glance. So one whose waits have
/// mostly been futile is watched for this long.
const LONG_WATCH: Duration = Duration::from_secs(2);

/// Dropping it fails the rule if a loop has failed, or code on one has panicked.
pub(crate) struct Group {
    inner: EventLoopGroup,
    pub(crate) counts: Arc<Counts>,
    panics: Receiver<String>,
    patience: Duration,
}

impl Subject {
    pub(crate) fn group(&self, threads: usize) -> Group {
        self.group_from(EventLoopGroup::builder().threads(threads))
    }

    /// A group whose time passes only when the rule says so.
    pub(crate) fn frozen_group(&self, threads: usize) -> (Group, VirtualClock) {
        let clock = VirtualClock::new();
        let builder = EventLoopGroup::builder().threads(threads).clock(&clock);
        (self.group_from(builder), clock)
    }

    pub(crate) fn group_from(&self, builder: GroupBuilder) -> Group {
        let probe = Probe::new(&self.provider);
        let counts = probe.counts.clone();
        let (panicked, panics) = mpsc::channel();
        let built = builder
            .provider(probe)
            .shutdown_timeout(self.patience)
            .on_panic(move |report| drop(panicked.send(report.to_string())))
            .build();
        Group {
            inner: built.unwrap_or_else(|error| panic!("the group does not start: {error}")),
            counts,
            panics,
            patience: self.patience,
        }
    }

    /// How `promise` ends.
    #[track_caller]
    pub(crate) fn outcome<T: Send + 'static>(
        &self,
        what: &str,
        promise: &Promise<T>,
    ) -> Result<T, PromiseError> {
        match promise.wait_timeout(self.patience) {
            Err(PromiseError::TimedOut) => self.in_vain(what),
            outcome => outcome,
        }
    }

    #[track_caller]
    pub(crate) fn value<T: Send + 'static>(&self, what: &str, promise: &Promise<T>) -> T {
        match self.outcome(what, promise) {
            Ok(value) => value,
            Err(error) => panic!("while waiting for {what}: {error}"),
        }
    }

    #[track_caller]
    pub(crate) fn assert_cancelled<T: Send + 'static>(&self, what: &str, promise: &Promise<T>) {
        let error = self.outcome(what, promise).err();
        assert!(
            matches!(error, Some(PromiseError::Cancelled)),
            "{what} must end as cancelled, but its error is {error:?}"
        );
    }

    #[track_caller]
    pub(crate) fn assert_ends_cleanly(&self, terminated: &Promise<ShutdownReport>) {
        let report = self.value("the group to end", terminated);
        assert!(report.is_clean(), "{report}");
    }

    /// Runs `work` as a task.
    #[track_caller]
    pub(crate) fn run_on<T: Send + 'static>(
        &self,
        event_loop: &EventLoop,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        self.value("a task to run", &event_loop.submit(work).unwrap())
    }

    /// Keeps `event_loop` inside a task until the result is dropped.
    pub(crate) fn block(&self, event_loop: &EventLoop) -> Sender<()> {
        let ((entered, has_entered), (release, released)) = (mpsc::channel(), mpsc::channel());
        let task = move || _ = entered.send(()).map(|()| released.recv());
        event_loop.execute(task).unwrap();
        self.next("a task to start", &has_entered);
        release
    }

    #[track_caller]
    pub(crate) fn next<T>(&self, what: &str, receiver: &Receiver<T>) -> T {
        match receiver.recv_timeout(self.patience) {
            Ok(value) => value,
            Err(RecvTimeoutError::Timeout) => self.in_vain(what),
            Err(RecvTimeoutError::Disconnected) => panic!("waited for {what}, but it was dropped"),
        }
    }

    #[track_caller]
    fn in_vain(&self, what: &str) -> ! {
        panic!("waited {:?} in vain for {what}", self.patience)
    }
}

impl Group {
    pub(crate) fn first(&self) -> &EventLoop {
        &self.loops()[0]
    }

    /// Returns once every loop has finished the turn that it was in.
    #[track_caller]
    pub(crate) fn wait_asleep(&self) {
        Deadline::after(self.patience).poll("the loops to sleep", || self.counts.all_asleep());
    }

    /// Waits until nothing more happens, and checks that the loops then sleep.
    #[track_caller]
    pub(crate) fn assert_idle(&self) {
        let deadline = Deadline::after(self.patience);
        let mut restless = 0;
        loop {
            let (turns, events) = self.watch();
            if events > 0 {
                deadline.left("the events to stop");
            } else if turns <= MAX_IDLE_TURNS {
                return;
            } else {
                restless += 1;
                assert!(
                    restless < GLANCES_TO_REST,
                    "an idle loop must sleep, but it spins: it took {turns} turns with nothing to do"
                );
            }
        }
    }

    /// Lets the loops fall asleep, and counts the turns and the events that follow.
    #[track_caller]
    fn watch(&self) -> (usize, usize) {
        let counts = &self.counts;
        let futile = counts.futile_waits();
        // A spinning loop is hardly ever seen asleep.
        let has_spun = || counts.futile_waits() - futile > MAX_IDLE_TURNS;
        Deadline::after(self.patience)
            .poll("the loops to sleep", || counts.all_asleep() || has_spun());
        let (began, turns, events) = (Instant::now(), counts.turns(), counts.events());
        let is_suspect = counts.futile_waits() > MAX_IDLE_TURNS.max(counts.waits() * 3 / 4);
        loop {
            thread::sleep(GLANCE);
            let seen = (counts.turns() - turns, counts.events() - events);
            if !is_suspect || seen.0 > MAX_IDLE_TURNS || began.elapsed() >= LONG_WATCH {
                return seen;
            }
        }
    }
}

impl Deref for Group {
    type Target = EventLoopGroup;

    fn deref(&self) -> &EventLoopGroup {
        &self.inner
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let ended = self.shutdown_now().wait_timeout(self.patience);
        let mut problems: Vec<_> = self.panics.try_iter().collect();
        match ended {
            Ok(report) if report.failures().len() == 0 => {}
            Ok(report) => problems.push(report.to_string()),
            Err(error) => problems.push(format!("the group does not end: {error}")),
        }
        if thread::panicking() {
            problems.iter().for_each(|problem| eprintln!("{problem}"));
        } else {
            assert!(problems.is_empty(), "{}", problems.join("; "));
            // The report's word for this depends on timing: a busy machine can make a loop late.
            let have_ended = || self.counts.open_selectors() == 0;
            Deadline::after(self.patience).poll("the loops to end", have_ended);
        }
    }
}
