use std::io::ErrorKind;

use super::{Rig, WRITE_TIMEOUT, second};
use crate::connection::{Cause, CloseReason, Reader};
use crate::time::clock::Time;

/// It has sent 1,000 bytes and its end.
fn lingering() -> Rig {
    let mut rig = Rig::new(Reader::Handler);
    rig.write(vec![0; 1000], Cause::Other);
    rig.connection.close(CloseReason::Closed);
    rig.connection.seal_output();
    rig.end_send(999);
    assert!(!rig.has_shut_down);
    rig.end_send(1);
    assert!(rig.has_shut_down && !rig.has_detached);
    rig
}

#[test]
fn lingering_ends_with_the_peers_end_or_its_silence_or_the_limit() {
    let mut rig = lingering();
    rig.connection.on_eof();
    rig.act();
    assert!(rig.has_detached);

    let mut rig = lingering();
    rig.wait_until(second(1), |_| Some(0));
    assert!(rig.has_detached);

    let mut rig = lingering();
    for tenth in 1..=50 {
        assert!(!rig.has_detached);
        rig.receive(b".");
        rig.wait_until(Time(second(tenth).0 / 10), |_| Some(0));
    }
    assert!(rig.has_detached);
    assert!(matches!(
        rig.connection.finish(),
        (CloseReason::Closed, false)
    ));
}

#[test]
fn lingering_outlasts_its_limit_while_the_peer_takes_the_reply() {
    let mut rig = lingering();
    let ten_a_second = |now: Time| Some(1000 - 10 * (now.0 / second(1).0) as usize);
    rig.wait_until(second(99), ten_a_second);
    assert!(!rig.has_detached);
    rig.wait_until(second(100), ten_a_second);
    assert!(rig.has_detached && rig.connection.finish().0.is_clean());
}

#[test]
fn a_reply_that_the_peer_never_takes_is_no_clean_close() {
    let mut rig = lingering();
    rig.wait_until(second(9), |_| Some(500));
    assert_eq!(rig.error_kind(), Some(ErrorKind::TimedOut));
}

#[test]
fn a_lingering_peer_that_has_the_whole_reply_cannot_miss_the_write_timeout() {
    let mut rig = Rig::with_linger_limit(Reader::Handler, 2 * WRITE_TIMEOUT);
    rig.write(vec![0; 1000], Cause::Other);
    rig.connection.close(CloseReason::Closed);
    rig.connection.seal_output();
    rig.end_send(1000);
    rig.wait_until(second(1), |_| Some(500));
    for tenth in 11..=160 {
        assert!(!rig.has_detached);
        rig.receive(b".");
        rig.wait_until(Time(second(tenth).0 / 10), |_| Some(0));
    }
    assert!(rig.has_detached && rig.connection.finish().0.is_clean());
}

#[test]
fn the_first_failure_replaces_a_clean_reason_and_stays() {
    let mut rig = Rig::new(Reader::Handler);
    rig.connection.close(CloseReason::Closed);
    rig.connection.on_send_failed(ErrorKind::BrokenPipe.into());
    rig.connection.abort(CloseReason::Aborted);
    assert_eq!(rig.error_kind(), Some(ErrorKind::BrokenPipe));
}

#[test]
fn reading_goes_on_for_a_limited_time_after_the_output_has_failed() {
    let mut rig = Rig::new(Reader::Handler);
    rig.connection.on_send_failed(ErrorKind::BrokenPipe.into());
    rig.act();
    rig.wait_until(second(4), |_| None);
    assert!(rig.receive(b"the peer's last words"));
    rig.wait_until(second(5), |_| None);
    assert!(rig.has_detached);
}
