use std::net::TcpListener;

use loopgroup_core::{Op, Role};
use socket2::SockRef;

use crate::support::{Skip, Subject, net};

fn accepts_with_the_peers_address(subject: &Subject, listener: TcpListener) {
    let mut rig = subject.rig();
    let address = listener.local_addr().unwrap();
    let token = rig.read(&net::source(listener), Role::Listener);
    for count in 1..=3 {
        let client = subject.connect(address);
        rig.wait_accepted(token, count);
        assert_eq!(
            rig[token].accepted[count - 1].peer(),
            Some(client.address()),
            "wrong peer"
        );
    }
}

pub(crate) fn a_connection_comes_with_its_peers_address(subject: &Subject) {
    accepts_with_the_peers_address(subject, TcpListener::bind(net::ANY_PORT).unwrap());
}

pub(crate) fn an_ipv6_connection_comes_with_its_peers_address(subject: &Subject) {
    match TcpListener::bind("[::1]:0") {
        Ok(listener) => accepts_with_the_peers_address(subject, listener),
        Err(error) => Skip::because(format!("there is no IPv6 loopback: {error}")),
    }
}

#[cfg(unix)]
pub(crate) fn a_unix_connection_comes_with_no_address(subject: &Subject) {
    use std::os::unix::net::{UnixListener, UnixStream};

    let name = format!(
        "loopgroup-{}-{:?}",
        std::process::id(),
        std::thread::current().id()
    );
    let path = std::env::temp_dir().join(name);
    let listener = UnixListener::bind(&path).unwrap();
    let _client = UnixStream::connect(&path).unwrap();
    std::fs::remove_file(&path).unwrap();
    let mut rig = subject.rig();
    let token = rig.read(&net::source(listener), Role::Listener);
    rig.wait_accepted(token, 1);
    assert_eq!(rig[token].accepted[0].peer(), None);
}

pub(crate) fn an_accepted_socket_is_non_blocking_and_usable(subject: &Subject) {
    let mut rig = subject.rig();
    let (listener, address) = net::listener();
    let listening = rig.read(&listener, Role::Listener);
    let client = subject.connect(address);
    rig.wait_accepted(listening, 1);
    let ours = rig[listening].accepted.remove(0).into_source();

    let deadline = subject.deadline();
    SockRef::from(&ours)
        .set_read_timeout(Some(subject.patience * 5 / 4))
        .unwrap();
    net::count_or_zero(std::io::Read::read(&mut &*SockRef::from(&ours), &mut [0]));
    deadline.left("a read to return: an accepted socket must be non-blocking");

    let token = rig.read(&ours, Role::Stream);
    client.write(b"hello");
    assert_eq!(rig.wait_received(token, 5), b"hello");
}

pub(crate) fn a_full_backlog_is_accepted_with_no_new_client(subject: &Subject) {
    subject.with_many_descriptors(|| {
        let mut rig = subject.rig();
        let (listener, address) = net::listener();
        let clients: Vec<_> = (0..100).map(|_| subject.connect(address)).collect();
        let token = rig.read(&listener, Role::Listener);
        rig.wait_accepted(token, clients.len());
        let mut peers: Vec<_> = rig[token]
            .accepted
            .iter()
            .map(|accepted| accepted.peer())
            .collect();
        let mut expected: Vec<_> = clients
            .iter()
            .map(|client| Some(client.address()))
            .collect();
        peers.sort();
        expected.sort();
        assert_eq!(
            peers, expected,
            "each client must be accepted once, with its own address"
        );
    });
}

pub(crate) fn a_paused_listener_leaves_clients_in_the_backlog(subject: &Subject) {
    let mut rig = subject.rig();
    let (listener, address) = net::listener();
    let token = rig.attach(&listener, Role::Listener);
    for accepted in 0..2 {
        rig.assert_idle();
        let _client = subject.connect(address);
        rig.assert_idle();
        assert_eq!(
            rig[token].accepted.len(),
            accepted,
            "a paused listener accepted"
        );
        rig.submit(token, Op::Read(true));
        rig.wait_accepted(token, accepted + 1);
        rig.submit(token, Op::Read(false));
    }
}

/// A cap on connections holds only if those beyond it stay with the kernel.
pub(crate) fn a_paused_listener_takes_no_clients_ahead(subject: &Subject) {
    const CLIENTS: usize = 24;
    let mut rig = subject.rig();
    let (listener, address) = net::listener();
    let token = rig.read(&listener, Role::Listener);
    rig.poll();
    rig.submit(token, Op::Read(false));
    rig.assert_idle();
    let connect = |_| {
        let client = subject.connect(address);
        rig.poll();
        client
    };
    let _clients: Vec<_> = (0..CLIENTS).map(connect).collect();
    rig.assert_idle();
    let left = std::iter::from_fn(|| SockRef::from(&listener).accept().ok()).count();
    assert!(
        left >= CLIENTS / 2,
        "a paused listener must not accept ahead, but only {left} of {CLIENTS} clients were left"
    );
}

pub(crate) fn a_client_that_resets_at_once_does_not_fail_the_listener(subject: &Subject) {
    let mut rig = subject.rig();
    let (listener, address) = net::listener();
    subject.connect(address).reset();
    let token = rig.read(&listener, Role::Listener);
    let client = subject.connect(address);
    let peer = Some(client.address());
    rig.wait("the client behind one that reset", |rig| {
        rig[token].has_failed()
            || rig[token]
                .accepted
                .iter()
                .any(|accepted| accepted.peer() == peer)
    });
    assert!(
        !rig[token].has_failed(),
        "the listener failed: {:?}",
        rig[token].failures
    );
}

pub(crate) fn a_client_that_races_a_detach_is_reported_or_left_in_the_backlog(subject: &Subject) {
    let mut rig = subject.rig();
    let (listener, address) = net::listener();
    for round in 0..120 {
        let token = rig.read(&listener, Role::Listener);
        rig.poll();
        let client = subject.connect(address);
        if round % 2 == 0 {
            rig.submit(token, Op::Read(false));
        }
        if round % 3 == 0 {
            rig.select(Some(std::time::Duration::ZERO));
        }
        rig.detach(token);
        let mut reporter = token;
        if rig[token].accepted.is_empty() {
            reporter = rig.read(&listener, Role::Listener);
            rig.wait("a client that was neither reported nor left", |rig| {
                !rig[reporter].accepted.is_empty()
            });
            rig.detach(reporter);
        }
        rig[reporter].accepted.clear();
        client.read_until_closed();
    }
}

#[cfg(unix)]
pub(crate) fn running_out_of_descriptors_pauses_the_listener_until_resumed(subject: &Subject) {
    use crate::support::process;

    subject.in_own_process(|| {
        process::limit_descriptors(64);
        let mut rig = subject.rig();
        let (listener, address) = net::listener();
        let (ours, peer) = subject.connection();
        let stream = rig.read(&ours, Role::Stream);
        let _clients: Vec<_> = (0..3).map(|_| subject.connect(address)).collect();
        let token = rig.attach(&listener, Role::Listener);
        rig.poll();
        let hoard = process::use_up_descriptors();

        rig.submit(token, Op::Read(true));
        rig.wait("`Failed`", |rig| rig[token].has_failed());
        assert_eq!(
            rig[token].failures[0].raw_os_error(),
            Some(nix::libc::EMFILE)
        );
        peer.write(b"still here");
        assert_eq!(rig.wait_received(stream, 10), b"still here");

        drop(hoard);
        rig.assert_idle();
        assert!(
            rig[token].accepted.is_empty(),
            "`Failed` must pause a listener"
        );
        rig.submit(token, Op::Read(true));
        // The BSDs may drop the connection that found no descriptor.
        rig.wait_accepted(token, if cfg!(target_os = "linux") { 3 } else { 2 });
    });
}
