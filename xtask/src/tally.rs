//! Counts the test runner's verdicts by backend.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use xshell::Cmd;

use crate::backend;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) passed: usize,
    pub(crate) failed: usize,
    pub(crate) ignored: usize,
}

#[derive(Default)]
pub(crate) struct Tally {
    counts: HashMap<Option<&'static str>, Counts>,
    /// A test program that crashes or does not build gives no verdict, so cargo's word counts too.
    pub(crate) cargo_failed: bool,
    /// The names of the tests that failed.
    pub(crate) failures: Vec<String>,
}

impl Tally {
    /// Runs `cargo test`, and passes its output on as it comes.
    pub(crate) fn of_run(cargo_test: Cmd<'_>) -> Result<Self> {
        let mut tally = Self::default();
        tally.cargo_failed = !follow(cargo_test, |line| tally.read(line))?;
        Ok(tally)
    }

    /// `None` stands for the tests of no backend, and doctests.
    pub(crate) fn of(&self, backend: Option<&'static str>) -> Counts {
        self.counts.get(&backend).copied().unwrap_or_default()
    }

    pub(crate) fn read(&mut self, line: &str) {
        let Some((name, verdict)) = line
            .strip_prefix("test ")
            .and_then(|it| it.split_once(" ... "))
        else {
            return;
        };
        // A doctest's name starts with its file, and a remark may follow any name.
        let path = name.split(' ').next().unwrap_or(name);
        let counts = self.counts.entry(backend::of_test(path)).or_default();
        match verdict {
            "ok" => counts.passed += 1,
            "FAILED" => {
                counts.failed += 1;
                self.failures.push(path.to_owned());
            }
            _ if verdict.starts_with("ignored") => counts.ignored += 1,
            _ => {}
        }
    }
}

/// Runs `command`, and both prints each line of its output and gives it to `on_line`. Returns
/// whether the command succeeded.
pub(crate) fn follow(command: Cmd<'_>, mut on_line: impl FnMut(&str)) -> Result<bool> {
    let mut command = Command::from(command);
    let mut child = (command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn())
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let output = child.stdout.take().context("the command has no output")?;
    for line in BufReader::new(output).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        writeln!(std::io::stdout(), "{}", line.trim_end())?;
        on_line(line.trim_end());
    }
    Ok(child.wait()?.success())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_verdict_is_counted_once_in_its_row() {
        let mut tally = Tally::default();
        for line in [
            "running 5 tests",
            "test seam::epoll::wakes ... ok",
            "test refuses::epoll - should panic ... ok",
            "test epoll::echoes ... FAILED",
            "test epoll::soaks ... ignored, takes an hour",
            "test src/lib.rs - backends::epoll::open (line 3) ... ok",
            "test result: FAILED. 3 passed; 1 failed; 1 ignored",
        ] {
            tally.read(line);
        }
        let counts = |passed, failed, ignored| Counts {
            passed,
            failed,
            ignored,
        };
        assert_eq!(tally.of(Some("epoll")), counts(2, 1, 1));
        assert_eq!(tally.of(Some("mio")), counts(0, 0, 0));
        assert_eq!(tally.of(None), counts(1, 0, 0));
    }
}
