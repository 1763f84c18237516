//! `cargo xtask sanitize`

use anyhow::{Result, bail, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use super::Command;
use crate::{emulation, target};

pub(super) const COMMAND: Command = Command {
    name: "sanitize",
    options: "[--only address|thread] [--package NAME].. [--filter TEXT]..",
    about: "Runs the tests under AddressSanitizer, and under ThreadSanitizer, which needs rust-src.",
    run,
};

/// These wait for a signal, which ThreadSanitizer holds back while a thread waits outside the C
/// library. The last counts wake-ups, and ThreadSanitizer has a thread that ticks.
const LEFT_OUT_UNDER_THREAD: [&str; 11] = [
    "polling::timers::signals_neither",
    "faulty::timers::signals_neither",
    "a_signal_ends_an_idle_server",
    "ends_on_a_signal",
    "sigterm",
    "https_serves_the_same_routes",
    "a_client_that_vanishes_with_replies_waiting",
    "a_client_is_reset_while_the_upstream_is_down",
    "restarts_under_load",
    "the_variable_names_the_added_backend",
    "idle_connections_wake_no_thread",
];

/// Tests that cannot pass under a sanitizer, and why.
const LEFT_OUT: [(&str, &str); 5] = [
    (
        "a_destructor_that_keeps_making_work",
        "the last of that work must be leaked",
    ),
    (
        "bytes_that_panic_as_the_selector_drops_them",
        "the selector must leak its buffers there",
    ),
    (
        "a_payload_that_is_no_text_and_panics_in_turn",
        "the second payload must be leaked",
    ),
    (
        "a_selector_that_can_no_longer_enter_its_ring",
        "the selector must leak its buffers there",
    ),
    (
        "cancelled_timers_leave_no_memory_behind",
        "a sanitizer keeps freed memory",
    ),
];

fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    let only: Option<String> = args.opt_value_from_str("--only")?;
    let packages: Vec<String> = args.values_from_str(["-p", "--package"])?;
    let filters: Vec<String> = args.values_from_str("--filter")?;
    crate::finish(args)?;
    let sanitizers = match only.map(|it| it.trim().to_lowercase()).as_deref() {
        None => ["address", "thread"].as_slice(),
        Some("address") => &["address"],
        Some("thread") => &["thread"],
        Some(other) => bail!("there is no sanitizer {other:?}; try address or thread"),
    };
    let mut scope: Vec<_> = packages
        .iter()
        .map(|it| format!("--package={it}"))
        .collect();
    if scope.is_empty() {
        // Loom switches stacks behind a sanitizer's back.
        scope.extend(["--workspace", "--exclude=loopgroup-loom-tests"].map(String::from));
    }

    let skips = LEFT_OUT.map(|(test, why)| {
        println!("SKIPPED {test}: {why}");
        format!("--skip={test}")
    });

    // With a target named, build scripts and macros are built as usual.
    let host = cmd!(sh, "rustc --print host-tuple").read()?;
    let emulation = if emulation::IS_AVAILABLE {
        emulation::FLAG
    } else {
        ""
    };
    let suppressions = sh.current_dir().join("xtask/thread-sanitizer.supp");
    let tsan_options = format!("suppressions='{}'", suppressions.display());
    let (scope, mut failed) = (&scope, Vec::new());
    for sanitizer in sanitizers {
        let target_dir = crate::build_dir()?.with_file_name(format!("sanitize-{sanitizer}"));
        let cargo = |action: [&str; 2]| {
            let command = cmd!(sh, "cargo {action...} --target {host} {scope...}")
                .env("RUSTC_BOOTSTRAP", "1")
                .env("RUSTFLAGS", format!("-Zsanitizer={sanitizer} {emulation}"))
                .env("CARGO_TARGET_DIR", &target_dir)
                .env("CARGO_INCREMENTAL", "0")
                // Here one takes so long to print that an expected failure looks like a hang.
                .env("RUST_BACKTRACE", "0")
                .env("TSAN_OPTIONS", &tsan_options)
                .env("LOOPGROUP_SANITIZER", sanitizer);
            match *sanitizer {
                // It must see the standard library's synchronization, or it reports false races.
                "thread" => target::with_std_from_source(sh, command, "install rust-src"),
                _ => Ok(command),
            }
        };
        // Some tests start them.
        cargo(["build", "--examples"])?.run()?;
        let mut tests = cargo(["test", "--tests"])?.args(["--no-fail-fast", "--"]);
        if *sanitizer == "thread" {
            for test in LEFT_OUT_UNDER_THREAD {
                println!("SKIPPED {test}: ThreadSanitizer holds signals back, and ticks");
                tests = tests.arg(format!("--skip={test}"));
            }
        }
        if tests.args(&filters).args(&skips).run().is_err() {
            failed.push(*sanitizer);
        }
    }
    ensure!(
        failed.is_empty(),
        "the tests failed under: {}",
        failed.join(", ")
    );
    println!("the tests passed under: {}", sanitizers.join(", "));
    Ok(())
}
