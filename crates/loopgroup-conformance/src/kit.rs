//! Runs one rule against one provider, and turns a panic or a hang into a report.

use std::any::Any;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, panic, thread};

use loopgroup_core::{SelectorConfig, SelectorProvider};

use crate::catalogue;
use crate::support::panics::message_of;
use crate::support::{BROKEN, Skip, Subject, is_in_own_process};

/// How many times the patience a whole rule may take, before it counts as stuck in the backend.
const PATIENCES_PER_RULE: u32 = 6;

/// A provider under test, and how to test it.
pub struct Kit {
    provider: Arc<dyn SelectorProvider>,
    patience: Duration,
    optional: bool,
}

/// How a rule ended, when it was not broken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The backend keeps the rule.
    Kept,
    /// The rule could not be checked here, for this reason.
    Skipped(String),
}

/// A broken rule. Its text names the backend and the rule, says what happened, and lists the
/// latest ops and events.
#[derive(Clone, thiserror::Error)]
#[error("backend `{backend}` broke the rule `{rule}`: {detail}")]
pub struct Violation {
    backend: String,
    rule: String,
    detail: String,
}

/// Prints the message, since this is what `main` shows.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Kit {
    /// Tests `provider`, which must open on this machine.
    pub fn new(provider: impl SelectorProvider) -> Self {
        Self {
            provider: Arc::new(provider),
            patience: Duration::from_secs(20),
            optional: false,
        }
    }

    /// How long to wait for something that must happen: 20 s by default, an hour at most.
    /// Less makes a lost event fail sooner, and may fail a sound backend on a busy machine.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience.clamp(Duration::from_millis(1), Duration::from_secs(3600));
        self
    }

    /// Skips every rule if the provider does not open, as in a sandbox. By default they fail.
    #[must_use]
    pub fn skip_if_unavailable(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Checks the rule with this name, such as `detach::detach_loses_no_input`.
    ///
    /// Call it on the thread of a `#[test]`: some rules run that test again in a child process.
    ///
    /// # Errors
    ///
    /// If the backend breaks the rule, panics or hangs.
    ///
    /// # Panics
    ///
    /// If there is no such rule.
    pub fn check(&self, rule: &str) -> Result<Verdict, Violation> {
        let Some(check) = catalogue::find(rule) else {
            panic!("there is no rule `{rule}` on this platform");
        };
        let subject = Subject::new(self.provider.clone(), self.patience);
        let (optional, capability) = (self.optional, catalogue::capability_of(rule));
        let (provider, transcript) = (self.provider.clone(), subject.transcript.clone());
        let (report, outcome) = mpsc::channel();
        // A thread of its own, so that it can be left behind if the backend never returns.
        let checker = thread::Builder::new().name(rule.to_owned()).spawn(move || {
            let _ = report.send(panic::catch_unwind(panic::AssertUnwindSafe(|| {
                if optional && let Err(error) = provider.open(&SelectorConfig::default()) {
                    Skip::because(format!("the backend does not open here: {error}"));
                }
                if let Some(capability) = capability
                    && !subject.rig().capabilities().contains(&capability)
                {
                    Skip::because(format!("the backend does not claim `{capability}`"));
                }
                check(&subject);
            })));
        });
        checker.expect("cannot start a thread");
        // A child gives up first, so that its parent gets its report.
        let limit = self.patience * (PATIENCES_PER_RULE - u32::from(is_in_own_process()));
        let detail = match outcome
            .recv_timeout(limit)
            .map(|ended| ended.map_err(<Box<dyn Any + Send>>::downcast::<Skip>))
        {
            Ok(Ok(())) => return Ok(Verdict::Kept),
            Ok(Err(Ok(skip))) => return Ok(Verdict::Skipped(skip.0)),
            Ok(Err(Err(panic))) => message_of(&*panic),
            Err(_) => format!("a call into the backend had not returned after {limit:?}"),
        } + &transcript.take();
        if is_in_own_process() {
            println!("\n{}{detail}{}", BROKEN[0], BROKEN[1]);
        }
        Err(Violation {
            backend: self.provider.name().to_owned(),
            rule: rule.to_owned(),
            detail,
        })
    }

    /// Like [`check`](Self::check), but it reports a skip on standard error.
    ///
    /// # Panics
    ///
    /// If the rule is broken.
    #[track_caller]
    pub fn assert(&self, rule: &str) {
        match self.check(rule) {
            Ok(Verdict::Kept) => {}
            Ok(Verdict::Skipped(reason)) => {
                let line = format!("SKIPPED {}::{rule}: {reason}\n", self.provider.name());
                // The test harness would swallow `eprintln!`, since the test passes.
                let _ = io::stderr().write_all(line.as_bytes());
            }
            Err(violation) => panic!("{violation}"),
        }
    }
}

impl<P: SelectorProvider> From<P> for Kit {
    fn from(provider: P) -> Self {
        Self::new(provider)
    }
}

impl fmt::Debug for Kit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kit")
            .field("provider", &self.provider.name())
            .field("patience", &self.patience)
            .field("optional", &self.optional)
            .finish()
    }
}
