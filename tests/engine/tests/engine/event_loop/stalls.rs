//! What a loop does after it was held up. Its clock is virtual, so a stall takes no real time.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use loopgroup::codec::{Idle, IdleEvent};
use loopgroup::{
    BytesMut, ChannelContext, ChannelEvent, EventLoopGroup, Handler, Pipeline, Server,
    ServerBootstrap, VirtualClock, timeout,
};
use support::{Journal, PATIENCE, TestBackend, connect, on_every_backend, uninterrupted, value};

use crate::props::{MS, Simulation, ZERO, await_a_turn, occupy, on};

on_every_backend!(
    bytes_that_came_in_time_beat_their_timeout_after_a_stall,
    a_silent_peer_times_out_after_a_stall,
    a_busy_peer_cannot_keep_timers_waiting_after_a_stall,
    timers_that_are_due_together_wait_for_a_busy_peer_only_once,
);

const TIMEOUT: Duration = Duration::from_secs(1);
/// More than io_uring has buffers for.
const CLIENTS: usize = 80;

/// Greets, and then answers `r` to a read and `t` to a timeout.
struct Watched;

impl Handler for Watched {
    type In = BytesMut;
    type Out = &'static str;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        ctx.write("+")
    }

    fn on_read(&mut self, ctx: &mut ChannelContext<Self>, _: BytesMut) -> io::Result<()> {
        ctx.write("r")
    }

    fn on_event(&mut self, ctx: &mut ChannelContext<Self>, event: ChannelEvent) -> io::Result<()> {
        match event.is::<IdleEvent>() {
            true => ctx.write("t"),
            false => Ok(()),
        }
    }
}

/// Calls its closure for each read.
struct OnRead<F>(F);

impl<F: FnMut() + 'static> Handler for OnRead<F> {
    type In = BytesMut;
    type Out = BytesMut;

    fn on_read(&mut self, _: &mut ChannelContext<Self>, _: BytesMut) -> io::Result<()> {
        self.0();
        Ok(())
    }
}

struct Rig {
    group: EventLoopGroup,
    clock: VirtualClock,
}

impl Rig {
    fn new(backend: &TestBackend) -> Self {
        let clock = VirtualClock::new();
        let builder = backend.builder().threads(1).clock(&clock);
        let group = builder.shutdown_timeout(ZERO).build().unwrap();
        Self { group, clock }
    }

    fn serve(&self, children: impl FnOnce(ServerBootstrap) -> ServerBootstrap) -> Server {
        let server = children(ServerBootstrap::new(&self.group, &self.group));
        server.bind("127.0.0.1:0").unwrap()
    }

    fn on_read(&self, action: impl Fn() + Clone + Send + Sync + 'static) -> TcpStream {
        let pipeline = move || Pipeline::new().handler(OnRead(action.clone()));
        connect(&self.serve(|it| it.child_handler(move |_| Ok(pipeline()))))
    }

    /// Clients of handlers and of streams, whose timeouts are running.
    fn clients(&self, each: usize) -> Vec<TcpStream> {
        let idle = || Pipeline::new().stage(Idle::new().on_read(TIMEOUT));
        let handlers = self.serve(|it| it.child_handler(move |_| Ok(idle().handler(Watched))));
        let streams = self.serve(|it| {
            it.child_stream(async |mut stream| {
                stream.send("+").await?;
                let read = timeout(TIMEOUT, stream.recv()).await;
                stream.send(if read.is_ok() { "r" } else { "t" }).await
            })
        });
        let pairs = (0..each).flat_map(|_| [&handlers, &streams].map(connect));
        let clients = Vec::from_iter(pairs);
        assert_all_hear(&clients, b'+');
        await_a_turn(self.group.next());
        clients
    }
}

#[track_caller]
fn assert_all_hear(clients: &[TcpStream], expected: u8) {
    for mut client in clients {
        let mut byte = [0];
        assert_eq!(uninterrupted(|| client.read(&mut byte)).unwrap(), 1);
        assert_eq!(char::from(byte[0]), char::from(expected));
    }
}

fn bytes_that_came_in_time_beat_their_timeout_after_a_stall(backend: &TestBackend) {
    for by_a_handler in [false, true] {
        let (rig, stalled) = (Rig::new(backend), Journal::new());
        let (release, released) = mpsc::channel::<()>();
        let (journal, released) = (stalled.clone(), Arc::new(std::sync::Mutex::new(released)));
        let stall = move || {
            journal.note(());
            let _ = released.lock().unwrap().recv_timeout(PATIENCE);
        };
        let (mut trigger, clients) = (rig.on_read(stall.clone()), rig.clients(CLIENTS));
        match by_a_handler {
            true => trigger.write_all(b".").unwrap(),
            false => rig.group.next().execute(stall).unwrap(),
        }
        stalled.await_entry();
        (clients.iter()).for_each(|mut it| it.write_all(b".").unwrap());
        // Only just past the deadline: what counts is how long the loop was held.
        rig.clock.advance(TIMEOUT);
        drop(release);
        assert_all_hear(&clients, b'r');
    }
}

fn a_silent_peer_times_out_after_a_stall(backend: &TestBackend) {
    let rig = Rig::new(backend);
    let (clients, busy) = (rig.clients(2), occupy(rig.group.next()));
    rig.clock.advance(2 * TIMEOUT);
    drop(busy);
    assert_all_hear(&clients, b't');
}

/// Runs `test` while a peer floods the loop, and every read holds it up anew.
fn under_a_flood(backend: &TestBackend, test: impl FnOnce(&Rig)) {
    let (rig, is_done) = (Rig::new(backend), AtomicBool::new(false));
    let clock = rig.clock.clone();
    let mut flooder = rig.on_read(move || clock.advance(10 * MS));
    std::thread::scope(|scope| {
        let _stop = crate::props::on_drop(|| is_done.store(true, SeqCst));
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                flooder.write_all(&[0; 64 << 10]).unwrap();
            }
        });
        test(&rig);
    });
}

fn a_busy_peer_cannot_keep_timers_waiting_after_a_stall(backend: &TestBackend) {
    under_a_flood(backend, |rig| {
        for _ in 0..5 {
            value(rig.group.next().schedule(50 * MS, || ()).unwrap());
        }
    });
}

fn timers_that_are_due_together_wait_for_a_busy_peer_only_once(backend: &TestBackend) {
    under_a_flood(backend, |rig| {
        let (turns, event_loop) = (Journal::new(), rig.group.next());
        let (journal, group, clock) = (turns.clone(), rig.group.handle(), rig.clock.clone());
        // So slow that a turn has room for only a few.
        let note_turn = move || {
            clock.advance(MS);
            journal.note(group.metrics().turns());
        };
        let here = event_loop.clone();
        on(event_loop, move || {
            (0..60).for_each(|_| _ = here.schedule(50 * MS, note_turn.clone()).unwrap());
        });
        let turns = turns.await_entries(60);
        assert!(turns.windows(2).all(|it| it[1] <= it[0] + 1), "{turns:?}");
    });
}

#[test]
fn a_fixed_rate_whose_work_outlasts_its_period_starves_no_other_timer() {
    let mut sim = Simulation::new();
    let (clock, event_loop) = (sim.clock.clone(), sim.event_loop.clone());
    let slow = event_loop.schedule_at_fixed_rate(ZERO, MS, move || clock.advance(10 * MS));
    let (slow, clock, began) = (slow.unwrap(), sim.clock.clone(), sim.clock.now());
    let other = event_loop.schedule(500 * MS, move || clock.now() - began);
    let took = sim.manual.run_until(other.unwrap()).unwrap().unwrap();
    assert!(took <= 520 * MS, "{took:?}");
    assert!(slow.cancel());
}
