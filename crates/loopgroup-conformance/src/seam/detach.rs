use std::time::Duration;

use loopgroup_core::{BufferPool, Interest, Op, Role};

use crate::support::{KIB, Subject, assert_pattern, net, pattern};

pub(crate) fn detached_comes_once_and_last(subject: &Subject) {
    let mut rig = subject.rig();
    let links: Vec<_> = (0..4).map(|_| subject.connection()).collect();
    for (steps, (ours, peer)) in links.iter().enumerate() {
        let token = rig.read(ours, Role::Stream);
        peer.write(b"in");
        rig.send(token, "out");
        rig.submit(token, Op::Arm(Interest::Both));
        if steps > 0 {
            rig.select(Some(Duration::ZERO));
        }
        (1..steps).for_each(|_| _ = rig.take());
        rig.detach(token);
        peer.write(b"more");
    }
    rig.assert_idle();
}

pub(crate) fn an_unused_source_of_any_role_can_be_detached(subject: &Subject) {
    let mut rig = subject.rig();
    let (stream, _peer) = subject.connection();
    let (listener, _) = net::listener();
    for (source, role) in [
        (&stream, Role::Stream),
        (&stream, Role::Other),
        (&listener, Role::Listener),
    ] {
        let token = rig.attach(source, role);
        rig.detach(token);
    }
}

pub(crate) fn the_source_is_released_by_the_time_of_detached(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    rig.submit(token, Op::Arm(Interest::Read));
    drop(ours);
    rig.assert_idle();
    rig.detach(token);
    peer.read_until_closed();
}

/// Not a moment later: a program that has closed a server binds the same port at once.
#[cfg(unix)]
pub(crate) fn a_socket_is_closed_by_the_time_of_detached(subject: &Subject) {
    // Another test's child process would hold the descriptors too, for a moment.
    subject.in_own_process(|| {
        let mut rig = subject.rig();
        let (listener, address) = net::listener();
        let (ours, peer) = subject.unix_connection();
        let listening = rig.read(&listener, Role::Listener);
        let stream = rig.read(&ours, Role::Stream);
        rig.jam(stream, &ours);
        drop((listener, ours));
        rig.detach(listening);
        assert!(net::is_free(address), "a listener outlived its `Detached`");
        rig.detach(stream);
        assert!(peer.sees_a_close(), "a stream outlived its `Detached`");
    });
}

pub(crate) fn detach_never_shuts_the_socket_down(subject: &Subject) {
    let (mut first, mut second) = (subject.rig(), subject.rig());
    let (ours, peer) = subject.connection();
    let token = first.read(&ours, Role::Stream);
    first.poll();
    first.detach(token);

    let token = second.read(&ours, Role::Stream);
    second.send(token, "moved");
    second.wait_sent(token);
    assert_eq!(peer.read(5), b"moved");
    second.assert_idle();
    assert!(!second[token].input_ended(), "the input was shut down");
    peer.write(b"welcome");
    assert_eq!(second.wait_received(token, 7), b"welcome");
}

pub(crate) fn a_detached_socket_that_stays_open_is_not_watched(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let duplicate = net::source(socket2::SockRef::from(&ours).try_clone().unwrap());
    let token = rig.read(&ours, Role::Stream);
    drop(ours);
    rig.poll();
    rig.detach(token);
    peer.write(b"for the duplicate");
    rig.assert_idle();
    let token = rig.read(&duplicate, Role::Stream);
    assert_eq!(rig.wait_received(token, 17), b"for the duplicate");
}

pub(crate) fn detach_loses_no_input(subject: &Subject) {
    const STEP: usize = 700;
    let mut rig = subject.rig_with(BufferPool::new(256));
    let (ours, peer) = subject.connection();
    let mut bytes = Vec::new();
    for round in 0..60 {
        let token = rig.read(&ours, Role::Stream);
        if round % 2 == 0 {
            rig.poll();
        }
        peer.write(&pattern(round * STEP..(round + 1) * STEP));
        if round % 3 > 0 {
            rig.select(Some(Duration::ZERO));
        }
        (0..round % 5).for_each(|_| _ = rig.take());
        rig.detach(token);
        bytes.extend(rig[token].bytes());
    }
    let token = rig.read(&ours, Role::Stream);
    peer.finish();
    bytes.extend(rig.wait_eof(token));
    assert_pattern(&bytes, 0..60 * STEP);
}

/// A backend that lends buffers to the kernel must get back those of late completions.
pub(crate) fn streams_detached_in_mid_flow_use_up_no_buffers(subject: &Subject) {
    let mut rig = subject.rig_with(BufferPool::new(64));
    let (lasting, lasting_peer) = subject.connection();
    let lasting = rig.read(&lasting, Role::Stream);
    for round in 0..100 {
        let (ours, peer) = subject.connection();
        let token = rig.read(&ours, Role::Stream);
        rig.poll();
        peer.write(&pattern(0..KIB));
        lasting_peer.write(&pattern(round * KIB..(round + 1) * KIB));
        if round % 2 == 0 {
            rig.select(Some(Duration::ZERO));
        }
        rig.detach(token);
    }
    lasting_peer.finish();
    assert_pattern(&rig.wait_eof(lasting), 0..100 * KIB);
    rig.assert_idle();
}

pub(crate) fn detach_cancels_a_blocked_send_and_counts_what_left(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Stream);
    rig.jam(token, &ours);
    rig.detach(token);
    assert!(
        rig[token].send_error.is_none(),
        "a cancelled send must report a count, not an error"
    );
    drop(ours);
    assert_pattern(&peer.read_to_end(), 0..rig[token].sent);
}

/// More ops than a submission queue has room for.
pub(crate) fn hundreds_of_streams_can_send_and_detach_in_one_turn(subject: &Subject) {
    subject.with_many_descriptors(|| {
        let mut rig = subject.rig();
        let attach = |_| {
            let (ours, peer) = subject.connection();
            (rig.read(&ours, Role::Stream), peer)
        };
        let links: Vec<_> = (0..400).map(attach).collect();
        rig.poll();
        for &(token, _) in &links {
            rig.send(token, pattern(0..KIB));
            rig.submit(token, Op::Detach);
        }
        for &(token, ref peer) in &links {
            rig.wait_detached(token);
            assert_pattern(&peer.read_to_end(), 0..rig[token].sent);
        }
    });
}
