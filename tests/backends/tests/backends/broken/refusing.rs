//! Flaws in what is refused and how, and in the keeping of tokens.

use std::io::ErrorKind;

use loopgroup_core::{Batch, Op, Refused, Token};

use super::{Flawed, assert_caught, assert_stalls, sound};

#[test]
fn a_backend_that_ignores_generations_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| it.submit(Token::new(token.index(), 1), op),
        ..sound()
    };
    assert_caught(
        backend,
        "tokens::another_generation_cannot_touch_a_source",
        "must be refused",
    );
}

#[test]
fn a_backend_that_reports_half_of_a_generation_is_caught() {
    let backend = Flawed::<()> {
        event: |it, token, event| {
            it.queue.push_back((
                Token::new(token.index(), token.generation() & 0xFFFF),
                event,
            ));
            None
        },
        ..sound()
    };
    assert_caught(
        backend,
        "tokens::every_bit_of_a_token_comes_back",
        "which was never attached",
    );
}

#[test]
fn a_backend_that_takes_an_index_above_the_highest_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| it.submit(Token::new(token.index() & 0xFF, token.generation()), op),
        ..sound()
    };
    assert_caught(
        backend,
        "tokens::an_index_above_the_highest_is_refused",
        "must be refused",
    );
}

#[test]
fn a_backend_that_takes_whatever_it_should_refuse_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| it.submit(token, op).or(Ok(())),
        ..sound()
    };
    for (rule, symptom) in [
        (
            "refusals::an_unknown_op_is_refused_as_unsupported",
            "an unknown op was taken",
        ),
        (
            "refusals::a_token_that_was_never_attached_takes_no_op",
            "not attached must be refused",
        ),
        (
            "refusals::every_op_after_detach_is_refused",
            "after `Detach` must be refused",
        ),
        (
            "refusals::an_op_that_does_not_fit_the_role_is_refused",
            "`Role::Other` must be refused",
        ),
        (
            "refusals::a_second_send_is_handed_back_until_sent_has_been_taken",
            "a second `Send` must be refused",
        ),
        (
            "tokens::an_index_is_in_use_until_detached_has_been_taken",
            "in use must be refused",
        ),
    ] {
        assert_caught(backend, rule, symptom);
    }
}

#[test]
fn a_backend_that_counts_a_queued_event_as_taken_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| it.select_and_queue(timeout),
        ..sound()
    };
    assert_caught(
        backend,
        "tokens::an_index_is_in_use_until_detached_has_been_taken",
        "before `Detached` was taken must be refused",
    );
    assert_caught(
        backend,
        "refusals::a_second_send_is_handed_back_until_sent_has_been_taken",
        "before `Sent` was taken must be refused",
    );
}

#[test]
fn a_backend_that_refuses_with_the_wrong_kind_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            it.submit(token, op)
                .map_err(|refused| Refused::new(refused.into_parts().0, ErrorKind::Other.into()))
        },
        ..sound()
    };
    assert_caught(
        backend,
        "refusals::every_op_after_detach_is_refused",
        "the wrong kind of error",
    );
    assert_caught(
        backend,
        "refusals::an_unknown_op_is_refused_as_unsupported",
        "Unsupported",
    );
}

#[test]
fn a_backend_that_keeps_the_batch_of_a_refused_send_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            it.submit(token, op)
                .map_err(|refused| match refused.into_parts() {
                    (Op::Send(_), error) => Refused::new(Op::Send(Batch::new()), error),
                    (op, error) => Refused::new(op, error),
                })
        },
        ..sound()
    };
    assert_caught(
        backend,
        "refusals::every_op_after_detach_is_refused",
        "hand the same op back",
    );
}

#[test]
fn a_backend_that_acts_on_a_refused_attach_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            it.submit(token, op).inspect_err(|_| {
                // As if the state of the index had been reset before the check.
                let _ = it.submit(Token::new(token.index(), 1), Op::Read(false));
            })
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "refusals::a_refused_op_leaves_the_source_as_it_was",
        "8 bytes to be received",
    );
}
