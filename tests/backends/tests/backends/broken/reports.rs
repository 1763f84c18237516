//! How the kit explains a failure.

use std::env;
use std::process::Command;

use loopgroup_conformance::Kit;
use loopgroup_core::{Event, Op};

use super::receiving::without_a_byte;
use super::{Flawed, assert_stalls, sound};

#[test]
fn a_rule_that_times_out_lists_the_ops_and_events_that_it_saw() {
    let backend = Flawed::<()> {
        event: |_, _, event| (!matches!(event, Event::Eof)).then_some(event),
        ..sound()
    };
    let report = assert_stalls(backend, "pause::a_stream_starts_paused", "`Eof`");
    let lines = report.lines().map(str::trim);
    let lines = lines.filter(|line| line.starts_with("op") || line.starts_with("event"));
    assert_eq!(
        Vec::from_iter(lines),
        [
            "op     0.1 Attach(Stream)",
            "op     0.1 Read(true)",
            "event  0.1 Received { bytes: 4 }"
        ]
    );
}

#[test]
fn a_rule_of_the_engine_that_times_out_lists_its_loops_ops() {
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Read(true) => Ok(()),
            op => it.submit(token, op),
        },
        ..sound()
    };
    let report = assert_stalls(
        backend,
        "serving::each_child_has_the_child_options",
        "a connection",
    );
    assert!(report.contains(" Attach(Listener)\n"), "{report}");
}

#[test]
fn a_shrunk_failure_is_printed_once() {
    const IS_CHILD: &str = "LOOPGROUP_TEST_PRINTS_A_FAILURE";
    if env::var_os(IS_CHILD).is_some() {
        let backend = Flawed::<()> {
            event: |_, _, event| Some(without_a_byte(event)),
            ..sound()
        };
        return Kit::new(backend).assert("model::random_ops_deliver_every_byte_once_and_in_order");
    }
    let output = Command::new(env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            std::thread::current().name().unwrap(),
        ])
        .env(IS_CHILD, "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert_eq!(printed.matches("panicked").count(), 1, "{printed}");
    assert_eq!(printed.matches("must arrive once").count(), 1, "{printed}");
    assert!(printed.contains("steps shrunk to ["), "{printed}");
}
