//! Rules that a backend breaks if it believes too much of what its kernel seems to say.

use std::time::Duration;

use loopgroup_core::{Interest, Op, Ready, Role};
use socket2::SockRef;

use crate::support::{KIB, Subject, net};

pub(crate) fn a_pause_leaves_a_crowd_in_the_backlog(subject: &Subject) {
    const CLIENTS: usize = 100;
    /// What a backend may have accepted before it hears of the pause.
    const MAX_IN_FLIGHT: usize = 32;
    let mut rig = subject.rig();
    let (listener, address) = net::listener();
    let _clients: Vec<_> = (0..CLIENTS).map(|_| subject.connect(address)).collect();
    let token = rig.read(&listener, Role::Listener);
    while rig[token].accepted.is_empty() {
        rig.select_until("the first client");
        rig.take();
    }
    rig.submit(token, Op::Read(false));
    rig.assert_idle();
    let accepted = rig[token].accepted.len();
    assert!(
        accepted <= 1 + MAX_IN_FLIGHT,
        "a pause after the first client must leave the others waiting, but {accepted} were accepted"
    );
    rig.submit(token, Op::Read(true));
    rig.wait_accepted(token, CLIENTS);
}

pub(crate) fn the_peers_half_close_does_not_answer_a_wait_to_write(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Other);
    peer.finish();
    net::shrink_send_buffer(&ours, 64 * KIB);
    let write = || net::count_or_zero(SockRef::from(&ours).send(&[0; 16 * KIB]));
    let mut written = 0;
    // The socket may find room again for a while, as its bytes move to the peer's side.
    loop {
        written += std::iter::repeat_with(write)
            .take_while(|&count| count > 0)
            .sum::<usize>();
        rig.submit(token, Op::Arm(Interest::Write));
        rig.assert_idle();
        let Some(ready) = rig[token].readies.pop() else {
            break;
        };
        assert!(
            ready.contains(Ready::WRITABLE),
            "a full socket whose peer can still read was reported as {ready:?}"
        );
    }
    peer.read(written);
    assert!(rig.wait_ready(token).contains(Ready::WRITABLE));
    rig.assert_idle();
}

pub(crate) fn an_urgent_byte_alone_causes_no_spin(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    peer.socket().send_out_of_band(b"!").unwrap();
    rig.assert_idle();
    peer.write(b"after");
    assert_eq!(rig.wait_received(token, 5), b"after");
    rig.assert_idle();
}

#[cfg(unix)]
pub(crate) fn a_passed_descriptor_does_not_stall_the_bytes_behind_it(subject: &Subject) {
    use std::io::{IoSlice, pipe};
    use std::os::fd::AsRawFd;

    use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};

    let mut rig = subject.rig();
    let (ours, peer) = subject.unix_connection();
    let token = rig.read(&ours, Role::Stream);
    rig.poll();
    let (passed, _other_end) = pipe().unwrap();
    let control = [ControlMessage::ScmRights(&[passed.as_raw_fd()])];
    let (socket, first) = (peer.socket().as_raw_fd(), [IoSlice::new(b"first")]);
    sendmsg::<()>(socket, &first, &control, MsgFlags::empty(), None).unwrap();
    peer.write(b" and the rest");
    assert_eq!(rig.wait_received(token, 18), b"first and the rest");
    rig.assert_idle();
}

#[cfg(unix)]
pub(crate) fn the_end_of_a_unix_stream_is_seen_though_it_comes_with_bytes(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.unix_connection();
    let token = rig.read(&ours, Role::Stream);
    rig.poll();
    peer.write(b"last");
    peer.finish();
    assert_eq!(rig.wait_eof(token), b"last");
}

/// The loop contains a destructor's panic only where it drops the bytes itself.
pub(crate) fn every_batch_comes_back_with_its_bytes_alive(subject: &Subject) {
    use std::sync::Arc;

    use loopgroup_core::Bytes;

    let mut rig = subject.rig();
    for size in [KIB, 4 * KIB * KIB] {
        let (ours, _peer) = subject.connection();
        net::shrink_send_buffer(&ours, 64 * KIB);
        let token = rig.attach(&ours, Role::Stream);
        let owner: Arc<[u8]> = vec![0; size].into();
        rig.send(token, Bytes::from_owner(owner.clone()));
        rig.select(Some(Duration::ZERO));
        rig.submit(token, Op::Detach);
        rig.select(Some(Duration::ZERO));
        assert!(
            Arc::strong_count(&owner) == 2,
            "a selector must leave the dropping of a batch's bytes to its caller"
        );
        rig.wait_detached(token);
    }
}
