//! Batches and local addresses, as every system has them.

use std::io::{self, ErrorKind::*};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use fastrand::Rng;
use loopgroup::{Datagram, DatagramBatch, UdpSocket};
use support::{TestBackend, on_every_backend, pattern};

use super::kit::{at_once, run};
use super::udp::two;

on_every_backend!(
    random_bursts_keep_their_bytes_boundaries_and_order,
    a_batch_holds_the_largest_and_the_smallest_datagrams,
    each_datagram_of_a_batch_is_cut_to_the_limit,
    a_failed_datagram_costs_no_other,
    a_dropped_send_leaves_the_rest_in_the_batch,
    a_connected_socket_sends_batches_and_hears_of_refusals,
    a_datagram_tells_the_address_that_it_came_to,
);

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

pub(super) fn batch_of<B: AsRef<[u8]>>(
    datagrams: impl IntoIterator<Item = B>,
    peer: SocketAddr,
) -> DatagramBatch {
    let mut batch = DatagramBatch::new();
    (datagrams.into_iter()).for_each(|bytes| batch.push(bytes, None, peer));
    batch
}

/// The next `count` datagrams, by `recv_batch`.
pub(super) async fn receive(socket: &UdpSocket, count: usize) -> io::Result<Vec<Datagram>> {
    let (mut all, mut batch) = (Vec::new(), DatagramBatch::new());
    while all.len() < count {
        socket.recv_batch(&mut batch).await?;
        assert_eq!(batch.iter().count(), batch.len());
        all.extend(batch.iter().map(Datagram::from));
    }
    Ok(all)
}

#[track_caller]
pub(super) fn assert_holds<B: AsRef<[u8]>>(received: &[Datagram], expected: &[B]) {
    let sizes = Vec::from_iter(received.iter().map(|it| it.bytes().len()));
    let expected_sizes = Vec::from_iter(expected.iter().map(|it| it.as_ref().len()));
    assert_eq!(sizes, expected_sizes);
    let mut pairs = received.iter().zip(expected);
    assert!(pairs.all(|(got, wanted)| got.bytes() == wanted.as_ref()));
}

/// Runs of one size, with odd ones among them: trains of every shape. A socket holds two of these.
fn random_burst(rng: &mut Rng) -> Vec<Vec<u8>> {
    let mut size = rng.usize(..=1400);
    let mut datagram = |rng: &mut Rng| {
        let length = match rng.u8(..16) {
            0 => 0,
            1 => rng.usize(..=size),
            2 => std::mem::replace(&mut size, rng.usize(..=1400)),
            _ => size,
        };
        std::iter::repeat_with(|| rng.u8(..)).take(length).collect()
    };
    (0..rng.usize(1..=24)).map(|_| datagram(rng)).collect()
}

/// Two clients send bursts to a server that echoes them, with every mix of the calls.
pub(super) async fn exchange_random_bursts(sockets: [UdpSocket; 3]) -> io::Result<()> {
    let ([server, clients @ ..], mut rng) = (sockets, Rng::with_seed(15));
    let (to, mut batch) = (server.local_addr()?, DatagramBatch::new());
    for _ in 0..60 {
        let bursts = [random_burst(&mut rng), random_burst(&mut rng)];
        for (client, burst) in clients.iter().zip(&bursts) {
            if rng.bool() {
                client.send_batch(&mut batch_of(burst, to)).await?;
            } else {
                for datagram in burst {
                    client.send_to(datagram, to).await?;
                }
            }
        }
        let mut left = bursts.iter().map(Vec::len).sum::<usize>();
        while left > 0 {
            if rng.bool() {
                server.recv_batch(&mut batch).await?;
                left -= batch.len();
                server.send_batch(&mut batch).await?;
                assert!(batch.is_empty());
            } else {
                let one = server.recv().await?;
                left -= 1;
                (server.send_from(one.bytes(), one.local_ip(), one.peer())).await?;
            }
        }
        for (client, burst) in clients.iter().zip(&bursts) {
            let echoes = receive(client, burst.len()).await?;
            assert_holds(&echoes, burst);
            assert!(echoes.iter().all(|it| it.peer() == to));
            assert!(echoes.iter().all(|it| it.local_ip() == Some(LOOPBACK)));
        }
    }
    Ok(())
}

fn random_bursts_keep_their_bytes_boundaries_and_order(backend: &TestBackend) {
    run(backend, async |group| {
        exchange_random_bursts([(); 3].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap())).await?;
        let metrics = group.metrics();
        assert!(metrics.bytes_sent() > 0 && metrics.bytes_sent() == metrics.bytes_received());
        Ok(())
    });
}

fn a_batch_holds_the_largest_and_the_smallest_datagrams(backend: &TestBackend) {
    run(backend, async |_| {
        let (sender, receiver) = two()?;
        let to = receiver.local_addr()?;
        // The last two are longer than a train may be: in bytes, and in datagrams.
        for sizes in [&[0, 0, 65_507, 1, 0][..], &[30_000; 3], &[3; 150]] {
            let datagrams = Vec::from_iter(sizes.iter().copied().map(pattern));
            sender.send_batch(&mut batch_of(&datagrams, to)).await?;
            assert_holds(&receive(&receiver, sizes.len()).await?, &datagrams);
        }
        Ok(())
    });
}

fn each_datagram_of_a_batch_is_cut_to_the_limit(backend: &TestBackend) {
    run(backend, async |_| {
        let (sender, mut receiver) = two()?;
        let (to, sizes) = (receiver.local_addr()?, [600, 600, 600, 512, 513, 3]);
        receiver.set_max_datagram_size(512);
        // One by one, as a train, and from the read-ahead.
        for reads_ahead in [false, false, true] {
            (sender.send_batch(&mut batch_of(sizes.map(pattern), to))).await?;
            let mut received = Vec::new();
            if reads_ahead {
                received.push(receiver.recv().await?);
            }
            received.extend(receive(&receiver, sizes.len() - received.len()).await?);
            assert_holds(&received, &sizes.map(|size| pattern(size.min(512))));
            let flags = Vec::from_iter(received.iter().map(Datagram::is_truncated));
            assert_eq!(flags, sizes.map(|size| size > 512));
        }
        Ok(())
    });
}

fn a_failed_datagram_costs_no_other(backend: &TestBackend) {
    run(backend, async |_| {
        let ((sender, receiver), mut batch) = (two()?, DatagramBatch::new());
        let (good, other_family) = (receiver.local_addr()?, "[::1]:9".parse().unwrap());
        for number in 0..6 {
            batch.push([number], None, good);
            if number % 2 == 0 {
                batch.push("a train", None, other_family);
                batch.push("a train", None, other_family);
            } else {
                batch.push(vec![0; 65_536], None, good);
            }
        }
        let error = sender.send_batch(&mut batch).await.unwrap_err();
        assert!(error.to_string().contains("[::1]:9"), "{error}");
        assert!(batch.is_empty());
        let expected = [[0], [1], [2], [3], [4], [5]];
        assert_holds(&receive(&receiver, 6).await?, &expected);
        Ok(())
    });
}

fn a_dropped_send_leaves_the_rest_in_the_batch(backend: &TestBackend) {
    run(backend, async |_| {
        let (sender, receiver) = two()?;
        // Growing sizes make no trains, so these are more than one turn may send.
        let datagrams = Vec::from_iter((0..100).map(pattern));
        let mut batch = batch_of(&datagrams, receiver.local_addr()?);
        assert!(at_once(sender.send_batch(&mut batch)).await.is_none());
        assert!((1..100).contains(&batch.len()));
        sender.send_batch(&mut batch).await?;
        assert_holds(&receive(&receiver, 100).await?, &datagrams);
        Ok(())
    });
}

fn a_connected_socket_sends_batches_and_hears_of_refusals(backend: &TestBackend) {
    run(backend, async |_| {
        let (ours, peer) = two()?;
        let there = peer.local_addr()?;
        ours.connect(there)?;
        ours.send_batch(&mut batch_of(["a", "b"], there)).await?;
        assert_holds(&receive(&peer, 2).await?, &["a", "b"]);
        if cfg!(unix) {
            // Connected to itself, it refuses all others.
            peer.connect(there)?;
            ours.send_batch(&mut batch_of(["a"], there)).await?;
            let refused = ours.recv_batch(&mut DatagramBatch::new()).await;
            assert_eq!(refused.unwrap_err().kind(), ConnectionRefused);
            let refused = loop {
                if let Err(error) = ours.send_batch(&mut batch_of(["a", "b"], there)).await {
                    break error;
                }
            };
            assert_eq!(refused.kind(), ConnectionRefused);
        }
        Ok(())
    });
}

fn a_datagram_tells_the_address_that_it_came_to(backend: &TestBackend) {
    run(backend, async |_| {
        let server = UdpSocket::bind("0.0.0.0:0")?;
        let client = UdpSocket::bind("127.0.0.1:0")?;
        // Only Linux has more than one loopback address by default.
        let last = if cfg!(target_os = "linux") { 2 } else { 1 };
        let asked = SocketAddr::from(([127, 0, 0, last], server.local_addr()?.port()));
        // It drops replies from any other address.
        client.connect(asked)?;
        client.send("one").await?;
        let one = server.recv().await?;
        assert_eq!(one.local_ip(), Some(asked.ip()));
        server.send_from("1", one.local_ip(), one.peer()).await?;
        assert_eq!(client.recv().await?.bytes(), b"1");

        let mut batch = batch_of(["two", "six"], asked);
        client.send_batch(&mut batch).await?;
        for request in receive(&server, 2).await? {
            batch.push(request.bytes(), request.local_ip(), request.peer());
        }
        server.send_batch(&mut batch).await?;
        assert_holds(&receive(&client, 2).await?, &["two", "six"]);
        Ok(())
    });
}
