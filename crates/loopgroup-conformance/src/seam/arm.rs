use std::io::ErrorKind::ConnectionRefused;
use std::net::{TcpListener, UdpSocket};

use loopgroup_core::{Interest, Op, Ready, Role, Source};
use socket2::SockRef;

use crate::support::{KIB, Rig, Subject, net};

#[track_caller]
fn assert_has(ready: Ready, expected: Ready) {
    assert!(
        ready.intersects(expected),
        "`Ready` says {ready:?}, where it must have one of {expected:?}"
    );
}

/// Writes to `source` until it stays full.
fn fill(rig: &mut Rig, source: &Source) {
    net::shrink_send_buffer(source, 64 * KIB);
    while net::count_or_zero(SockRef::from(source).send(&[0; KIB])) > 0 {
        while net::count_or_zero(SockRef::from(source).send(&[0; 16 * KIB])) > 0 {}
        rig.assert_idle();
    }
}

pub(crate) fn a_source_that_is_ready_already_is_reported_once(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Other);
    assert_has(rig.arm_and_wait(token, Interest::Write), Ready::WRITABLE);
    peer.write(b"news");
    rig.assert_idle();
}

pub(crate) fn a_datagram_answers_an_arm_that_waits(subject: &Subject) {
    let mut rig = subject.rig();
    let socket = UdpSocket::bind(net::ANY_PORT).unwrap();
    let address = socket.local_addr().unwrap();
    let token = rig.attach(&net::source(socket), Role::Other);
    rig.submit(token, Op::Arm(Interest::Read));
    rig.assert_idle();
    UdpSocket::bind(net::ANY_PORT)
        .unwrap()
        .send_to(b"ping", address)
        .unwrap();
    assert_has(rig.wait_ready(token), Ready::READABLE);
    rig.assert_idle();
}

/// A kernel that counts the unread bytes finds none.
pub(crate) fn an_empty_datagram_is_readable(subject: &Subject) {
    let mut rig = subject.rig();
    let socket = UdpSocket::bind(net::ANY_PORT).unwrap();
    socket.send_to(b"", socket.local_addr().unwrap()).unwrap();
    let token = rig.attach(&net::source(socket), Role::Other);
    assert_has(rig.arm_and_wait(token, Interest::Read), Ready::READABLE);
}

#[cfg(unix)]
pub(crate) fn a_refused_datagram_answers_an_arm_and_the_socket_goes_on(subject: &Subject) {
    let mut rig = subject.rig();
    let [socket, peer] = [(); 2].map(|()| UdpSocket::bind(net::ANY_PORT).unwrap());
    socket.connect(peer.local_addr().unwrap()).unwrap();
    // While it is connected to itself, the peer holds its port but refuses everybody else.
    peer.connect(peer.local_addr().unwrap()).unwrap();
    let token = rig.attach(&net::source(socket.try_clone().unwrap()), Role::Other);
    rig.submit(token, Op::Arm(Interest::Read));
    rig.poll();
    socket.send(b"refused").unwrap();
    rig.wait_ready(token);
    let error = socket.take_error().unwrap();
    assert_eq!(error.map(|error| error.kind()), Some(ConnectionRefused));

    rig.submit(token, Op::Arm(Interest::Read));
    rig.assert_idle();
    peer.connect(socket.local_addr().unwrap()).unwrap();
    peer.send(b"ping").unwrap();
    assert_has(rig.wait_ready(token), Ready::READABLE);
}

pub(crate) fn arming_again_reports_what_is_still_unread(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Other);
    peer.write(b"never read");
    for _ in 0..5 {
        assert_has(rig.arm_and_wait(token, Interest::Read), Ready::READABLE);
        assert_has(rig.arm_and_wait(token, Interest::Write), Ready::WRITABLE);
    }
}

pub(crate) fn a_second_arm_replaces_the_first(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Other);
    rig.submit(token, Op::Arm(Interest::Read));
    rig.poll();
    assert_has(rig.arm_and_wait(token, Interest::Write), Ready::WRITABLE);
    peer.write(b"nobody waits for this");
    rig.assert_idle();
    assert_eq!(
        rig[token].readies,
        [],
        "the first `Arm` was answered as well"
    );
}

/// A full Unix socket stays full, where a late acknowledgement can make room in a TCP socket.
#[cfg(unix)]
pub(crate) fn a_second_arm_drops_the_interest_of_the_first(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.unix_connection();
    let token = rig.attach(&ours, Role::Other);
    fill(&mut rig, &ours);
    rig.submit(token, Op::Arm(Interest::Read));
    rig.poll();
    rig.submit(token, Op::Arm(Interest::Write));
    rig.assert_idle();
    peer.write(b"nobody waits for this");
    rig.assert_idle();
    let readies = &rig[token].readies;
    assert!(
        readies.is_empty(),
        "the interest in reading was still answered: {readies:?}"
    );
}

pub(crate) fn interest_in_both_is_answered_once_by_either(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Other);
    assert_has(rig.arm_and_wait(token, Interest::Both), Ready::WRITABLE);
    peer.write(b"both hold now");
    rig.arm_and_wait(token, Interest::Both);
    fill(&mut rig, &ours);
    assert_has(
        rig.arm_and_wait(token, Interest::Both),
        Ready::READABLE | Ready::WRITABLE,
    );
    rig.assert_idle();
}

pub(crate) fn a_reset_answers_any_interest(subject: &Subject) {
    let mut rig = subject.rig();
    for (interest, direction) in [
        (Interest::Read, Ready::READABLE),
        (Interest::Write, Ready::WRITABLE),
    ] {
        let (ours, peer) = subject.connection();
        let token = rig.attach(&ours, Role::Other);
        if interest == Interest::Write {
            fill(&mut rig, &ours);
        }
        rig.submit(token, Op::Arm(interest));
        rig.poll();
        peer.reset();
        assert_has(
            rig.wait_ready(token),
            direction | Ready::ERROR | Ready::HANG_UP,
        );
    }
    rig.assert_idle();
}

pub(crate) fn an_arm_and_receiving_do_not_disturb_each_other(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    for count in 1..=3 {
        assert_has(rig.arm_and_wait(token, Interest::Write), Ready::WRITABLE);
        peer.write(b"x");
        assert_eq!(rig.wait_received(token, count).len(), count);
    }
}

pub(crate) fn a_finished_connect_is_writable(subject: &Subject) {
    let mut rig = subject.rig();
    let listener = TcpListener::bind(net::ANY_PORT).unwrap();
    let ours = net::connecting(listener.local_addr().unwrap()).unwrap();
    let token = rig.attach(&ours, Role::Stream);
    assert_has(rig.arm_and_wait(token, Interest::Write), Ready::WRITABLE);
    rig.send(token, "connected");
    rig.wait_sent(token);
    assert_eq!(
        subject.peer(listener.accept().unwrap().0).read(9),
        b"connected"
    );
}

pub(crate) fn an_unanswered_connect_is_not_ready_and_can_be_detached(subject: &Subject) {
    let mut rig = subject.rig();
    let port = net::SilentPort::new();
    let token = rig.attach(&net::connecting(port.address).unwrap(), Role::Stream);
    rig.submit(token, Op::Arm(Interest::Write));
    rig.assert_idle();
    let readies = &rig[token].readies;
    assert!(readies.is_empty(), "it was reported as {readies:?}");
    rig.detach(token);
}

pub(crate) fn a_refused_connect_is_reported_with_its_error_left_in_the_socket(subject: &Subject) {
    let mut rig = subject.rig();
    let port = net::ClosedPort::new();
    let Ok(ours) = net::connecting(port.address) else {
        crate::support::Skip::because("this system refuses a loopback connect at once");
    };
    let token = rig.attach(&ours, Role::Stream);
    rig.arm_and_wait(token, Interest::Write);
    let error = SockRef::from(&ours).take_error().unwrap();
    assert_eq!(error.map(|error| error.kind()), Some(ConnectionRefused));
    rig.assert_idle();
}

#[cfg(unix)]
pub(crate) fn a_pipe_can_be_watched(subject: &Subject) {
    use std::io::{Read, Write};

    let mut rig = subject.rig();
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let source = Source::new(reader.try_clone().unwrap());
    SockRef::from(&source).set_nonblocking(true).unwrap();
    let token = rig.attach(&source, Role::Other);
    writer.write_all(b"x").unwrap();
    assert_has(rig.arm_and_wait(token, Interest::Read), Ready::READABLE);
    reader.read_exact(&mut [0]).unwrap();
    rig.submit(token, Op::Arm(Interest::Read));
    rig.poll();
    drop(writer);
    assert_has(rig.wait_ready(token), Ready::READABLE | Ready::HANG_UP);
    rig.assert_idle();
}
