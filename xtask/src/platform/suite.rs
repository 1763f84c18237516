//! Builds the test programs, and runs them on a platform.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use pico_args::Arguments;
use xshell::{Cmd, Shell};

use super::outcome::Outcome;
use crate::backend::{self, BACKENDS, Opening};
use crate::tally;

/// Their tests do not depend on the platform, or need the repository.
const PACKAGES_LEFT_OUT: [&str; 3] = [
    "loopgroup-loom-tests",
    "loopgroup-docs-tests",
    "bench-harness",
];

/// Lines of a script's output. A script that does not get to its last line has not run.
const NEXT_PROGRAM: &str = "== next program";
const PROGRAM_FAILED: &str = "== failed: ";
const LAST_LINE: &str = "== the script has ended";

/// Somewhere to run the test programs.
pub(crate) struct Platform<'a> {
    /// The command that runs a shell script there.
    pub(crate) run_script: &'a dyn Fn(&Path) -> Result<Cmd<'a>>,
    /// The backend that a group must pick there, if that does not depend on this machine.
    pub(crate) default_backend: Option<&'static str>,
    /// Parts of the names of tests that cannot pass there, each with the reason.
    pub(crate) left_out: &'a [(&'static str, &'static str)],
    pub(crate) test_threads: usize,
}

/// Which tests to run.
#[derive(Clone)]
pub(crate) struct Scope {
    is_kit_only: bool,
    packages: Vec<String>,
    filters: Vec<String>,
}

impl Scope {
    /// Takes `--kit-only`, `--package` and `--filter`.
    pub(crate) fn from(args: &mut Arguments) -> Result<Self> {
        let scope = Self {
            is_kit_only: args.contains("--kit-only"),
            packages: args.values_from_str(["-p", "--package"])?,
            filters: args.values_from_str("--filter")?,
        };
        ensure!(
            !scope.is_kit_only || scope.packages.is_empty(),
            "give --kit-only or --package, not both"
        );
        Ok(scope)
    }

    fn cargo_arguments(&self) -> Vec<String> {
        let line = if self.is_kit_only {
            "-p xtask -p loopgroup-backend-tests --test backends --example open_backends".to_owned()
        } else if self.packages.is_empty() {
            let excluded = PACKAGES_LEFT_OUT.join(" --exclude ");
            format!("--workspace --exclude {excluded} --tests --examples")
        } else {
            format!(
                "-p xtask -p {} --tests --examples",
                self.packages.join(" -p ")
            )
        };
        line.split(' ').map(str::to_owned).collect()
    }

    fn includes(&self, test: &str) -> bool {
        // The kit's tests are `backend::topic::rule`. Those of a backend's variants have more parts.
        let is_of_the_kit = matches!(
            Vec::from_iter(test.split("::"))[..],
            [backend, _, _] if BACKENDS.contains(&backend)
        );
        (is_of_the_kit || !self.is_kit_only)
            && (self.filters.is_empty() || self.filters.iter().any(|it| test.contains(it)))
    }
}

pub(crate) struct Suite {
    scope: Scope,
    tests: Vec<PathBuf>,
    /// Some tests start them.
    examples: Vec<PathBuf>,
}

impl Suite {
    /// Builds the programs of `scope`. `cargo_build` says for which target.
    pub(crate) fn build(cargo_build: Cmd<'_>, scope: &Scope) -> Result<Self> {
        let cargo_build = cargo_build.args(scope.cargo_arguments());
        let messages = cargo_build
            .arg("--message-format=json-render-diagnostics")
            .read()?;
        let programs_in = |folder| {
            let paths = messages.lines().filter_map(|message| {
                let (_, rest) = message.split_once(r#""executable":""#)?;
                Some(PathBuf::from(rest.split_once('"')?.0))
            });
            let is_inside = |path: &PathBuf| path.parent().is_some_and(|it| it.ends_with(folder));
            let mut paths = Vec::from_iter(paths.filter(is_inside));
            paths.sort();
            paths
        };
        Ok(Self {
            scope: scope.clone(),
            tests: programs_in("deps"),
            examples: programs_in("examples"),
        })
    }

    pub(crate) fn programs(&self) -> impl Iterator<Item = &Path> {
        self.tests
            .iter()
            .chain(&self.examples)
            .map(PathBuf::as_path)
    }

    /// Asks `platform` which backends open, and runs the tests of those.
    pub(crate) fn run(&self, sh: &Shell, platform: &Platform<'_>) -> Result<Outcome> {
        let (began, mut outcome) = (Instant::now(), Outcome::default());
        let listings = self.survey(sh, platform, &mut outcome)?;
        if let Some(expected) = platform.default_backend
            && outcome.default_backend != expected
        {
            outcome
                .problems
                .push(format!("a group must pick {expected}"));
        }

        let mut script = String::new();
        for (program, listing) in self.tests.iter().zip(listings) {
            let names = self.choose(listing, platform, &mut outcome).join(" ");
            if !names.is_empty() {
                let (program, threads) = (quoted(program), platform.test_threads);
                script += &format!(
                    "{program} --color=never --test-threads={threads} --exact {names} \
                     || echo '{PROGRAM_FAILED}'{program}\n"
                );
            }
        }
        ensure!(!script.is_empty(), "no test matches");
        let mut has_ended = false;
        tally::follow(command_for(sh, platform, &script)?, |line| {
            outcome.tally.read(line);
            outcome
                .problems
                .extend(line.strip_prefix(PROGRAM_FAILED).map(str::to_owned));
            has_ended |= line == LAST_LINE;
        })?;
        if !has_ended {
            outcome
                .problems
                .push("the run broke off before its end".to_owned());
        }
        outcome.time = began.elapsed();
        Ok(outcome)
    }

    /// Notes the kernel and the backends in `outcome`, and returns the tests of each program.
    fn survey(
        &self,
        sh: &Shell,
        platform: &Platform<'_>,
        outcome: &mut Outcome,
    ) -> Result<Vec<Vec<String>>> {
        let probe = self
            .examples
            .iter()
            .find(|it| it.ends_with("open_backends"));
        let probe = quoted(probe.context("cargo did not build `open_backends`")?);
        let backends = BACKENDS.join(" ").replace(" kqueue", "");
        let mut script = format!("set -e\nprintf '\\nkernel\\t'; uname -sr\n{probe} {backends}\n");
        for program in &self.tests {
            script += &format!(
                "echo '{NEXT_PROGRAM}'\n{} --list --format=terse\n",
                quoted(program)
            );
        }
        let output = command_for(sh, platform, &script)?
            .stdin("")
            .ignore_status()
            .quiet()
            .output()?;
        let output =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.contains(LAST_LINE),
            "the programs do not start there:\n{output}"
        );

        let mut listings: Vec<Vec<String>> = Vec::new();
        for line in output.lines() {
            if line == NEXT_PROGRAM {
                listings.push(Vec::new());
            } else if let Some(tests) = listings.last_mut() {
                tests.extend(line.strip_suffix(": test").map(str::to_owned));
            } else if let Some(kernel) = line.strip_prefix("kernel\t") {
                outcome.kernel = kernel.to_owned();
            } else if let Some(name) = line.strip_prefix("default\t") {
                outcome.default_backend = name.to_owned();
            } else {
                outcome.backends.extend(backend::parse_opening(line));
            }
        }
        ensure!(
            listings.len() == self.tests.len(),
            "a listing was lost:\n{output}"
        );
        ensure!(
            !outcome.default_backend.is_empty(),
            "no backend opens there"
        );
        Ok(listings)
    }

    /// Those of `tests` that are in the scope, and that `platform` can run.
    fn choose(
        &self,
        mut tests: Vec<String>,
        platform: &Platform<'_>,
        outcome: &mut Outcome,
    ) -> Vec<String> {
        let opens = |name| {
            (outcome.backends.iter()).any(|it| it.0 == name && matches!(it.1, Opening::Opens(_)))
        };
        tests.retain(|test| self.scope.includes(test) && backend::of_test(test).is_none_or(opens));
        for (part, why) in platform.left_out {
            let count = tests.extract_if(.., |test| test.contains(part)).count();
            if count > 0 {
                outcome.left_out.push(format!("{part} ({count}): {why}"));
            }
        }
        tests
    }
}

fn command_for<'a>(sh: &Shell, platform: &Platform<'a>, script: &str) -> Result<Cmd<'a>> {
    let path = crate::build_dir()?.with_file_name("guest").join("script");
    let start = "unset LOOPGROUP_BACKEND\nexport RUST_BACKTRACE=0";
    sh.write_file(&path, format!("{start}\n{script}echo '{LAST_LINE}'\n"))?;
    (platform.run_script)(&path)
}

/// `path` as one word of a shell script.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kit_alone_leaves_out_variants_and_other_tests() {
        let scope = Scope {
            is_kit_only: true,
            packages: Vec::new(),
            filters: Vec::new(),
        };
        assert!(scope.includes("io_uring::pause::a_stream_starts_paused"));
        assert!(!scope.includes("io_uring::tiny_rings::pause::a_stream_starts_paused"));
        assert!(!scope.includes("broken::streams::a_backend_that_repeats_eof_is_caught"));
    }
}
