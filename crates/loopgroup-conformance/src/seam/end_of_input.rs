use std::io::ErrorKind::{ConnectionAborted, ConnectionReset};

use loopgroup_core::{BufferPool, Op, Role};

use crate::support::{KIB, Subject, assert_pattern, pattern};

pub(crate) fn bytes_that_arrive_with_the_fin_come_before_eof(subject: &Subject) {
    let mut rig = subject.rig_with(BufferPool::new(KIB));
    for count in [0, 10, KIB, 16 * KIB, 32 * KIB + 1] {
        for watched_already in [false, true] {
            let (ours, peer) = subject.connection();
            let token = rig.read(&ours, Role::Stream);
            if watched_already {
                rig.poll();
            }
            peer.write(&pattern(0..count));
            peer.finish();
            assert_pattern(&rig.wait_eof(token), 0..count);
            rig.detach(token);
        }
    }
}

pub(crate) fn eof_comes_once_and_leaves_the_selector_idle(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    drop(peer);
    rig.wait_eof(token);
    rig.assert_idle();
    rig.submit(token, Op::Read(false));
    rig.submit(token, Op::Read(true));
    rig.assert_idle();
}

pub(crate) fn sending_still_works_after_eof(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    peer.finish();
    rig.wait_eof(token);
    rig.send(token, "reply");
    rig.wait_sent(token);
    assert_eq!(peer.read(5), b"reply");
}

pub(crate) fn receiving_goes_on_after_our_side_shuts_down(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    rig.poll();
    socket2::SockRef::from(&ours)
        .shutdown(std::net::Shutdown::Write)
        .unwrap();
    assert_eq!(peer.read_to_end(), b"");
    rig.assert_idle();
    peer.write(b"late");
    peer.finish();
    assert_eq!(rig.wait_eof(token), b"late");
    rig.assert_idle();
}

pub(crate) fn a_reset_is_one_failure_and_not_eof(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    rig.poll();
    peer.reset();
    rig.wait("`Failed`", |rig| rig[token].input_ended());
    rig.submit(token, Op::Read(true));
    rig.assert_idle();
    let kinds: Vec<_> = rig[token]
        .failures
        .iter()
        .map(std::io::Error::kind)
        .collect();
    assert!(
        matches!(kinds[..], [ConnectionReset | ConnectionAborted]),
        "a reset was reported as {kinds:?}"
    );
}

/// Other systems throw such bytes away themselves.
#[cfg(target_os = "linux")]
pub(crate) fn bytes_that_arrive_before_a_reset_come_before_the_failure(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    rig.poll();
    peer.write_and_reset(subject, b"last words");
    rig.wait("`Failed`", |rig| rig[token].has_failed());
    assert_eq!(rig[token].bytes(), b"last words");
}
