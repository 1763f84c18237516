//! Shows that the kit can fail. For each sentence of the seam's contract, a test breaks a sound
//! backend in that one way, and checks that the rule for it says so.

mod accepting;
mod arming;
mod detaching;
mod flawed;
mod receiving;
mod refusing;
mod reports;
mod sending;
mod sending_files;
#[cfg(target_os = "linux")]
mod splicing;
mod waiting;

use std::io;
use std::time::Duration;

use loopgroup_conformance::{Kit, Verdict};
use loopgroup_core::{Selector, SelectorConfig, SelectorProvider};

use flawed::{Flawed, sound};

/// For a flaw that shows only as a wait in vain, which need not last long.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);

/// Checks that `rule` fails at its first run, with a report that names it and contains `symptom`.
/// Returns the report.
#[track_caller]
fn assert_fails(kit: Kit, rule: &str, symptom: &str) -> String {
    let report = kit
        .check(rule)
        .expect_err("the flaw went unnoticed")
        .to_string();
    assert!(
        report.contains(rule) && report.contains(symptom),
        "the report was: {report}"
    );
    report
}

#[track_caller]
fn assert_caught(backend: impl SelectorProvider, rule: &str, symptom: &str) {
    assert_fails(Kit::new(backend), rule, symptom);
}

/// Checks that `rule` waits in vain for `what`. Returns the report.
#[track_caller]
fn assert_stalls(backend: impl SelectorProvider, rule: &str, what: &str) -> String {
    let kit = Kit::new(backend).patience(SHORT_PATIENCE);
    assert_fails(kit, rule, &format!("in vain for {what}"))
}

struct Denied;

impl SelectorProvider for Denied {
    fn name(&self) -> &str {
        "denied"
    }

    fn open(&self, _: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        Err(io::Error::other("not in this sandbox"))
    }
}

#[test]
fn a_backend_that_does_not_open_fails() {
    assert_fails(
        Kit::new(Denied),
        "opening::a_new_selector_is_idle",
        "not in this sandbox",
    );
}

#[test]
fn an_optional_backend_that_does_not_open_is_skipped_with_the_reason() {
    let verdict = Kit::new(Denied)
        .skip_if_unavailable()
        .check("opening::a_new_selector_is_idle");
    assert!(
        matches!(verdict, Ok(Verdict::Skipped(reason)) if reason.contains("not in this sandbox"))
    );
}

#[test]
fn a_name_that_no_variable_can_hold_is_caught() {
    let backend = Flawed::<()> {
        name: "mine ",
        ..sound()
    };
    assert_caught(
        backend,
        "opening::the_name_can_be_written_in_a_variable",
        "could never name",
    );
}

#[test]
fn a_backend_that_changes_what_it_supports_is_caught() {
    let backend = Flawed::<bool> {
        select: |it, timeout| {
            it.state = true;
            it.select(timeout)
        },
        supports: |it| it.state,
        ..sound()
    };
    assert_caught(
        backend,
        "opening::what_a_selector_supports_never_changes",
        "changed its answer",
    );
}
