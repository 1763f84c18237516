use std::net::UdpSocket;

use loopgroup::UdpOptions;
use support::{Example, PATIENCE, TestBackend, on_every_named_backend, pattern, uninterrupted};

use crate::contract::assert_fails;

on_every_named_backend!(
    it_echoes_every_size_and_ends_on_a_signal,
    it_keeps_the_boundaries_and_order_of_bursts,
);

fn it_echoes_every_size_and_ends_on_a_signal(backend: &TestBackend) {
    let mut example = Example::serve("udp_echo", backend.name(), &[]);
    let client = || {
        let socket = UdpOptions::new().bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.connect(example.address()).unwrap();
        socket
    };
    client().send(b"from a client that leaves").unwrap();
    let (client, mut reply) = (client(), vec![0; 1 << 16]);
    for size in [0, 1, 65_507, 0, 1472] {
        client.send(&pattern(size)).unwrap();
        let length = uninterrupted(|| client.recv(&mut reply)).unwrap();
        assert!(reply[..length] == pattern(size), "{length} of {size} bytes");
    }
    example.signal("SIGTERM");
    let exit = example.wait();
    assert!(exit.status.success() && exit.stderr.is_empty(), "{exit:?}");
}

fn it_keeps_the_boundaries_and_order_of_bursts(backend: &TestBackend) {
    let example = Example::serve("udp_echo", backend.name(), &[]);
    let clients = [(); 2].map(|()| UdpOptions::new().bind("127.0.0.1:0").unwrap());
    let (sizes, mut reply) = ([900, 900, 900, 20, 900, 0, 900, 1200, 1200], [0; 2048]);
    for round in 0..20 {
        let burst = sizes
            .iter()
            .zip(round..)
            .map(|(&size, fill)| vec![fill; size]);
        for client in &clients {
            for datagram in burst.clone() {
                client.send_to(&datagram, example.address()).unwrap();
            }
        }
        for client in &clients {
            client.set_read_timeout(Some(PATIENCE)).unwrap();
            for datagram in burst.clone() {
                let length = uninterrupted(|| client.recv(&mut reply)).unwrap();
                assert_eq!(reply[..length], datagram);
            }
        }
    }
}

#[test]
fn a_taken_port_is_one_line_and_status_1() {
    let holder = UdpSocket::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().to_string();
    assert_fails(Example::command("udp_echo").arg(&taken), &taken);
}
