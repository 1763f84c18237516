//! Flaws in `Splice` and `Spliced`.

use std::mem;

use loopgroup_core::{Event, Op, Role};

use super::{Flawed, assert_caught, assert_stalls, sound};

fn splicing<S>() -> Flawed<S> {
    Flawed {
        supports: |_| true,
        ..sound()
    }
}

#[test]
fn a_backend_that_claims_to_splice_and_never_does_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Splice(_) => Ok(()),
            op => it.submit(token, op),
        },
        ..splicing()
    };
    assert_caught(
        backend,
        "splice::a_busy_stream_is_spliced_whole_and_in_order",
        "must be spliced",
    );
    assert_caught(
        backend,
        "splice::only_an_attached_stream_takes_splice",
        "must be refused",
    );
}

#[test]
fn a_backend_that_splices_unasked_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            let is_a_stream = matches!(op, Op::Attach(_, Role::Stream));
            it.submit(token, op)?;
            if is_a_stream {
                it.submit(token, Op::Splice(true))?;
            }
            Ok(())
        },
        ..splicing()
    };
    assert_caught(
        backend,
        "pause::resuming_finds_unread_bytes_though_the_peer_is_silent",
        "without a `Splice`",
    );
}

#[test]
fn a_backend_that_cannot_stop_splicing_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Splice(_) => it.submit(token, Op::Splice(true)),
            op => it.submit(token, op),
        },
        ..splicing()
    };
    assert_caught(
        backend,
        "splice::splicing_can_be_stopped_and_started_again",
        "must stop it",
    );
}

#[test]
fn a_backend_that_resumes_a_stream_to_splice_it_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            if let Op::Splice(true) = op {
                it.submit(token, Op::Read(true))?;
            }
            it.submit(token, op)
        },
        ..splicing()
    };
    assert_caught(
        backend,
        "splice::a_pause_stops_splicing_and_splice_does_not_resume",
        "went on splicing",
    );
}

#[test]
fn a_backend_that_lets_a_pipe_overtake_bytes_is_caught() {
    let backend = Flawed::<Option<Event>> {
        // It holds each read back until the next, and reports a pipe at once.
        event: |it, token, event| match event {
            Event::Received(_) => it.state.replace(event),
            event => {
                it.queue.extend(it.state.take().map(|held| (token, held)));
                Some(event)
            }
        },
        ..splicing()
    };
    assert_caught(
        backend,
        "splice::a_busy_stream_is_spliced_whole_and_in_order",
        "once and in order",
    );
}

#[test]
fn a_backend_that_takes_a_failed_splice_for_the_end_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| match event {
            Event::Failed(_) => Some(Event::Eof),
            event => Some(event),
        },
        ..splicing()
    };
    assert_caught(
        backend,
        "splice::a_reset_of_a_spliced_stream_is_a_failure_and_not_eof",
        "must be reported as one",
    );
}

#[test]
fn a_backend_that_trusts_splice_at_an_urgent_byte_is_caught() {
    // Once the stream is spliced, it never makes the plain read that passes the mark.
    let backend = Flawed::<bool> {
        event: |it, token, event| match event {
            Event::Spliced(_) => {
                it.state = true;
                Some(event)
            }
            Event::Received(_) if it.state => it.submit(token, Op::Read(false)).ok().and(None),
            event => Some(event),
        },
        ..splicing()
    };
    assert_stalls(
        backend,
        "splice::an_urgent_byte_neither_stalls_nor_ends_a_spliced_stream",
        "98304 bytes",
    );
}

#[test]
fn a_backend_that_reads_nothing_without_a_pipe_is_caught() {
    let backend = Flawed::<bool> {
        // It makes the one plain read that shows the stream to be busy.
        event: |it, token, event| match event {
            Event::Received(_) if mem::replace(&mut it.state, true) => {
                it.submit(token, Op::Read(false)).ok().and(Some(event))
            }
            event => Some(event),
        },
        ..splicing()
    };
    assert_stalls(
        backend,
        "splice::a_stream_is_copied_while_there_is_no_pipe",
        "49152 bytes",
    );
}

#[test]
fn a_backend_that_drops_a_pipe_on_detach_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            if let Op::Detach = op {
                let events = std::iter::from_fn(|| it.sound.next_event());
                let others = events.filter(|(_, event)| !matches!(event, Event::Spliced(_)));
                it.queue.extend(others);
            }
            it.submit(token, op)
        },
        ..splicing()
    };
    assert_caught(
        backend,
        "splice::detach_loses_no_spliced_input",
        "once and in order",
    );
}
