use std::cell::Cell;
use std::io::{self, ErrorKind::*};
use std::rc::Rc;
use std::time::Duration;

use loopgroup::{UdpOptions, UdpSocket, sleep, spawn_local, timeout};
use support::{TestBackend, on_every_backend, pattern};

use super::kit::{assert_fails, run};

on_every_backend!(
    datagrams_of_every_size_come_whole_and_with_their_peer,
    a_datagram_above_the_limit_is_cut_and_flagged,
    a_connected_socket_hears_its_peer_alone,
    an_error_comes_once_and_the_socket_works_on,
    a_flood_starves_no_timer,
    a_closed_socket_has_freed_its_port,
);

pub(super) fn two() -> io::Result<(UdpSocket, UdpSocket)> {
    Ok((
        UdpSocket::bind("127.0.0.1:0")?,
        UdpSocket::bind("127.0.0.1:0")?,
    ))
}

fn datagrams_of_every_size_come_whole_and_with_their_peer(backend: &TestBackend) {
    run(backend, async |_| {
        let (sender, receiver) = two()?;
        let (from, to, receiver) = (
            sender.local_addr()?,
            receiver.local_addr()?,
            Rc::new(receiver),
        );
        for size in [0, 1, 1500, 65_507, 0] {
            let receiver = receiver.clone();
            let received = spawn_local(async move { receiver.recv().await });
            // The receiver is waiting by now.
            loopgroup::yield_now().await;
            sender.send_to(pattern(size), to).await?;
            let datagram = received.await??;
            assert!(datagram.bytes() == pattern(size) && !datagram.is_truncated());
            assert_eq!(datagram.peer(), from);
            assert_eq!(datagram.into_bytes().capacity(), size);
        }
        Ok(())
    });
}

fn a_datagram_above_the_limit_is_cut_and_flagged(backend: &TestBackend) {
    run(backend, async |_| {
        let (sender, mut receiver) = two()?;
        receiver.set_max_datagram_size(512);
        for size in [0, 512, 513, 3] {
            sender
                .send_to(pattern(size), receiver.local_addr()?)
                .await?;
            let datagram = receiver.recv().await?;
            assert_eq!(datagram.bytes(), pattern(size.min(512)));
            assert_eq!(datagram.is_truncated(), size > 512);
        }
        Ok(())
    });
}

fn a_connected_socket_hears_its_peer_alone(backend: &TestBackend) {
    run(backend, async |_| {
        let ((ours, peer), stranger) = (two()?, UdpSocket::bind("127.0.0.1:0")?);
        assert!(peer.send("to nobody").await.is_err());
        ours.connect(peer.local_addr()?)?;
        peer.connect(ours.local_addr()?)?;
        stranger.send_to("stranger", ours.local_addr()?).await?;
        peer.send("peer").await?;
        assert_eq!(ours.recv().await?.bytes(), b"peer");
        Ok(())
    });
}

fn an_error_comes_once_and_the_socket_works_on(backend: &TestBackend) {
    run(backend, async |group| {
        let ((ours, peer), unconnected) = (two()?, UdpSocket::bind("127.0.0.1:0")?);
        let (here, there) = (ours.local_addr()?, peer.local_addr()?);
        // Connected to itself, it refuses all others, and no other test can take its port.
        peer.connect(there)?;
        ours.connect(there)?;
        ours.send("refused").await?;
        unconnected.send_to("refused", there).await?;
        if cfg!(unix) {
            assert_fails(ours.recv().await, ConnectionRefused, &[]);
            let turns = group.metrics().wake_ups();
            for socket in [&ours, &unconnected] {
                assert!(
                    timeout(Duration::from_millis(5), socket.recv())
                        .await
                        .is_err()
                );
            }
            assert!(group.metrics().wake_ups() - turns < 50, "the loop spins");
        }
        let oversized = unconnected.send_to(vec![0; 65_536], there).await;
        assert!(
            oversized
                .unwrap_err()
                .to_string()
                .contains(&there.to_string())
        );
        if cfg!(unix) {
            peer.connect(here)?;
            ours.send("normal").await?;
            assert_eq!(peer.recv().await?.bytes(), b"normal");
        }
        Ok(())
    });
}

fn a_flood_starves_no_timer(backend: &TestBackend) {
    run(backend, async |_| {
        let (socket, count) = (UdpSocket::bind("127.0.0.1:0")?, Rc::new(Cell::new(0)));
        let (itself, counted) = (socket.local_addr()?, count.clone());
        // With datagrams always waiting, no call would block.
        let flood = spawn_local(async move {
            for _ in 0..8 {
                socket.send_to("flood", itself).await?;
            }
            while counted.get() < 100_000 {
                socket.send_to(socket.recv().await?.bytes(), itself).await?;
                counted.set(counted.get() + 1);
            }
            io::Result::Ok(())
        });
        while count.get() < 200 {
            sleep(Duration::from_micros(100)).await;
        }
        assert!(flood.cancel(), "the flood kept the loop to its end");
        Ok(())
    });
}

fn a_closed_socket_has_freed_its_port(backend: &TestBackend) {
    // Alone, so that no other test's child process holds a copy of the descriptor.
    support::alone(|| {
        run(backend, async |_| {
            let socket = UdpSocket::bind("127.0.0.1:0")?;
            let address = socket.local_addr()?;
            assert!(timeout(Duration::ZERO, socket.recv()).await.is_err());
            socket.close().await;
            UdpSocket::bind(address).map(drop)
        });
    });
}

#[test]
fn a_bind_fails_at_once_on_any_thread() {
    let first = UdpOptions::new().bind("127.0.0.1:0").unwrap();
    let address = first.local_addr().unwrap();
    assert_fails(
        UdpOptions::new().bind(address),
        AddrInUse,
        &[&address.to_string()],
    );
    assert_fails(
        UdpOptions::new().bind("memory:app"),
        InvalidInput,
        &["no IP address"],
    );
    assert_fails(UdpSocket::adopt(first), Other, &["event loop"]);
}

#[test]
#[cfg(target_os = "linux")]
fn options_reach_the_socket() {
    let sized = UdpOptions::new()
        .send_buffer_size(20_000)
        .receive_buffer_size(30_000);
    let options = sized.reuse_port(true);
    let first = options.bind("127.0.0.1:0").unwrap();
    let second = options.bind(first.local_addr().unwrap()).unwrap();
    let socket = socket2::SockRef::from(&second);
    // Linux doubles the sizes.
    assert_eq!(socket.send_buffer_size().unwrap(), 40_000);
    assert_eq!(socket.recv_buffer_size().unwrap(), 60_000);
}
