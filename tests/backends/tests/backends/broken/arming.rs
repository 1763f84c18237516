//! Flaws in `Arm` and `Ready`.

#[cfg(unix)]
use loopgroup_core::Interest;
use loopgroup_core::{Event, Op, Ready};

use super::{Flawed, assert_caught, assert_stalls, sound};

#[test]
fn a_backend_that_answers_an_arm_twice_is_caught() {
    let backend = Flawed::<()> {
        event: |it, token, event| {
            it.queue.push_back((token, Event::Ready(Ready::WRITABLE)));
            Some(event)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "arm::a_source_that_is_ready_already_is_reported_once",
        "gives one `Ready`",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_misses_what_was_ready_before_the_arm_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            it.submit(token, op)?;
            it.select_and_queue(Some(std::time::Duration::ZERO))
                .unwrap();
            it.queue.clear();
            Ok(())
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "arm::a_source_that_is_ready_already_is_reported_once",
        "`Ready`",
    );
}

#[test]
fn a_backend_that_ignores_a_second_arm_is_caught() {
    let backend = Flawed::<bool> {
        submit: |it, token, op| match op {
            Op::Arm(_) if std::mem::replace(&mut it.state, true) => Ok(()),
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_stalls(backend, "arm::a_second_arm_replaces_the_first", "`Ready`");
}

#[cfg(unix)]
#[test]
fn a_backend_that_adds_a_second_arm_to_the_first_is_caught() {
    let backend = Flawed::<Option<Interest>> {
        submit: |it, token, op| match op {
            Op::Arm(interest)
                if it
                    .state
                    .replace(interest)
                    .is_some_and(|first| first != interest) =>
            {
                it.submit(token, Op::Arm(Interest::Both))
            }
            op => it.submit(token, op),
        },
        event: |it, _, event| {
            it.state = None;
            Some(event)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "arm::a_second_arm_drops_the_interest_of_the_first",
        "was still answered",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_takes_any_interest_for_both_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Arm(Interest::Write) => it.submit(token, Op::Arm(Interest::Both)),
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "arm::a_second_arm_drops_the_interest_of_the_first",
        "was still answered",
    );
}

#[test]
fn a_backend_that_reports_readiness_that_is_not_there_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Arm(_) => {
                it.queue.push_back((token, Event::Ready(Ready::WRITABLE)));
                Ok(())
            }
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "arm::a_datagram_answers_an_arm_that_waits",
        "must have one of",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_reports_no_reset_to_a_writer_is_caught() {
    let backend = Flawed::<bool> {
        submit: |it, token, op| {
            it.state = matches!(op, Op::Arm(Interest::Write));
            it.submit(token, op)
        },
        event: |it, _, event| (!it.state).then_some(event),
        ..sound()
    };
    assert_stalls(backend, "arm::a_reset_answers_any_interest", "`Ready`");
}
