//! For rules that change or count what belongs to the whole process.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::time::Duration;
use std::{env, iter, thread};

use nix::sys::pthread::{Pthread, pthread_kill, pthread_self};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::Signal;

use super::panics::fail_quietly;
use super::{BROKEN, IN_CHILD, Skip, Subject, is_in_own_process};

const KEPT: &str = "the child process kept the rule";
const SKIPPED: &str = "the child process skipped the rule: ";

/// A thread. It is kept as a number, since a `Pthread` is a pointer on musl, and so not `Send`.
#[derive(Clone, Copy)]
pub(crate) struct SignalTarget(usize);

impl SignalTarget {
    #[allow(clippy::unnecessary_cast)]
    pub(crate) fn this_thread() -> Self {
        Self(pthread_self() as usize)
    }
}

impl Subject {
    /// Runs the current test again in a child process, and `rule` there.
    pub(crate) fn in_own_process(&self, rule: impl FnOnce()) {
        if !is_in_own_process() {
            return self.run_child();
        }
        match panic::catch_unwind(AssertUnwindSafe(rule)).map_err(|panic| panic.downcast::<Skip>())
        {
            Ok(()) => println!("\n{KEPT}"),
            Err(Ok(skip)) => println!("\n{SKIPPED}{}", skip.0),
            Err(Err(panic)) => panic::resume_unwind(panic),
        }
    }

    fn run_child(&self) {
        let test = self
            .test
            .as_deref()
            .expect("this rule must be checked on a test's thread");
        let output = Command::new(env::current_exe().unwrap())
            .args([test, "--exact", "--include-ignored", "--nocapture"])
            .env(IN_CHILD, "1")
            .stdin(Stdio::null())
            .output()
            .expect("cannot run the test binary again");
        let stdout = String::from_utf8_lossy(&output.stdout);
        if let Some(reason) = stdout.lines().find_map(|line| line.strip_prefix(SKIPPED)) {
            Skip::because(reason);
        }
        let report = stdout
            .split_once(BROKEN[0])
            .and_then(|it| it.1.split_once(BROKEN[1]));
        if let Some((report, _)) = report {
            fail_quietly(format!("in a child process: {report}"));
        }
        assert!(
            stdout.contains(KEPT),
            "in a child process ({}):\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr),
        );
    }

    /// Runs `rule` where it may open many descriptors. The usual limit on macOS is 256.
    pub(crate) fn with_many_descriptors(&self, rule: impl FnOnce()) {
        self.in_own_process(|| {
            limit_descriptors(2048);
            rule();
        });
    }

    /// Runs `work` while `target` is interrupted each millisecond. Call it
    /// [in a child](Self::in_own_process).
    pub(crate) fn with_signals_at(&self, target: SignalTarget, work: impl FnOnce()) {
        let (caught, deadline) = (catch(Signal::SIGUSR1), self.deadline());
        thread::scope(|scope| {
            let (_running, stopped) = mpsc::channel::<()>();
            scope.spawn(move || {
                while stopped.recv_timeout(Duration::from_millis(1)) == Err(Timeout) {
                    deadline.left("a timeout that signals interrupt");
                    pthread_kill(target.0 as Pthread, Signal::SIGUSR1).unwrap();
                }
            });
            deadline.poll("the first signal", || caught.load(SeqCst));
            work();
        });
    }

    /// Checks that `work` closes every descriptor that it opens. It runs twice, so that what is
    /// opened once for the whole process does not count. Call it [in a child](Self::in_own_process).
    #[track_caller]
    pub(crate) fn assert_no_descriptor_leaks(&self, mut work: impl FnMut()) {
        work();
        let before = count_descriptors();
        work();
        let deadline = self.deadline();
        while let leaked @ 1.. = count_descriptors() - before {
            deadline.left(&format!("the leaked descriptors to be closed: {leaked}"));
            thread::sleep(Duration::from_millis(1));
        }
    }
}

pub(crate) fn limit_descriptors(count: rlim_t) {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    if count > hard {
        Skip::because(format!(
            "it needs {count} descriptors, and the limit is {hard}"
        ));
    }
    setrlimit(Resource::RLIMIT_NOFILE, count, hard).unwrap();
}

/// Opens files until no descriptor is left.
pub(crate) fn use_up_descriptors() -> Vec<File> {
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

/// Opens sockets, which take the numbers that were freed last, and checks that `waking` neither
/// writes to them nor closes them.
#[track_caller]
pub(crate) fn assert_new_descriptors_untouched(waking: impl FnOnce()) {
    let pairs: Vec<_> = (0..8).map(|_| UnixStream::pair().unwrap()).collect();
    waking();
    for mut end in pairs.iter().flat_map(|(left, right)| [left, right]) {
        end.set_nonblocking(true)
            .expect("the waker closed a descriptor that was not its own");
        assert!(
            end.read(&mut [0; 8]).is_err(),
            "the waker used a descriptor that its selector had closed"
        );
    }
}

/// The descriptors that a child process finds open.
pub(crate) fn count_inherited() -> usize {
    let listing = Command::new("ls").arg("/dev/fd").output();
    let listing = listing.expect("cannot run `ls`").stdout;
    String::from_utf8_lossy(&listing).split_whitespace().count()
}

/// A new file gets the lowest free number, so the numbers that files skip are those in use.
/// Unlike `/dev/fd`, that works on every Unix.
fn count_descriptors() -> i32 {
    const PROBES: i32 = 128;
    let probes: Vec<_> = (0..PROBES)
        .map(|_| File::open("/dev/null").unwrap())
        .collect();
    probes.iter().map(File::as_raw_fd).max().unwrap() + 1 - PROBES
}

/// The threads of this process, with the workers that the kernel runs for it.
#[cfg(target_os = "linux")]
pub(crate) fn count_threads() -> usize {
    match std::fs::read_dir("/proc/self/task") {
        Ok(threads) => threads.count(),
        Err(error) => Skip::because(format!("cannot list /proc/self/task: {error}")),
    }
}

/// Handles `signal` by setting the flag.
pub(crate) fn catch(signal: Signal) -> Arc<AtomicBool> {
    let caught = Arc::default();
    signal_hook::flag::register(signal as i32, Arc::clone(&caught)).unwrap();
    caught
}
