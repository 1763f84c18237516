//! User code that servers, clients and watches run or drop cannot end a loop.

use std::io;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};

use loopgroup::{Bootstrap, EventLoopGroup, Pipeline, ServerBootstrap, UdpSocket};
use support::{Echo, Journal, TestBackend, connect, on_every_backend, outcome, value};

use super::kit::WIRES;
use crate::group::{assert_echoes, echo_server};

on_every_backend!(
    a_factorys_destructor_is_contained_when_its_listener_goes_last,
    a_factorys_destructor_is_contained_when_a_connection_goes_last,
    a_factorys_destructor_is_contained_at_the_end_of_the_loop,
    the_destructor_of_a_factorys_error_is_contained,
    a_resolver_and_its_destructor_are_contained,
    a_waker_that_waits_for_a_datagram_is_contained,
);

#[derive(Debug)]
struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        panic!("on purpose");
    }
}

impl std::fmt::Display for PanicsOnDrop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("refused")
    }
}

impl std::error::Error for PanicsOnDrop {}

struct Rig {
    group: EventLoopGroup,
    panics: Journal<String>,
}

impl Rig {
    fn new(backend: &TestBackend) -> Self {
        let panics = Journal::new();
        let (builder, journal) = (backend.builder().threads(1), panics.clone());
        let builder = builder.on_panic(move |report| journal.note(report.to_string()));
        let group = builder.build().unwrap();
        Self { group, panics }
    }

    fn bootstrap(&self) -> ServerBootstrap {
        ServerBootstrap::new(&self.group, &self.group)
    }

    /// Its factory panics when it is dropped.
    fn doomed_bootstrap(&self) -> ServerBootstrap {
        let captured = PanicsOnDrop;
        self.bootstrap().child_handler(move |_| {
            let _kept = &captured;
            Ok(Pipeline::new().handler(Echo))
        })
    }

    /// Keeps the loop busy until the result is dropped, so that the loop lets go of a value last.
    fn hold_loop(&self) -> mpsc::Sender<()> {
        let ((release, released), begun) = (mpsc::channel(), Journal::new());
        let note = begun.noting(());
        let hold = move || (note(), released.recv()).0;
        self.group.next().execute(hold).unwrap();
        begun.await_entry();
        release
    }

    #[track_caller]
    fn assert_one_panic_and_still_serving(&self) {
        assert!(self.panics.await_entry().contains("on purpose"));
        assert_echoes(connect(&echo_server(&self.group)));
        assert_eq!(self.panics.take(), [""; 0]);
    }
}

fn a_factorys_destructor_is_contained_when_its_listener_goes_last(backend: &TestBackend) {
    let rig = Rig::new(backend);
    for address in WIRES {
        let held = rig.hold_loop();
        let closed = rig.doomed_bootstrap().bind(address).unwrap().close();
        drop(held);
        value(closed);
        rig.assert_one_panic_and_still_serving();
    }
}

fn a_factorys_destructor_is_contained_when_a_connection_goes_last(backend: &TestBackend) {
    let rig = Rig::new(backend);
    let capped = rig.doomed_bootstrap().max_connections(2);
    let server = capped.bind("127.0.0.1:0").unwrap();
    let client = connect(&server);
    assert_echoes(&client);
    let held = rig.hold_loop();
    let closed = server.close();
    drop((capped, server, held));
    value(closed);
    drop(client);
    rig.assert_one_panic_and_still_serving();
}

fn a_factorys_destructor_is_contained_at_the_end_of_the_loop(backend: &TestBackend) {
    let rig = Rig::new(backend);
    let server = rig.doomed_bootstrap().bind("127.0.0.1:0").unwrap();
    assert_echoes(connect(&server));
    drop(server);
    value(rig.group.shutdown_now());
    assert!(rig.panics.await_entry().contains("on purpose"));
}

fn the_destructor_of_a_factorys_error_is_contained(backend: &TestBackend) {
    let rig = Rig::new(backend);
    let bootstrap = rig.bootstrap();
    let refusing = bootstrap.child_handler(|_| Err::<Pipeline, _>(io::Error::other(PanicsOnDrop)));
    let _client = connect(&refusing.bind("127.0.0.1:0").unwrap());
    rig.assert_one_panic_and_still_serving();
}

fn a_resolver_and_its_destructor_are_contained(backend: &TestBackend) {
    let rig = Rig::new(backend);
    let connect_and_forget = |bootstrap: Bootstrap| {
        let held = rig.hold_loop();
        let connected = bootstrap.connect("db.test:1", || Ok(Pipeline::new().handler(Echo)));
        drop((bootstrap, held));
        assert!(outcome(connected).is_err());
        rig.assert_one_panic_and_still_serving();
    };
    connect_and_forget(Bootstrap::new(&rig.group).resolver(|_| panic!("on purpose")));
    let captured = PanicsOnDrop;
    connect_and_forget(Bootstrap::new(&rig.group).resolver(move |_| {
        let _kept = &captured;
        Ok(Vec::new())
    }));
}

fn a_waker_that_waits_for_a_datagram_is_contained(backend: &TestBackend) {
    struct PanicsOnWake;
    impl Wake for PanicsOnWake {
        fn wake(self: Arc<Self>) {
            panic!("on purpose");
        }
    }
    let rig = Rig::new(backend);
    let received = rig.group.next().spawn_with(async || {
        let (socket, waker) = (UdpSocket::bind("127.0.0.1:0")?, Arc::new(PanicsOnWake));
        let (mut first, waker) = (pin!(socket.recv()), Waker::from(waker));
        let polled = first.as_mut().poll(&mut Context::from_waker(&waker));
        assert!(polled.is_pending());
        // This one is second in the queue, and the first never takes its turn.
        let mut second = pin!(socket.recv());
        assert!(super::kit::at_once(&mut second).await.is_none());
        socket.send_to("ping", socket.local_addr()?).await?;
        second.await
    });
    assert_eq!(value(received.unwrap()).unwrap().bytes(), b"ping");
    rig.assert_one_panic_and_still_serving();
}
