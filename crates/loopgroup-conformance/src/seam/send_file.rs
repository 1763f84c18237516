//! The loop writes a file to a stream's socket by itself, between `Send`s, and waits with `Arm`.
//! Any write shows a selector the same, so these rules need no file.

use loopgroup_core::{Interest, Op, Role, Source};
use socket2::SockRef;

use crate::support::{KIB, Subject, assert_pattern, net, pattern};

/// Writes the pattern from `start` until the socket is full, and returns where it stopped.
fn write_past_the_selector(source: &Source, start: usize) -> usize {
    let mut end = start;
    loop {
        match net::count_or_zero(SockRef::from(source).send(&pattern(end..end + 16 * KIB))) {
            0 => return end,
            count => end += count,
        }
    }
}

pub(crate) fn the_loops_own_writes_and_sends_keep_their_order(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    for start in (0..10).map(|round| round * 200) {
        rig.send(token, pattern(start..start + 100));
        rig.wait_sent(token);
        let own = pattern(start + 100..start + 200);
        assert_eq!(SockRef::from(&ours).send(&own).unwrap(), 100);
        assert_pattern(&peer.read(200), start..start + 200);
    }
}

pub(crate) fn a_receiving_stream_is_told_of_room_again_and_again(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    net::shrink_send_buffer(&ours, 64 * KIB);
    let (token, mut start) = (rig.read(&ours, Role::Stream), 0);
    for _ in 0..4 {
        let end = write_past_the_selector(&ours, start);
        rig.submit(token, Op::Arm(Interest::Write));
        rig.poll();
        assert_pattern(&peer.read(end - start), start..end);
        rig.wait_ready(token);
        // The loop also asks when there is room, to let other streams have their turn.
        rig.arm_and_wait(token, Interest::Write);
        start = end;
    }
}

pub(crate) fn a_wait_for_room_holds_up_no_input_and_ends_on_a_reset(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    net::shrink_send_buffer(&ours, 64 * KIB);
    let token = rig.read(&ours, Role::Stream);
    write_past_the_selector(&ours, 0);
    rig.submit(token, Op::Arm(Interest::Write));
    peer.write(b"more");
    assert_eq!(rig.wait_received(token, 4), b"more");
    peer.reset();
    rig.wait_ready(token);
}
