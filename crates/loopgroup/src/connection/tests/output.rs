use std::io::ErrorKind;

use super::{MARKS, Rig, second};
use crate::connection::{Cause, Reader};

#[test]
fn a_rise_is_told_before_its_fall_even_if_both_have_happened() {
    let mut rig = Rig::new(Reader::Handler);
    rig.write(vec![0; MARKS.high], Cause::Other);
    assert_eq!(rig.connection.take_writability_change(), None);
    rig.write(vec![0], Cause::Other);
    (0..2).for_each(|_| rig.end_send(usize::MAX));
    let changes = [(); 3].map(|()| rig.connection.take_writability_change());
    assert_eq!(changes, [Some(false), Some(true), None]);
}

#[test]
fn own_replies_pause_the_input_from_the_high_mark_to_the_low_one() {
    let mut rig = Rig::new(Reader::Handler);
    rig.write(vec![0; MARKS.high + 1], Cause::Input);
    assert!(rig.connection.is_paused());
    rig.end_send(MARKS.high + 1 - MARKS.low);
    assert!(rig.connection.is_paused());
    rig.end_send(1);
    assert!(!rig.connection.is_paused());
}

#[test]
fn small_replies_among_the_bytes_of_others_never_add_up_to_a_pause() {
    let mut rig = Rig::new(Reader::Handler);
    rig.write(vec![0; 5000], Cause::Other);
    for _ in 0..1000 {
        rig.write(vec![0; 995], Cause::Other);
        rig.write(vec![0; 5], Cause::Input);
        assert!(!rig.connection.is_paused());
        let goal = rig.wire.len() + 1000;
        while rig.wire.len() < goal {
            rig.end_send(goal - rig.wire.len());
        }
    }
}

#[test]
fn bytes_that_a_stage_holds_count_once() {
    let mut rig = Rig::new(Reader::Handler);
    rig.write(vec![0; 5000], Cause::Other);
    rig.connection.end_write(MARKS.high, Cause::Input);
    rig.write(vec![0; MARKS.high], Cause::Input);
    assert!(!rig.connection.is_paused());
    rig.connection.end_write(1, Cause::Input);
    assert!(rig.connection.is_paused());
}

#[test]
fn a_peer_that_acknowledges_is_spared_and_one_that_stops_times_out() {
    let mut rig = Rig::new(Reader::Handler);
    rig.write(vec![0; 9000], Cause::Other);
    rig.end_send(1000);
    rig.connection.on_send_overdue(rig.now, Some(1000));
    // One byte a second, for 100 s.
    let unacknowledged = |now: super::Time| Some(1000 - (now.0 / second(1).0).min(100) as usize);
    rig.wait_until(second(107), unacknowledged);
    assert!(rig.connection.is_open());
    rig.wait_until(second(108), unacknowledged);
    assert_eq!(rig.error_kind(), Some(ErrorKind::TimedOut));
    assert!(rig.has_detached && rig.connection.finish().1);
}

#[test]
fn a_move_does_not_restart_the_write_timeout() {
    let mut rig = Rig::new(Reader::Handler);
    rig.write(vec![0; 50], Cause::Other);
    rig.connection.on_send_overdue(rig.now, None);
    rig.wait_until(second(7), |_| None);
    rig.connection.begin_move();
    rig.end_send(0);
    rig.connection.end_move(rig.now);
    assert_eq!(rig.connection.deadline(), second(8));
}
