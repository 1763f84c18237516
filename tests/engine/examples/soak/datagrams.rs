//! The load of datagrams. A burst fits into a socket's buffer, so none may be lost.

use std::net::SocketAddr;

use fastrand::Rng;
use loopgroup::{DatagramBatch, GroupHandle, UdpOptions, UdpSocket};
use support::{PATIENCE, uninterrupted};

use crate::Scene;
use crate::ledger::LEDGER;

const LONGEST_BURST: usize = 40;
const LARGEST_DATAGRAM: usize = 1400;

/// Starts a server that echoes in batches, and one that echoes datagram by datagram.
pub(crate) fn start_echoes(workers: &GroupHandle) -> [SocketAddr; 2] {
    [true, false].map(|in_batches| {
        let socket = UdpOptions::new().bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let serve = async move || {
            let (socket, mut batch) = (UdpSocket::adopt(socket).unwrap(), DatagramBatch::new());
            loop {
                if in_batches {
                    socket.recv_batch(&mut batch).await.unwrap();
                    socket.send_batch(&mut batch).await.unwrap();
                } else {
                    let one = socket.recv().await.unwrap();
                    let echo = socket.send_from(one.bytes(), one.local_ip(), one.peer());
                    echo.await.unwrap();
                }
            }
        };
        let _serves_until_the_shutdown = workers.next().spawn_with::<()>(serve).unwrap();
        address
    })
}

/// Most datagrams of a burst have one size, so that trains form, and the rest break them up.
pub(crate) fn echo_bursts(scene: &Scene<'_>, rng: &mut Rng) {
    let client = UdpOptions::new().bind("127.0.0.1:0").unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    (client.connect(rng.choice(scene.datagram_echoes).unwrap())).unwrap();
    let (count, usual) = (rng.usize(1..=LONGEST_BURST), rng.usize(..=LARGEST_DATAGRAM));
    let burst = Vec::from_iter((0..count).map(|_| {
        let size = match rng.u8(..8) {
            0 => rng.usize(..=LARGEST_DATAGRAM),
            _ => usual,
        };
        &scene.noise[rng.usize(..scene.noise.len() - size)..][..size]
    }));
    for datagram in &burst {
        client.send(datagram).unwrap();
    }
    let mut room = [0; LARGEST_DATAGRAM + 1];
    for datagram in burst {
        let length = uninterrupted(|| client.recv(&mut room)).expect("a datagram was lost");
        assert!(
            room[..length] == *datagram,
            "a datagram was changed or reordered"
        );
        LEDGER.bytes.add(length);
    }
    LEDGER.datagrams.add(count);
}
