//! Shuts groups down when the process is told to stop.

use std::io;
use std::sync::Mutex;

use super::handle::GroupHandle;
use crate::error::context;
use crate::promise::Promise;
use crate::shutdown::ShutdownReport;
use crate::sync::primitives::lock;

static SUBSCRIBERS: Mutex<Subscribers> = Mutex::new(Subscribers {
    groups: Vec::new(),
    state: State::NotListening,
});

struct Subscribers {
    /// Those that have not ended, in the order in which they asked.
    groups: Vec<GroupHandle>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    NotListening,
    Listening,
    /// A signal has come, and the groups take their turns to shut down.
    Signalled,
}

impl GroupHandle {
    /// Has SIGINT or SIGTERM (on Windows, Ctrl-C) [shut the group down
    /// gracefully](Self::shutdown_gracefully), and returns [`terminated`](Self::terminated).
    ///
    /// A second signal ends the group at once, as if the timeout had passed. If several groups
    /// ask, they shut down one after another in that order, so ask for a boss before its workers.
    /// A signal that finds none of them left ends the process.
    ///
    /// ```no_run
    /// let group = loopgroup::EventLoopGroup::new(0)?;
    /// // Start the servers.
    /// let report = group.shutdown_on_signal()?.wait()?;
    /// println!("{report}");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the handlers cannot be installed, or the one thread that waits for them cannot start.
    pub fn shutdown_on_signal(&self) -> io::Result<Promise<ShutdownReport>> {
        let mut subscribers = lock(&SUBSCRIBERS);
        if subscribers.state == State::NotListening {
            listen().map_err(|error| context(error, "cannot listen for signals"))?;
            subscribers.state = State::Listening;
        }
        subscribers.groups.push(self.clone());
        drop(subscribers);
        let number = self.number();
        self.terminated().on_complete(move |_| on_group_end(number));
        Ok(self.terminated())
    }
}

/// Returns whether any group was left to hear it.
fn on_signal() -> bool {
    let mut subscribers = lock(&SUBSCRIBERS);
    let groups = subscribers.groups.clone();
    let Some(first) = groups.first() else {
        return false;
    };
    let before = std::mem::replace(&mut subscribers.state, State::Signalled);
    // A shutdown runs listeners, which may come back here.
    drop(subscribers);
    if before == State::Signalled {
        groups.iter().for_each(|group| group.lifecycle().abort());
    } else {
        first.shutdown_gracefully();
    }
    true
}

fn on_group_end(number: u64) {
    let mut subscribers = lock(&SUBSCRIBERS);
    // Dropped outside the lock, since a last handle drops users' policies.
    let has_ended = |group: &mut GroupHandle| group.number() == number;
    let _ended: Vec<_> = subscribers.groups.extract_if(.., has_ended).collect();
    let next = subscribers.groups.first().cloned();
    if next.is_none() {
        subscribers.state = State::Listening;
    }
    let next = next.filter(|_| subscribers.state == State::Signalled);
    drop(subscribers);
    if let Some(next) = next {
        next.shutdown_gracefully();
    }
}

#[cfg(unix)]
fn listen() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let wait_for_signals = move || {
        for unheard in signals.forever().filter(|_| !on_signal()) {
            let _ = signal_hook::low_level::emulate_default_handler(unheard);
        }
    };
    let builder = std::thread::Builder::new().name("signal-listener".to_owned());
    builder.spawn(wait_for_signals).map(drop)
}

#[cfg(windows)]
fn listen() -> io::Result<()> {
    /// `STATUS_CONTROL_C_EXIT`, with which Windows ends a process that has no handler.
    const INTERRUPTED: u32 = 0xC000_013A;

    let handler = || {
        if !on_signal() {
            std::process::exit(INTERRUPTED.cast_signed());
        }
    };
    ctrlc::set_handler(handler).map_err(io::Error::other)
}
