//! The load generator must notice a server that cheats.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

use super::*;

const SIZE: usize = SHORT_MESSAGE;

/// Serves one connection. `reply` turns each message into what is sent back.
fn server(mut reply: impl FnMut(&[u8]) -> Vec<u8> + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind(bench_jobs::ANY_LOOPBACK_PORT).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (mut stream, mut message) = (listener.accept().unwrap().0, [0; SIZE]);
        while stream.read_exact(&mut message).is_ok() && stream.write_all(&reply(&message)).is_ok()
        {
        }
    });
    address
}

fn two_round_trips(server: SocketAddr) -> Result<usize> {
    let mut clients = Clients::connect(server, 1, || Echo::new(SIZE))?;
    let mut one = || clients.run(Duration::ZERO, Waiting::Sleep);
    Ok(one()?.len() + one()?.len())
}

#[test]
fn an_honest_echo_passes() {
    assert_eq!(two_round_trips(server(<[u8]>::to_vec)).unwrap(), 2);
    close(open_and_echo(server(<[u8]>::to_vec), 1).unwrap()).unwrap();
}

#[test]
fn one_flipped_bit_fails() {
    let flip = |message: &[u8]| [&message[..SIZE - 1], &[message[SIZE - 1] ^ 1]].concat();
    assert!(two_round_trips(server(flip)).is_err());
    assert!(open_and_echo(server(flip), 1).is_err());
}

#[test]
fn a_repeat_of_the_first_reply_fails() {
    let mut first = None;
    let stale = server(move |message| first.get_or_insert_with(|| message.to_vec()).clone());
    assert!(two_round_trips(stale).is_err());
}

#[test]
fn a_reply_that_comes_twice_fails() {
    let twice = |message: &[u8]| message.repeat(2);
    assert!(two_round_trips(server(twice)).is_err());
    assert!(open_and_echo(server(twice), 1).and_then(close).is_err());
}

#[test]
fn only_the_whole_greeting_with_status_200_is_a_reply() {
    let mut hello = Hello::default();
    assert!(!hello.hear(b"HTTP/1.1 200 OK\r\n\r\nhel").unwrap());
    assert!(hello.hear(&bench_jobs::GREETING.as_bytes()[3..]).unwrap());
    for wrong in [
        "HTTP/1.1 404 Not Found\r\n\r\n",
        "HTTP/1.1 200 OK\r\n\r\nBye",
    ] {
        assert!(Hello::default().hear(wrong.as_bytes()).is_err());
    }
}

/// Echoes datagrams, each as `change` leaves it.
fn datagram_server(mut change: impl FnMut(&mut Vec<u8>) + Send + 'static) -> SocketAddr {
    let socket = UdpSocket::bind(bench_jobs::ANY_LOOPBACK_PORT).unwrap();
    let (address, mut room) = (socket.local_addr().unwrap(), [0; 2048]);
    thread::spawn(move || {
        while let Ok((length, peer)) = socket.recv_from(&mut room) {
            let mut reply = room[..length].to_vec();
            change(&mut reply);
            socket.send_to(&reply, peer).unwrap();
        }
    });
    address
}

#[test]
fn only_an_exact_echo_of_each_datagram_passes() {
    for burst in [Burst::OneByOne, Burst::Train] {
        let run = |server| echo_datagrams(server, burst, Duration::ZERO);
        assert_eq!(run(datagram_server(|_| {})).unwrap(), 64);
        assert!(run(datagram_server(|reply| reply[600] ^= 1)).is_err());
        assert!(run(datagram_server(|reply| reply.push(0))).is_err());
    }
}

/// Relays each download, as `change` leaves it.
fn relay(change: fn(&mut Vec<u8>)) -> SocketAddr {
    let listener = TcpListener::bind(bench_jobs::ANY_LOOPBACK_PORT).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut upstream = TcpStream::connect((address.ip(), upstream_port())).unwrap();
            thread::spawn(move || {
                let mut all = Vec::new();
                upstream.read_to_end(&mut all)?;
                change(&mut all);
                client.write_all(&all)
            });
        }
    });
    address
}

#[test]
fn only_a_relay_that_passes_every_byte_on_passes() {
    let run = |relay| download_through(relay, Duration::ZERO);
    assert!(run(relay(|_| {})).unwrap() > 0);
    assert!(run(relay(|all| all[600] ^= 1)).is_err());
    assert!(run(relay(|all| _ = all.pop())).is_err());
}
