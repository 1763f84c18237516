//! Flaws in `Read` on a stream, and in `Received`, `Eof` and `Failed`.

use std::collections::HashSet;
use std::io::Read;
use std::mem;

use loopgroup_core::{BytesMut, Event, Op, Received, Refused, Role, Source, Token};
use socket2::SockRef;

use super::{Flawed, assert_caught, assert_stalls, sound};

#[test]
fn a_backend_that_starts_receiving_unasked_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            let is_a_stream = matches!(op, Op::Attach(_, Role::Stream));
            it.submit(token, op)?;
            if is_a_stream {
                it.submit(token, Op::Read(true))?;
            }
            Ok(())
        },
        ..sound()
    };
    assert_caught(
        backend,
        "pause::a_stream_starts_paused",
        "must start paused",
    );
}

#[test]
fn a_backend_that_ignores_a_pause_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Read(false) => Ok(()),
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "pause::a_pause_takes_hold_while_the_peer_keeps_sending",
        "a pause must",
    );
    assert_caught(
        backend,
        "back_pressure::an_echo_stops_reading_from_a_peer_that_does_not_read",
        "reading must stop",
    );
}

#[test]
fn a_backend_that_reads_ahead_while_paused_is_caught() {
    let backend = Flawed::<Option<Source>> {
        submit: |it, token, op| {
            if let Op::Attach(source, _) = &op {
                it.state = Some(source.clone());
            }
            it.submit(token, op)
        },
        // So little in each turn that a fast peer is blocked now and then.
        select: |it, timeout| {
            let _ = (&*SockRef::from(it.state.as_ref().unwrap())).read(&mut [0; 4096]);
            it.select(timeout)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "pause::a_paused_stream_leaves_its_input_in_the_socket",
        "must not read ahead without bound",
    );
}

#[test]
fn a_backend_that_does_not_resume_is_caught() {
    let backend = Flawed::<bool> {
        submit: |it, token, op| match op {
            Op::Read(true) if mem::replace(&mut it.state, true) => Ok(()),
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "pause::a_paused_stream_reports_nothing_until_resumed",
        "`Eof`",
    );
    assert_stalls(
        backend,
        "back_pressure::rapid_pauses_from_another_thread_cause_no_gap_or_stall",
        "the resume",
    );
}

#[test]
fn a_backend_that_counts_resumes_is_caught() {
    let backend = Flawed::<u32> {
        submit: |it, token, op| {
            let Op::Read(on) = op else {
                return it.submit(token, op);
            };
            it.state = if on {
                it.state + 1
            } else {
                it.state.saturating_sub(1)
            };
            it.submit(token, Op::Read(it.state > 0))
        },
        ..sound()
    };
    assert_caught(
        backend,
        "pause::repeating_a_pause_or_a_resume_is_harmless",
        "one pause must undo",
    );
}

#[test]
fn a_backend_that_refuses_a_repeated_pause_is_caught() {
    let backend = Flawed::<bool> {
        submit: |it, token, op| match op {
            Op::Read(on) if mem::replace(&mut it.state, on) == on => {
                Err(Refused::invalid(op, "no change"))
            }
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "pause::repeating_a_pause_or_a_resume_is_harmless",
        "a valid op was refused",
    );
}

#[test]
fn a_backend_that_drops_what_came_before_a_pause_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| it.select_and_queue(timeout),
        submit: |it, token, op| {
            if matches!(op, Op::Read(false)) {
                it.queue.clear();
            }
            it.submit(token, op)
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "pause::resuming_finds_unread_bytes_though_the_peer_is_silent",
        "49152 bytes to be received",
    );
}

#[test]
fn a_backend_that_loses_a_byte_of_a_full_buffer_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| Some(without_a_byte(event)),
        ..sound()
    };
    assert_caught(
        backend,
        "model::random_ops_deliver_every_byte_once_and_in_order",
        "once and in order",
    );
}

/// `event`, without its first byte if it is a `Received` that more follows.
pub(super) fn without_a_byte(event: Event) -> Event {
    match event {
        Event::Received(received) if received.has_more() => {
            Event::Received(Received::new(received.into_bytes().split_off(1), true))
        }
        event => event,
    }
}

#[test]
fn a_backend_that_reports_an_empty_read_is_caught() {
    let backend = Flawed::<()> {
        event: |it, token, event| {
            it.queue.push_back((token, event));
            Some(Event::Received(Received::new(BytesMut::new(), true)))
        },
        ..sound()
    };
    assert_caught(
        backend,
        "receive::bytes_that_came_before_the_attach_are_received",
        "never be empty",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_backend_that_reports_eof_before_the_last_bytes_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| {
            it.select_and_queue(timeout)?;
            it.select_and_queue(Some(std::time::Duration::ZERO))?;
            it.queue
                .make_contiguous()
                .sort_by_key(|(_, event)| !matches!(event, Event::Eof));
            Ok(())
        },
        ..sound()
    };
    assert_caught(
        backend,
        "end_of_input::bytes_that_arrive_with_the_fin_come_before_eof",
        "`Eof` must come once and end the input",
    );
}

#[test]
fn a_backend_that_repeats_eof_is_caught() {
    let backend = Flawed::<()> {
        event: |it, token, event| {
            if matches!(event, Event::Eof) {
                it.queue.push_back((token, Event::Eof));
            }
            Some(event)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "end_of_input::eof_comes_once_and_leaves_the_selector_idle",
        "`Eof` must come once",
    );
}

#[test]
fn a_backend_that_sends_no_more_after_eof_is_caught() {
    let backend = Flawed::<HashSet<Token>> {
        event: |it, token, event| {
            if matches!(event, Event::Eof) {
                it.state.insert(token);
            }
            Some(event)
        },
        submit: |it, token, op| match op {
            Op::Send(_) if it.state.contains(&token) => Err(Refused::invalid(op, "it has ended")),
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "end_of_input::sending_still_works_after_eof",
        "a valid op was refused",
    );
}

#[test]
fn a_backend_that_takes_a_reset_for_eof_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| match event {
            Event::Failed(_) => Some(Event::Eof),
            event => Some(event),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "end_of_input::a_reset_is_one_failure_and_not_eof",
        "a reset was reported as",
    );
    assert_caught(
        backend,
        "failures::a_reset_ends_the_channel_with_that_error",
        "a reset became",
    );
}

#[test]
fn a_backend_that_reports_eof_after_a_failure_is_caught() {
    let backend = Flawed::<()> {
        event: |it, token, event| {
            if matches!(event, Event::Failed(_)) {
                it.queue.push_back((token, Event::Eof));
            }
            Some(event)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "end_of_input::a_reset_is_one_failure_and_not_eof",
        "`Failed` must end the input",
    );
}
