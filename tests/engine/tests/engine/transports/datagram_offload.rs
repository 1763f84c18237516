//! Linux's fast path for datagrams is really taken, changes nothing else, and can be done without.

use std::net::{self, IpAddr, SocketAddr};
use std::os::fd::AsRawFd;

use libc::{ENOSYS, EPERM, SYS_recvfrom, SYS_recvmmsg, SYS_sendmmsg, SYS_socket};
use loopgroup::{DatagramBatch, UdpSocket};
use support::{PATIENCE, TestBackend, alone, on_every_backend, pattern, uninterrupted};

use super::datagram_batches::{assert_holds, batch_of, exchange_random_bursts, receive};
use super::kit::{at_once, has_ipv6, run};
use super::udp::two;
use crate::group::deny;

on_every_backend!(
    trains_pass_through_the_kernel_whole,
    recv_takes_a_burst_in_one_system_call,
    without_the_fast_path_random_bursts_come_out_the_same,
    a_sandbox_without_recvmmsg_gets_the_portable_path,
    a_sandbox_without_sendmmsg_gets_the_portable_path,
    datagrams_above_the_mtu_are_fragmented,
    a_broadcast_is_answered_from_a_real_address,
    an_ipv6_socket_answers_ipv4_from_the_address_that_was_asked,
    a_duplicate_gets_no_trains_once_the_socket_is_gone,
    recv_alone_gives_a_duplicate_no_trains,
    a_udp_socket_takes_one_descriptor,
);

#[derive(Clone, Copy)]
enum Receive {
    OneByOne,
    InBatches,
}

/// Sends bursts, so that `receiver` takes as much in a call as it ever will.
async fn warm_up(sender: &UdpSocket, receiver: &UdpSocket, way: Receive) -> std::io::Result<()> {
    for _ in 0..3 {
        for _ in 0..32 {
            sender.send_to("warm", receiver.local_addr()?).await?;
        }
        match way {
            Receive::OneByOne => {
                for _ in 0..32 {
                    receiver.recv().await?;
                }
            }
            Receive::InBatches => _ = receive(receiver, 32).await?,
        }
    }
    Ok(())
}

fn trains_pass_through_the_kernel_whole(backend: &TestBackend) {
    run(backend, async |_| {
        let ((sender, receiver), mut batch) = (two()?, DatagramBatch::new());
        warm_up(&sender, &receiver, Receive::InBatches).await?;
        let datagrams = Vec::from_iter((0..100).map(|number| [number; 100]));
        (sender.send_batch(&mut batch_of(&datagrams, receiver.local_addr()?))).await?;
        // A new batch takes two messages, so these came as two trains.
        receiver.recv_batch(&mut batch).await?;
        assert_holds(&Vec::from_iter(batch.iter().map(Into::into)), &datagrams);
        Ok(())
    });
}

fn recv_takes_a_burst_in_one_system_call(backend: &TestBackend) {
    alone(|| {
        run(backend, async |_| {
            let (sender, receiver) = two()?;
            warm_up(&sender, &receiver, Receive::OneByOne).await?;
            for number in 0..20 {
                sender.send_to([number], receiver.local_addr()?).await?;
            }
            assert_eq!(receiver.recv().await?.bytes(), [0]);
            deny(SYS_recvmmsg, EPERM);
            deny(SYS_recvfrom, EPERM);
            for number in 1..20 {
                assert_eq!(receiver.recv().await?.bytes(), [number]);
            }
            Ok(())
        });
    });
}

fn exchange_bursts_without(backend: &TestBackend, calls: &[libc::c_long], errno: i32) {
    alone(|| {
        run(backend, async |_| {
            let inherited = [(); 3].map(|()| net::UdpSocket::bind("127.0.0.1:0").unwrap());
            for &call in calls {
                deny(call, errno);
            }
            exchange_random_bursts(inherited.map(|it| UdpSocket::adopt(it).unwrap())).await
        });
    });
}

/// A service that inherits its sockets, and may make none, gets the portable path.
fn without_the_fast_path_random_bursts_come_out_the_same(backend: &TestBackend) {
    exchange_bursts_without(backend, &[SYS_socket, SYS_recvmmsg, SYS_sendmmsg], EPERM);
}

fn a_sandbox_without_recvmmsg_gets_the_portable_path(backend: &TestBackend) {
    exchange_bursts_without(backend, &[SYS_recvmmsg], EPERM);
}

fn a_sandbox_without_sendmmsg_gets_the_portable_path(backend: &TestBackend) {
    exchange_bursts_without(backend, &[SYS_sendmmsg], ENOSYS);
}

fn set_ipv6_mtu(socket: &net::UdpSocket, mtu: libc::c_int) {
    let (level, name, value) = (libc::IPPROTO_IPV6, libc::IPV6_MTU, (&raw const mtu).cast());
    // SAFETY: The socket is open, and the call only reads the four bytes of `mtu`.
    let result = unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, 4) };
    assert_eq!(result, 0);
}

/// The kernel also refuses a train of these, so they go one by one.
fn datagrams_above_the_mtu_are_fragmented(backend: &TestBackend) {
    if !has_ipv6() {
        return;
    }
    run(backend, async |_| {
        let (sender, receiver) = (UdpSocket::bind("[::1]:0")?, UdpSocket::bind("[::1]:0")?);
        set_ipv6_mtu(sender.as_std(), 1280);
        let (to, datagrams) = (receiver.local_addr()?, [4000; 5].map(pattern));
        sender.send_to(&datagrams[0], to).await?;
        sender.send_from(&datagrams[1], Some(to.ip()), to).await?;
        (sender.send_batch(&mut batch_of(&datagrams[2..], to))).await?;
        assert_holds(&receive(&receiver, 5).await?, &datagrams);
        Ok(())
    });
}

/// Sends two datagrams to `asked`, where `server` echoes them. Returns whom the echoes came from.
async fn ask(server: &UdpSocket, asked: [u8; 4], seen_as: IpAddr) -> std::io::Result<IpAddr> {
    let client = UdpSocket::bind("127.0.0.1:0")?;
    client.as_std().set_broadcast(true)?;
    let asked = SocketAddr::from((asked, server.local_addr()?.port()));
    let (mut batch, mut echoed) = (DatagramBatch::new(), 0);
    client.send_to("one", asked).await?;
    client.send_to("two", asked).await?;
    while echoed < 2 {
        server.recv_batch(&mut batch).await?;
        assert!(batch.iter().all(|it| it.local_ip() == Some(seen_as)));
        echoed += batch.len();
        server.send_batch(&mut batch).await?;
    }
    let echoes = receive(&client, 2).await?;
    assert_holds(&echoes, &["one", "two"]);
    assert_eq!(echoes[0].peer(), echoes[1].peer());
    Ok(echoes[0].peer().ip())
}

fn a_broadcast_is_answered_from_a_real_address(backend: &TestBackend) {
    run(backend, async |_| {
        let (server, everybody) = (UdpSocket::bind("0.0.0.0:0")?, [127, 255, 255, 255]);
        let answerer = ask(&server, everybody, everybody.into()).await?;
        assert_eq!(answerer, IpAddr::from([127, 0, 0, 1]));
        Ok(())
    });
}

fn an_ipv6_socket_answers_ipv4_from_the_address_that_was_asked(backend: &TestBackend) {
    if !has_ipv6() {
        return;
    }
    run(backend, async |_| {
        let dual = loopgroup::UdpOptions::new().only_v6(false).bind("[::]:0")?;
        let (asked, mapped) = ([127, 0, 0, 2], "::ffff:127.0.0.2".parse().unwrap());
        let answerer = ask(&UdpSocket::adopt(dual)?, asked, mapped).await?;
        assert_eq!(answerer, IpAddr::from(asked));
        Ok(())
    });
}

async fn assert_gets_no_train(
    sender: &UdpSocket,
    duplicate: net::UdpSocket,
) -> std::io::Result<()> {
    (sender.send_batch(&mut batch_of(["one", "two"], duplicate.local_addr()?))).await?;
    duplicate.set_nonblocking(false)?;
    duplicate.set_read_timeout(Some(PATIENCE))?;
    assert_eq!(uninterrupted(|| duplicate.recv(&mut [0; 16]))?, 3);
    Ok(())
}

fn a_duplicate_gets_no_trains_once_the_socket_is_gone(backend: &TestBackend) {
    run(backend, async |_| {
        let (sender, receiver) = two()?;
        warm_up(&sender, &receiver, Receive::InBatches).await?;
        let heir = receiver.as_std().try_clone()?;
        receiver.close().await;
        assert_gets_no_train(&sender, heir).await
    });
}

fn recv_alone_gives_a_duplicate_no_trains(backend: &TestBackend) {
    run(backend, async |_| {
        let (sender, receiver) = two()?;
        warm_up(&sender, &receiver, Receive::OneByOne).await?;
        assert_gets_no_train(&sender, receiver.as_std().try_clone()?).await
    });
}

fn a_udp_socket_takes_one_descriptor(backend: &TestBackend) {
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    alone(|| {
        run(backend, async |_| {
            let before = descriptors();
            let socket = UdpSocket::bind("127.0.0.1:0")?;
            assert!(at_once(socket.recv()).await.is_none());
            assert_eq!(descriptors(), before + 1);
            Ok(())
        });
    });
}
