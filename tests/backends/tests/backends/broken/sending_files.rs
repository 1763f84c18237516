//! Flaws in what `SendFile` promises.

use loopgroup_core::{Event, Op, Sent, Token};

use super::{Flawed, assert_stalls, sound};

fn claiming<S>() -> Flawed<S> {
    Flawed {
        supports: |_| true,
        ..sound()
    }
}

#[test]
fn a_backend_that_reports_a_send_before_the_socket_has_it_is_caught() {
    let backend = Flawed::<Vec<(Token, Op)>> {
        submit: |it, token, op| {
            let Op::Send(batch) = op else {
                return it.submit(token, op);
            };
            let (copy, len) = (batch.slices().map(<[u8]>::to_vec).collect(), batch.len());
            it.state.push((token, Op::Send(copy)));
            it.queue
                .push_back((token, Event::Sent(Sent::new(batch, Ok(len)))));
            Ok(())
        },
        ..claiming()
    };
    let kit = loopgroup_conformance::Kit::new(backend).patience(super::SHORT_PATIENCE);
    super::assert_fails(
        kit,
        "send_file::the_loops_own_writes_and_sends_keep_their_order",
        "did not get its bytes",
    );
}

#[test]
fn a_backend_that_tells_a_stream_of_room_only_once_is_caught() {
    let backend = Flawed::<bool> {
        submit: |it, token, op| match op {
            Op::Arm(_) if std::mem::replace(&mut it.state, true) => Ok(()),
            op => it.submit(token, op),
        },
        ..claiming()
    };
    let rule = "send_file::a_receiving_stream_is_told_of_room_again_and_again";
    assert_stalls(backend, rule, "`Ready`");
}

#[test]
fn a_backend_that_stops_receiving_while_it_waits_for_room_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            if let Op::Arm(_) = op {
                it.submit(token, Op::Read(false))?;
            }
            it.submit(token, op)
        },
        ..claiming()
    };
    let rule = "send_file::a_wait_for_room_holds_up_no_input_and_ends_on_a_reset";
    assert_stalls(backend, rule, "4 bytes");
}
