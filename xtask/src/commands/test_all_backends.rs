//! `cargo xtask test-all-backends`
//!
//! A test runs on a backend if a segment of its path is that backend's name.

use std::collections::BTreeSet;
use std::thread;

use anyhow::{Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use super::Command;
use crate::backend::{self, BACKENDS};
use crate::emulation;
use crate::tally::{Counts, Tally};

pub(super) const COMMAND: Command = Command {
    name: "test-all-backends",
    options: "[--backend NAME,..] [--require NAME,..]",
    about: "Runs every test on every backend that opens, or on those of --backend alone.",
    run,
};

#[derive(Debug, PartialEq, Eq)]
enum Verdict<'a> {
    Passed,
    Failed,
    Skipped(&'a str),
}

fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    let only = backend::named_by(&mut args, "--backend")?;
    let mut required = backend::named_by(&mut args, "--require")?;
    crate::finish(args)?;
    required.extend(&only);

    emulation::enable(sh)?;
    let mut obstacles = backend::obstacles(sh)?;
    for name in BACKENDS
        .into_iter()
        .filter(|name| !only.is_empty() && !only.contains(name))
    {
        obstacles.insert(name, "not named by --backend".to_owned());
    }
    let skipped: Vec<&str> = obstacles.keys().copied().collect();
    if sh.var_os("RUST_TEST_THREADS").is_none() {
        // Most tests wait more than they work.
        let threads = 3 * thread::available_parallelism()?.get();
        sh.set_var("RUST_TEST_THREADS", threads.to_string());
    }
    let tally = run_tests(sh, &only, &skipped)?;

    let mut problems = Vec::new();
    println!("\nbackend   how       passed  failed  ignored  result");
    for row in BACKENDS
        .map(Some)
        .into_iter()
        .chain(only.is_empty().then_some(None))
    {
        let (name, counts) = (row.unwrap_or("(others)"), tally.of(row));
        let verdict = judge(counts, obstacles.get(name).map(String::as_str));
        print_row(name, counts, &verdict);
        problems.extend(problem(name, &verdict, required.contains(&name)));
    }
    if problems.is_empty() && tally.cargo_failed {
        problems.push("a test program crashed or did not build; see above".to_owned());
    }
    ensure!(problems.is_empty(), "{}", problems.join("; "));
    Ok(())
}

/// One `cargo test` for the whole workspace, so that everything is built once.
fn run_tests(sh: &Shell, only: &[&str], skipped: &[&str]) -> Result<Tally> {
    if !only.is_empty() && only.iter().all(|name| skipped.contains(name)) {
        return Ok(Tally::default());
    }
    let listing = if skipped.is_empty() && only.is_empty() {
        String::new()
    } else {
        cmd!(
            sh,
            "cargo test --workspace --tests -- --list --format terse"
        )
        .read()?
    };
    let picks = filters(&listing, only);
    let skips = filters(&listing, skipped)
        .into_iter()
        .map(|filter| format!("--skip={filter}"));
    let no_doctests = (!only.is_empty()).then_some("--tests");
    Tally::of_run(cmd!(
        sh,
        "cargo test --workspace --no-fail-fast {no_doctests...} -- {picks...} {skips...}"
    ))
}

/// Filters for the tests of `backends`. The runner matches any part of a path, so a backend's bare
/// name would also catch `falls_back_to_epoll`; all paths in full overflow a command line.
fn filters(listing: &str, backends: &[&str]) -> BTreeSet<String> {
    let paths = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"));
    let ends_in_backend = |path: &&str| {
        backends
            .iter()
            .any(|it| path.rsplit("::").next() == Some(it))
    };
    let modules = backends.iter().map(|name| format!("{name}::"));
    modules
        .chain(paths.filter(ends_in_backend).map(str::to_owned))
        .collect()
}

fn judge(counts: Counts, obstacle: Option<&str>) -> Verdict<'_> {
    match obstacle {
        _ if counts.failed > 0 => Verdict::Failed,
        Some(why) => Verdict::Skipped(why),
        None if counts.passed == 0 => Verdict::Skipped("no test ran"),
        None => Verdict::Passed,
    }
}

fn problem(name: &str, verdict: &Verdict<'_>, is_required: bool) -> Option<String> {
    match verdict {
        Verdict::Failed => Some(format!("tests of {name} failed")),
        Verdict::Skipped(why) if is_required => Some(format!("{name} is required, but: {why}")),
        _ => None,
    }
}

fn print_row(name: &str, counts: Counts, verdict: &Verdict<'_>) {
    let how = match verdict {
        Verdict::Skipped(_) => "-",
        _ if name == "kqueue" && emulation::IS_AVAILABLE => "emulated",
        _ => "native",
    };
    let result = match verdict {
        Verdict::Passed => "ok".to_owned(),
        Verdict::Failed => "FAILED".to_owned(),
        Verdict::Skipped(why) => format!("SKIPPED: {why}"),
    };
    let Counts {
        passed,
        failed,
        ignored,
    } = counts;
    println!("{name:<10}{how:<10}{passed:>6}{failed:>8}{ignored:>9}  {result}");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fails(passed: usize, failed: usize, obstacle: Option<&str>, is_required: bool) -> bool {
        let counts = Counts {
            passed,
            failed,
            ignored: 1,
        };
        problem("mio", &judge(counts, obstacle), is_required).is_some()
    }

    #[test]
    fn one_failed_test_fails_the_run() {
        assert!(fails(9, 1, None, false));
        assert!(!fails(9, 0, None, true));
    }

    #[test]
    fn a_backend_that_does_not_open_or_ran_nothing_fails_the_run_only_if_required() {
        for is_required in [false, true] {
            assert_eq!(fails(0, 0, None, is_required), is_required);
            assert_eq!(fails(9, 0, Some("denied"), is_required), is_required);
        }
    }

    #[test]
    fn filters_leave_out_tests_that_only_mention_a_backend() {
        let listing = "epoll::wakes: test\nechoes::epoll: test\nchoice::epoll_is_next: test\n";
        assert_eq!(
            Vec::from_iter(filters(listing, &["epoll"])),
            ["echoes::epoll", "epoll::"]
        );
    }
}
