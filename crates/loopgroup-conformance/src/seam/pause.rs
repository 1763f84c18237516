use std::mem::MaybeUninit;
use std::time::Duration;

use loopgroup_core::{BufferPool, Op, Role, Source};
use socket2::SockRef;

use crate::support::{KIB, MIB, Rig, Subject, assert_pattern, net, pattern};

pub(crate) fn a_stream_starts_paused(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Stream);
    peer.write(b"wait");
    peer.finish();
    rig.assert_idle();
    rig.submit(token, Op::Read(true));
    assert_eq!(rig.wait_eof(token), b"wait");
}

pub(crate) fn a_paused_stream_reports_nothing_until_resumed(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    peer.write(b"a");
    rig.wait_received(token, 1);
    rig.submit(token, Op::Read(false));
    rig.assert_idle();
    peer.write(b"b");
    peer.finish();
    rig.assert_idle();
    assert!(
        rig[token].received == 1 && !rig[token].eof,
        "a paused stream went on receiving"
    );
    rig.submit(token, Op::Read(true));
    assert_eq!(rig.wait_eof(token), b"ab");
}

pub(crate) fn a_pause_takes_hold_while_the_peer_keeps_sending(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    peer.write(b"a");
    rig.wait_received(token, 1);
    peer.socket().set_nonblocking(true).unwrap();
    rig.submit(token, Op::Read(false));
    let (block, mut written) = (vec![0; 64 * KIB], 0);
    while let count @ 1.. = net::count_or_zero(peer.socket().send(&block)) {
        written += count;
        assert!(
            written < 128 * MIB,
            "a pause must make the peer's writes block"
        );
        rig.poll();
    }
    rig.submit(token, Op::Read(true));
    rig.wait_received(token, 1 + written);
}

/// Back-pressure reaches the peer only if the socket fills up. A bounded read-ahead is allowed.
pub(crate) fn a_paused_stream_leaves_its_input_in_the_socket(subject: &Subject) {
    const PIECE: usize = 32 * KIB;
    for was_resumed in [false, true] {
        let mut rig = subject.rig();
        let (ours, peer) = subject.connection();
        let token = rig.attach(&ours, Role::Stream);
        if was_resumed {
            rig.submit(token, Op::Read(true));
            rig.poll();
            rig.submit(token, Op::Read(false));
        }
        rig.assert_idle();
        let mut written = 0;
        while !stays_unread(&mut rig, &ours) {
            assert!(
                written < 4 * MIB,
                "a paused stream must not read ahead without bound, but it took {written} bytes"
            );
            peer.write(&pattern(written..written + PIECE));
            written += PIECE;
        }
        rig.submit(token, Op::Read(true));
        assert_pattern(&rig.wait_received(token, written), 0..written);
    }
}

/// Turns until the backend takes no more from `socket`, and says whether anything is left there.
fn stays_unread(rig: &mut Rig, socket: &Source) -> bool {
    let mut buffer = vec![MaybeUninit::uninit(); 256 * KIB];
    let mut unread = || net::count_or_zero(SockRef::from(socket).peek(&mut buffer));
    while let before @ 1.. = unread() {
        rig.poll();
        if unread() == before {
            rig.assert_idle();
        }
        if unread() == before {
            return true;
        }
    }
    false
}

pub(crate) fn repeating_a_pause_or_a_resume_is_harmless(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Stream);
    for on in [false, false, true, true, true, false] {
        rig.submit(token, Op::Read(on));
        rig.poll();
    }
    rig.assert_idle();
    peer.write(b"once");
    rig.assert_idle();
    assert_eq!(
        rig[token].received, 0,
        "one pause must undo any number of resumes"
    );
    rig.submit(token, Op::Read(false));
    rig.submit(token, Op::Read(true));
    assert_eq!(rig.wait_received(token, 4), b"once");
}

pub(crate) fn resuming_finds_unread_bytes_though_the_peer_is_silent(subject: &Subject) {
    let mut rig = subject.rig_with(BufferPool::new(256));
    let (ours, peer) = subject.connection();
    peer.write(&pattern(0..48 * KIB));
    let token = rig.read(&ours, Role::Stream);
    while rig[token].received == 0 {
        rig.select_until("input");
        rig.take();
    }
    rig.submit(token, Op::Read(false));
    rig.assert_idle();
    rig.submit(token, Op::Read(true));
    assert_pattern(&rig.wait_received(token, 48 * KIB), 0..48 * KIB);
}

/// A backend may stop watching a paused stream whose input piles up. It must start again.
pub(crate) fn a_stream_is_heard_again_after_input_piled_up_in_a_pause(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    let pile_up = |rig: &mut Rig, bytes: std::ops::Range<usize>| {
        rig.poll();
        rig.submit(token, Op::Read(false));
        for at in bytes {
            peer.write(&pattern(at..at + 1));
            rig.poll();
        }
    };
    pile_up(&mut rig, 0..5);
    rig.submit(token, Op::Read(true));
    rig.wait_received(token, 5);
    rig.assert_idle();
    peer.write(&pattern(5..6));
    rig.wait_received(token, 6);
    pile_up(&mut rig, 6..11);
    peer.finish();
    rig.assert_idle();
    rig.submit(token, Op::Read(true));
    assert_pattern(&rig.wait_eof(token), 0..11);
}

pub(crate) fn rapid_pauses_cause_no_gap_repeat_or_stall(subject: &Subject) {
    const STEP: usize = 100;
    const ROUNDS: usize = 3000;
    let mut rig = subject.rig_with(BufferPool::new(64));
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    for round in 0..ROUNDS {
        peer.write(&pattern(round * STEP..(round + 1) * STEP));
        rig.submit(token, Op::Read(false));
        match round % 4 {
            0 => {}
            1 => rig.select(Some(Duration::ZERO)),
            2 => drop(rig.take()),
            _ => rig.poll(),
        }
        rig.submit(token, Op::Read(true));
        if round % 7 == 0 {
            rig.wait("input after a resume", |rig| {
                rig[token].received >= (round + 1) * STEP
            });
        }
    }
    peer.finish();
    assert_pattern(&rig.wait_eof(token), 0..ROUNDS * STEP);
}

pub(crate) fn a_reset_while_paused_causes_no_spin_and_is_reported_once(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    rig.poll();
    rig.submit(token, Op::Read(false));
    rig.poll();
    peer.reset();
    rig.assert_idle();
    rig.submit(token, Op::Read(true));
    rig.wait("`Failed`", |rig| rig[token].input_ended());
    rig.assert_idle();
    assert_eq!(
        rig[token].failures.len(),
        1,
        "a reset must be reported once"
    );
}
