//! Flaws in `Send` and `Sent`.

use loopgroup_core::{Batch, Event, Op, Sent};

use super::{Flawed, assert_caught, assert_stalls, sound};

/// `event`, changed if it is a `Sent`.
fn with_sent(event: Event, change: fn(Batch, std::io::Result<usize>) -> Sent) -> Option<Event> {
    let Event::Sent(sent) = event else {
        return Some(event);
    };
    let (batch, result) = sent.into_parts();
    Some(Event::Sent(change(batch, result)))
}

#[test]
fn a_backend_that_answers_a_send_twice_is_caught() {
    let backend = Flawed::<()> {
        event: |it, token, event| {
            it.queue
                .push_back((token, Event::Sent(Sent::new(Batch::new(), Ok(0)))));
            Some(event)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "send::an_empty_batch_is_answered",
        "gives one `Sent`",
    );
}

#[test]
fn a_backend_that_does_not_answer_an_empty_send_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Send(batch) if batch.is_empty() => Ok(()),
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_stalls(backend, "send::an_empty_batch_is_answered", "`Sent`");
}

#[test]
fn a_backend_that_does_not_answer_a_send_after_a_failure_is_caught() {
    let backend = Flawed::<bool> {
        event: |it, _, event| (!std::mem::replace(&mut it.state, true)).then_some(event),
        ..sound()
    };
    assert_stalls(
        backend,
        "send::a_send_after_a_failure_is_still_answered",
        "`Sent`",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_drops_the_tail_of_a_short_send_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| {
            with_sent(event, |batch, result| {
                let all = batch.len();
                Sent::new(batch, result.map(|_| all))
            })
        },
        ..sound()
    };
    assert_caught(
        backend,
        "send::short_sends_count_exactly_what_the_kernel_took",
        "once and in order",
    );
    assert_caught(
        backend,
        "half_close::our_fin_follows_the_last_byte_of_a_large_reply",
        "once and in order",
    );
}

#[test]
fn a_backend_that_counts_too_much_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| {
            with_sent(event, |batch, result| {
                Sent::new(batch, result.map(|count| count + 1))
            })
        },
        ..sound()
    };
    assert_caught(
        backend,
        "send::a_paused_stream_can_send",
        "counts 6 bytes of a batch of 5",
    );
}

#[test]
fn a_backend_that_counts_nothing_for_a_send_that_would_block_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Send(batch) => {
                it.queue
                    .push_back((token, Event::Sent(Sent::new(batch, Ok(0)))));
                Ok(())
            }
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "send::a_blocked_send_is_idle_and_ends_when_the_peer_reads",
        "may count no bytes only",
    );
}

#[test]
fn a_backend_that_keeps_the_batch_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| with_sent(event, |_, result| Sent::new(Batch::new(), result)),
        ..sound()
    };
    assert_caught(
        backend,
        "send::a_paused_stream_can_send",
        "the batch unchanged",
    );
}

#[test]
fn a_backend_that_changes_a_byte_in_the_batch_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| {
            with_sent(event, |batch, result| {
                let mut bytes = batch.slices().collect::<Vec<_>>().concat();
                bytes[2] ^= 1;
                Sent::new(Batch::from_iter([bytes]), result)
            })
        },
        ..sound()
    };
    assert_caught(
        backend,
        "send::a_paused_stream_can_send",
        "the batch unchanged",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_ends_the_input_when_a_send_fails_is_caught() {
    let backend = Flawed::<bool> {
        submit: |it, token, op| {
            it.state |= matches!(op, Op::Send(_));
            match op {
                Op::Read(true) if it.state => {
                    it.queue.push_back((token, Event::Eof));
                    Ok(())
                }
                op => it.submit(token, op),
            }
        },
        ..sound()
    };
    assert_caught(
        backend,
        "send::a_failed_send_leaves_the_input_readable",
        "lost the input",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_backend_that_raises_sigpipe_is_caught() {
    let backend = Flawed::<Option<loopgroup_core::Source>> {
        submit: |it, token, op| {
            match (&op, &it.state) {
                (Op::Attach(source, _), _) => it.state = Some(source.clone()),
                (Op::Send(_), Some(source)) => _ = socket2::SockRef::from(source).send(b"x"),
                _ => {}
            }
            it.submit(token, op)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "send::a_send_never_raises_sigpipe",
        "raised SIGPIPE",
    );
}
