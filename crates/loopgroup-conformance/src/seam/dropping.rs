use std::net::SocketAddr;
use std::time::Duration;

use loopgroup_core::{Batch, BufferPool, Bytes, Interest, Op, Role, Source};

use crate::support::net::{self, Peer};
use crate::support::{KIB, MIB, Rig, Subject, assert_memory_untouched, assert_pattern, pattern};

/// Leaves `rig` as the only owner of a listener in each state, and returns their addresses and
/// the clients that wait there.
fn add_listeners(subject: &Subject, rig: &mut Rig) -> (Vec<SocketAddr>, Vec<Peer>) {
    let (paused, paused_address) = net::listener();
    rig.attach(&paused, Role::Listener);
    let (listener, address) = net::listener();
    rig.read(&listener, Role::Listener);
    rig.poll();
    let first = subject.connect(address);
    // It may leave an `Accepted` that nobody takes.
    rig.select(Some(Duration::ZERO));
    (
        vec![paused_address, address],
        vec![first, subject.connect(address)],
    )
}

/// Leaves `rig` as the only owner of a source in each state. Returns the peers, each with the state
/// of our end, and the listeners' addresses.
fn make_busy(
    subject: &Subject,
    rig: &mut Rig,
    connection: fn(&Subject) -> (Source, Peer),
) -> (Vec<(&'static str, Peer)>, Vec<SocketAddr>) {
    let mut peers = Vec::new();
    let mut add = |rig: &mut Rig, state, role| {
        let (ours, peer) = connection(subject);
        peers.push((state, peer.try_clone()));
        (rig.attach(&ours, role), ours, peer)
    };
    let (token, ours, _) = add(rig, "blocked in a send", Role::Stream);
    rig.jam(token, &ours);
    let (token, _, peer) = add(rig, "at the end of its input", Role::Stream);
    peer.finish();
    rig.submit(token, Op::Read(true));
    rig.wait_eof(token);
    add(rig, "never resumed", Role::Stream);
    let (token, ..) = add(rig, "watched with `Role::Other`", Role::Other);
    rig.submit(token, Op::Arm(Interest::Read));
    let last_ops = [
        ("receiving", Op::Read(true)),
        ("just paused", Op::Read(false)),
        ("just armed", Op::Arm(Interest::Read)),
        ("about to send", Op::Send(Batch::from_iter(["unsent"]))),
        ("detaching", Op::Detach),
    ];
    let last_ops = last_ops.map(|(state, op)| {
        let (token, ..) = add(rig, state, Role::Stream);
        rig.submit(token, Op::Read(true));
        (token, op)
    });
    let (addresses, clients) = add_listeners(subject, rig);
    for (token, op) in last_ops {
        rig.submit(token, op);
    }
    peers.extend(clients.into_iter().map(|client| (ACCEPTING, client)));
    (peers, addresses)
}

const ACCEPTING: &str = "being accepted";

pub(crate) fn a_busy_selector_releases_every_source(subject: &Subject) {
    let mut rig = subject.rig();
    let (peers, _) = make_busy(subject, &mut rig, Subject::connection);
    drop(rig);
    for (_, peer) in peers {
        peer.read_until_closed();
    }
}

/// A program that stops a group and starts another binds the same port at once. The streams are
/// Unix sockets, whose peers learn of a close within the call.
#[cfg(unix)]
pub(crate) fn every_socket_is_closed_by_the_time_the_drop_returns(subject: &Subject) {
    // Another test's child process would hold the descriptors too, for a moment.
    subject.in_own_process(|| {
        let mut rig = subject.rig();
        let (peers, addresses) = make_busy(subject, &mut rig, Subject::unix_connection);
        drop(rig);
        for address in addresses {
            assert!(net::is_free(address), "a listener outlived its selector");
        }
        for (state, peer) in peers.iter().filter(|(state, _)| *state != ACCEPTING) {
            assert!(
                peer.sees_a_close(),
                "a socket that was {state} outlived its selector"
            );
        }
    });
}

pub(crate) fn a_busy_selector_releases_every_batch(subject: &Subject) {
    let mut rig = subject.rig();
    let payload = Bytes::from(vec![0; 16 * MIB]);
    let links = [subject.connection(), subject.connection()];
    for (ours, _) in &links {
        rig.poll();
        let token = rig.attach(ours, Role::Stream);
        rig.send(token, payload.clone());
    }
    drop(rig);
    assert!(payload.is_unique(), "a batch outlived its selector");
}

pub(crate) fn a_dropped_selector_leaves_shared_sockets_alone(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    rig.read(&ours, Role::Stream);
    rig.poll();
    drop(rig);
    peer.write(b"for the next owner");
    let mut rig = subject.rig();
    let token = rig.read(&ours, Role::Stream);
    assert_eq!(rig.wait_received(token, 18), b"for the next owner");
    rig.send(token, "reply");
    rig.wait_sent(token);
    rig.assert_idle();
    assert!(!rig[token].input_ended(), "the input was shut down");
}

pub(crate) fn the_kernel_touches_no_memory_after_the_drop(subject: &Subject) {
    let mut rig = subject.rig_with(BufferPool::new(4 * KIB));
    let (receiving, sender) = subject.connection();
    let (sending, receiver) = subject.connection();
    rig.read(&receiving, Role::Stream);
    let token = rig.attach(&sending, Role::Stream);
    rig.jam(token, &sending);
    drop((rig, sending));

    assert_memory_untouched(|| {
        sender.write(&pattern(0..32 * KIB));
        let bytes = receiver.read_to_end();
        assert_pattern(&bytes, 0..bytes.len());
    });
}

#[cfg(unix)]
pub(crate) fn a_dropped_selector_leaks_no_descriptor(subject: &Subject) {
    subject.in_own_process(|| {
        subject.assert_no_descriptor_leaks(|| {
            let mut rig = subject.rig();
            make_busy(subject, &mut rig, Subject::connection);
            rig.waker().wake();
            rig.select(Some(Duration::from_micros(100)));
        });
    });
}
