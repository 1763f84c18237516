use std::io::ErrorKind::Unsupported;

use loopgroup_core::{Batch, Interest, Op, Role, Token};

use crate::support::{Subject, net};

fn send() -> Op {
    Op::Send(Batch::from_iter(["refused"]))
}

/// One of every op but `Attach`.
pub(super) fn ops_on_a_source() -> [Op; 5] {
    [
        Op::Read(true),
        Op::Read(false),
        send(),
        Op::Arm(Interest::Both),
        Op::Detach,
    ]
}

pub(crate) fn an_unknown_op_is_refused_as_unsupported(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    let refused = rig
        .try_submit(token, Op::Unknown)
        .expect_err("an unknown op was taken");
    assert_eq!(refused.error().kind(), Unsupported);
    peer.write(b"unharmed");
    assert_eq!(rig.wait_received(token, 8), b"unharmed");
}

pub(crate) fn a_token_that_was_never_attached_takes_no_op(subject: &Subject) {
    let mut rig = subject.rig();
    for token in [
        Token::new(0, 0),
        Token::new(500, 1),
        Token::new(u32::MAX, u32::MAX),
    ] {
        for op in ops_on_a_source() {
            rig.assert_refused(token, op, "an op on a token that is not attached");
        }
    }
    rig.poll();
}

pub(crate) fn every_op_after_detach_is_refused(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, _peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    rig.poll();
    rig.submit(token, Op::Detach);
    for op in ops_on_a_source() {
        rig.assert_refused(token, op, "an op after `Detach`");
    }
    rig.wait_detached(token);
    for op in ops_on_a_source() {
        rig.assert_refused(token, op, "an op after `Detached`");
    }
}

pub(crate) fn an_op_that_does_not_fit_the_role_is_refused(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, _peer) = subject.connection();
    let other = rig.attach(&ours, Role::Other);
    let listener = rig.attach(&net::listener().0, Role::Listener);
    rig.assert_refused(other, Op::Read(true), "`Read` with `Role::Other`");
    rig.assert_refused(other, Op::Read(false), "`Read` with `Role::Other`");
    rig.assert_refused(other, send(), "`Send` with `Role::Other`");
    rig.assert_refused(listener, send(), "`Send` on a listener");
    rig.detach(other);
    rig.detach(listener);
}

pub(crate) fn a_refused_op_leaves_the_source_as_it_was(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let (other, other_peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    rig.poll();
    let heir = Token::new(token.index(), token.generation() + 1);
    for token in [token, heir] {
        let attach = Op::Attach(other.clone(), Role::Other);
        rig.assert_refused(token, attach, "`Attach` with an index that is in use");
    }
    other_peer.write(b"a stranger");
    peer.write(b"unharmed");
    assert_eq!(rig.wait_received(token, 8), b"unharmed");
    rig.send(token, "reply");
    rig.wait_sent(token);
    assert_eq!(peer.read(5), b"reply");
}

pub(crate) fn a_second_send_is_handed_back_until_sent_has_been_taken(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Stream);
    rig.send(token, "first, ");
    let second = rig.assert_refused(token, send(), "a second `Send`");
    rig.select_until("`Sent`");
    let second = rig.assert_refused(token, second, "a `Send` before `Sent` was taken");
    rig.wait_sent(token);
    rig.submit(token, second);
    rig.wait_sent(token);
    rig.detach(token);
    drop(ours);
    assert_eq!(
        peer.read_to_end(),
        b"first, refused",
        "a refused op must change nothing"
    );
}
