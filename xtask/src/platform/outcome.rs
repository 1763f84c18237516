//! What came of running the tests on a platform.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::backend::Opening;
use crate::tally::{Counts, Tally};

#[derive(Default)]
pub(crate) struct Outcome {
    pub(super) kernel: String,
    /// The backend that a group picks by itself.
    pub(super) default_backend: String,
    pub(super) backends: Vec<(&'static str, Opening)>,
    pub(super) tally: Tally,
    /// The tests that the platform cannot run, each with the reason.
    pub(super) left_out: Vec<String>,
    /// What went wrong, besides the tests that failed.
    pub(super) problems: Vec<String>,
    pub(super) time: Duration,
}

impl Outcome {
    fn is_good(&self) -> bool {
        self.problems.is_empty() && self.tally.failures.is_empty()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernel, default, seconds) = (&self.kernel, &self.default_backend, self.time.as_secs());
        writeln!(f, "{kernel}, in {seconds} s; a group picks {default}")?;
        let counts = |backend| {
            let Counts { passed, failed, .. } = self.tally.of(backend);
            format!("{passed} passed, {failed} failed")
        };
        for (name, opening) in &self.backends {
            match opening {
                Opening::Opens(_) => writeln!(f, "  {name:<10}{}; {opening}", counts(Some(name)))?,
                Opening::Fails(_) => writeln!(f, "  {name:<10}SKIPPED: {opening}")?,
            }
        }
        writeln!(f, "  {:<10}{}", "(others)", counts(None))?;
        for test in &self.left_out {
            writeln!(f, "  SKIPPED {test}")?;
        }
        let mut faults = self.tally.failures.iter().chain(&self.problems);
        faults.try_for_each(|fault| writeln!(f, "  FAILED {fault}"))
    }
}

/// Prints the outcome of each platform, and fails unless all are good.
pub(crate) fn conclude(outcomes: &[(String, Result<Outcome>)]) -> Result<()> {
    let mut failed = Vec::new();
    for (name, outcome) in outcomes {
        match outcome {
            Ok(outcome) => print!("\n{name}: {outcome}"),
            Err(error) => println!("\n{name}: DID NOT RUN: {error:#}"),
        }
        if !outcome.as_ref().is_ok_and(Outcome::is_good) {
            failed.push(name.as_str());
        }
    }
    ensure!(failed.is_empty(), "failed on {}", failed.join(", "));
    Ok(())
}
