//! The addresses of a name race. Time is virtual, so each test sees exactly when an attempt starts.

use std::io::ErrorKind::TimedOut;
use std::net::SocketAddr;
use std::time::Duration;

use loopgroup::{Bootstrap, Channel, ManualLoop, Pipeline, Promise, VirtualClock};
use support::{Echo, TestBackend, eventually, on_every_backend};

use super::connecting::unanswered::{clients_of, silent_port};
use super::kit::{assert_fails, echo_server, has_ipv6};

on_every_backend!(
    a_dead_first_address_costs_a_quarter_of_a_second,
    the_other_family_comes_second,
    a_short_timeout_still_reaches_every_address,
    many_dead_addresses_take_few_sockets_and_are_all_named,
);

const DELAY: Duration = Duration::from_millis(250);
const LONG_TIMEOUT: Duration = Duration::from_secs(30);

struct Rig {
    clock: VirtualClock,
    manual: ManualLoop,
    /// It never answers.
    dead: SocketAddr,
    _dead_socket: Box<dyn std::any::Any>,
}

impl Rig {
    fn new(backend: &TestBackend) -> Self {
        let clock = VirtualClock::new();
        let mut manual = backend.builder().clock(&clock).build_manual().unwrap();
        let (socket, dead) = manual.run_until(silent_port()).unwrap().unwrap();
        Self {
            clock,
            manual,
            dead,
            _dead_socket: Box::new(socket),
        }
    }

    fn serve(&self, address: &str) -> SocketAddr {
        let server = echo_server(&self.manual).bind(address).unwrap();
        server.local_addr().as_ip().unwrap()
    }

    /// Returns once the first attempt, which must be to the dead address, is under way.
    fn connect(&mut self, addresses: Vec<SocketAddr>, limit: Duration) -> Connecting {
        let connecting = Bootstrap::new(&self.manual)
            .connect_timeout(limit)
            .resolver(move |_| Ok(addresses.clone()))
            .connect("db.test:1", || Ok(Pipeline::new().handler(Echo)));
        self.await_dead_attempts(1);
        connecting
    }

    fn turn_until(&mut self, what: &str, holds: impl Fn() -> bool) {
        eventually(what, || {
            self.manual.run_once(Duration::ZERO).is_some() && holds()
        });
    }

    fn await_dead_attempts(&mut self, count: usize) {
        let dead = self.dead;
        self.turn_until("the count of attempts", || clients_of(dead) == count);
    }

    fn pass(&mut self, time: Duration) {
        self.clock.advance(time);
        for _ in 0..8 {
            self.manual.run_once(Duration::ZERO);
        }
    }

    fn assert_reaches(&mut self, connecting: Connecting, live: SocketAddr) {
        self.turn_until("the connect", || connecting.is_done());
        assert_eq!(connecting.wait().unwrap().peer_addr(), Some(&live.into()));
        self.await_dead_attempts(0);
    }
}

type Connecting = Promise<Channel<loopgroup::BytesMut>>;

fn a_dead_first_address_costs_a_quarter_of_a_second(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let live = rig.serve("127.0.0.1:0");
    let connecting = rig.connect(vec![rig.dead, live], LONG_TIMEOUT);
    rig.pass(DELAY - Duration::from_millis(1));
    assert!(!connecting.is_done(), "the first address had no head start");
    rig.pass(Duration::from_millis(1));
    rig.assert_reaches(connecting, live);
}

fn the_other_family_comes_second(backend: &TestBackend) {
    if !has_ipv6() {
        return;
    }
    let mut rig = Rig::new(backend);
    let live = rig.serve("[::1]:0");
    let connecting = rig.connect(vec![rig.dead, rig.dead, rig.dead, live], LONG_TIMEOUT);
    rig.pass(DELAY);
    rig.assert_reaches(connecting, live);
}

fn a_short_timeout_still_reaches_every_address(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let live = rig.serve("127.0.0.1:0");
    let connecting = rig.connect(vec![rig.dead, live], Duration::from_millis(100));
    rig.pass(Duration::from_millis(50));
    rig.assert_reaches(connecting, live);
}

fn many_dead_addresses_take_few_sockets_and_are_all_named(backend: &TestBackend) {
    let mut rig = Rig::new(backend);
    let connecting = rig.connect(vec![rig.dead; 12], LONG_TIMEOUT);
    for begun in 2..=12 {
        rig.pass(DELAY);
        rig.await_dead_attempts(begun.min(8));
    }
    rig.pass(LONG_TIMEOUT);
    rig.turn_until("the timeout", || connecting.is_done());
    let error = std::io::Error::from(connecting.wait().unwrap_err());
    assert_eq!(error.to_string().matches(&rig.dead.to_string()).count(), 12);
    assert_fails(Err::<(), _>(error), TimedOut, &["db.test:1"]);
    rig.await_dead_attempts(0);
}
