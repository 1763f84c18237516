use std::io::{ErrorKind::*, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};

use loopgroup::{Bootstrap, Pipeline, Source, Stream};
use support::{Echo, TestBackend, connect_to, on_every_backend, value};

use super::kit::{assert_echoes, assert_fails, echo_server, run};

on_every_backend!(
    an_adopted_listener_serves_an_adopted_client_that_came_before,
    an_adopted_socket_gets_a_pipeline,
    a_socket_of_the_wrong_kind_is_refused_with_the_reason,
);

fn an_adopted_listener_serves_an_adopted_client_that_came_before(backend: &TestBackend) {
    run(backend, async |group| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let early = TcpStream::connect(listener.local_addr()?)?;
        let server = echo_server(group).adopt(Source::new(listener))?;
        let mut client = Stream::adopt(Source::new(early))?;
        assert_eq!(client.peer_addr().as_ref(), Some(server.local_addr()));
        assert_echoes(&mut client).await
    });
}

fn an_adopted_socket_gets_a_pipeline(backend: &TestBackend) {
    let (group, listener) = (backend.group(1), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut client = connect_to(listener.local_addr().unwrap());
    let socket = Source::new(listener.accept().unwrap().0);
    value(Bootstrap::new(&group).adopt(socket, || Ok(Pipeline::new().handler(Echo))));
    let mut reply = [0; 2];
    client.write_all(b"hi").unwrap();
    client.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"hi");
}

fn a_socket_of_the_wrong_kind_is_refused_with_the_reason(backend: &TestBackend) {
    run(backend, async |group| {
        let udp = UdpSocket::bind("127.0.0.1:0")?;
        udp.connect(udp.local_addr()?)?;
        let udp = Source::new(udp);
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let connected = TcpStream::connect(listener.local_addr()?)?;
        let serve = |source| echo_server(group).adopt(source);

        assert_fails(serve(udp.clone()), InvalidInput, &["no stream socket"]);
        assert_fails(Stream::adopt(udp), InvalidInput, &["no stream socket"]);
        assert_fails(
            serve(Source::new(connected.try_clone()?)),
            InvalidInput,
            &["not listening"],
        );
        #[cfg(target_os = "linux")]
        assert_fails(
            serve(Source::new(super::connecting::bound_port().0)),
            InvalidInput,
            &["not listening"],
        );
        assert_fails(
            Stream::adopt(Source::new(listener)),
            NotConnected,
            &["cannot adopt"],
        );
        let disguised = UdpSocket::from(socket2::Socket::from(connected));
        assert_fails(
            loopgroup::UdpSocket::adopt(disguised),
            InvalidInput,
            &["no datagram socket"],
        );
        Ok(())
    });
}
