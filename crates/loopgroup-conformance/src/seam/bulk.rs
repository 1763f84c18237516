//! A backend may read a busy stream in another way than a quiet one. No byte may notice the change.

use loopgroup_core::{BufferPool, Op, Role};

use crate::support::{KIB, Subject, assert_pattern, pattern};

pub(crate) fn a_stream_that_turns_busy_and_quiet_again_loses_no_byte(subject: &Subject) {
    let mut rig = subject.rig_with(BufferPool::new(KIB));
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    let sizes = [
        10,
        300,
        9 * KIB,
        4 * KIB,
        KIB,
        1,
        4 * KIB + 1,
        1,
        2,
        3,
        KIB - 1,
        5,
        6,
    ];
    let mut total = 0;
    for (step, size) in sizes.repeat(6).into_iter().enumerate() {
        peer.write(&pattern(total..total + size));
        total += size;
        if step % 5 == 0 {
            rig.poll();
            rig.submit(token, Op::Read(false));
            rig.poll();
            rig.submit(token, Op::Read(true));
        }
        assert_pattern(&rig.wait_received(token, total), 0..total);
    }
    rig.assert_idle();
}

pub(crate) fn a_stream_that_was_busy_rests_and_reports_how_it_ends(subject: &Subject) {
    let mut rig = subject.rig_with(BufferPool::new(KIB));
    let [(finishing, polite), (resetting, rude), (detaching, _silent)] = [(); 3].map(|()| {
        let (ours, peer) = subject.connection();
        let token = rig.read(&ours, Role::Stream);
        for round in 1..=3 {
            peer.write(&[0; 8 * KIB]);
            rig.wait_received(token, round * 8 * KIB);
        }
        (token, peer)
    });
    rig.assert_idle();
    polite.finish();
    assert_eq!(rig.wait_eof(finishing).len(), 24 * KIB);
    rude.reset();
    rig.wait("`Failed`", |rig| rig[resetting].has_failed());
    rig.detach(detaching);
    rig.assert_idle();
}
