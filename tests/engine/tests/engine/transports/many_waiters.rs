//! Many futures may wait on one socket or watch. Few of them are woken for nothing, and none is
//! forgotten.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;

use loopgroup::{DatagramBatch, Promise, Source, Watch, spawn_local, yield_now};
use support::{TestBackend, on_every_backend};

use super::kit::{at_once, run};
use super::udp::two;

on_every_backend!(
    senders_on_one_socket_are_polled_a_few_times_each,
    receivers_on_one_socket_are_polled_a_few_times_each,
    waiters_on_one_watch_are_served_in_order_and_polled_a_few_times_each,
    every_receiver_gets_one_of_a_burst,
    a_receiver_that_is_woken_and_dropped_hands_its_turn_on,
    a_future_that_is_made_anew_for_each_poll_is_woken,
);

const CROWD: usize = 500;
const MOST_POLLS_EACH: usize = 4;

/// Counts the polls of the futures that it spawns.
#[derive(Default)]
struct Polls(Rc<Cell<usize>>);

impl Polls {
    fn spawn<T: Send + 'static>(&self, future: impl Future<Output = T> + 'static) -> Promise<T> {
        let polls = self.0.clone();
        spawn_local(async move {
            let mut future = pin!(future);
            poll_fn(|cx| {
                polls.set(polls.get() + 1);
                future.as_mut().poll(cx)
            })
            .await
        })
    }

    async fn reach(&self, count: usize) {
        while self.0.get() < count {
            yield_now().await;
        }
    }

    #[track_caller]
    fn assert_few(&self) {
        let polls = self.0.get();
        assert!(polls <= MOST_POLLS_EACH * CROWD, "{polls} polls");
    }
}

fn senders_on_one_socket_are_polled_a_few_times_each(backend: &TestBackend) {
    run(backend, async |_| {
        let ((socket, peer), polls) = (two()?, Polls::default());
        let (socket, to) = (Rc::new(socket), peer.local_addr()?);
        let send = |socket: Rc<loopgroup::UdpSocket>| async move { socket.send_to("!", to).await };
        for sender in Vec::from_iter((0..CROWD).map(|_| polls.spawn(send(socket.clone())))) {
            sender.await??;
        }
        polls.assert_few();
        Ok(())
    });
}

/// Spawns `count` futures that each receive one datagram, and returns once they all wait.
async fn receivers(
    socket: &Rc<loopgroup::UdpSocket>,
    polls: &Polls,
    count: usize,
) -> Vec<Promise<io::Result<loopgroup::Datagram>>> {
    let sockets = std::iter::repeat_n(socket.clone(), count);
    let receivers = sockets.map(|it| polls.spawn(async move { it.recv().await }));
    let receivers = Vec::from_iter(receivers);
    polls.reach(count).await;
    receivers
}

fn receivers_on_one_socket_are_polled_a_few_times_each(backend: &TestBackend) {
    run(backend, async |group| {
        let ((socket, peer), polls) = (two()?, Polls::default());
        let (to, socket) = (socket.local_addr()?, Rc::new(socket));
        let receivers = receivers(&socket, &polls, CROWD).await;
        for sent in 1..=CROWD as u64 {
            peer.send_to("!", to).await?;
            while group.metrics().bytes_received() < sent {
                yield_now().await;
            }
        }
        for receiver in receivers {
            receiver.await??;
        }
        polls.assert_few();
        Ok(())
    });
}

fn waiters_on_one_watch_are_served_in_order_and_polled_a_few_times_each(backend: &TestBackend) {
    run(backend, async |_| {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0")?;
        socket.set_nonblocking(true)?;
        let (watch, polls) = (Rc::new(Watch::new(Source::new(socket))?), Polls::default());
        let served = Rc::new(Cell::new(0));
        let waiters = Vec::from_iter((0..CROWD).map(|_| {
            let (watch, served) = (watch.clone(), served.clone());
            polls.spawn(async move {
                watch.writable().await?;
                io::Result::Ok(served.replace(served.get() + 1))
            })
        }));
        for (place, waiter) in waiters.into_iter().enumerate() {
            assert_eq!(waiter.await??, place);
        }
        polls.assert_few();
        Ok(())
    });
}

/// The first receiver reads ahead, so the selector never hears of the others' datagrams.
fn every_receiver_gets_one_of_a_burst(backend: &TestBackend) {
    run(backend, async |_| {
        let (socket, peer) = two()?;
        let (to, socket) = (socket.local_addr()?, Rc::new(socket));
        // Later bursts come as trains, and outlast the budget of a turn.
        for count in [20, 100, 100] {
            let receivers = receivers(&socket, &Polls::default(), count).await;
            let mut burst = DatagramBatch::new();
            (0..count as u8).for_each(|number| burst.push([number], None, to));
            peer.send_batch(&mut burst).await?;
            let mut numbers = Vec::new();
            for receiver in receivers {
                numbers.push(receiver.await??.bytes()[0]);
            }
            numbers.sort_unstable();
            assert_eq!(numbers, Vec::from_iter(0..count as u8));
        }
        Ok(())
    });
}

fn a_receiver_that_is_woken_and_dropped_hands_its_turn_on(backend: &TestBackend) {
    run(backend, async |_| {
        let (socket, peer) = two()?;
        let (to, socket) = (socket.local_addr()?, Rc::new(socket));
        let mut fickle = Box::pin(socket.recv());
        assert!(at_once(&mut fickle).await.is_none());
        let patient = receivers(&socket, &Polls::default(), 1).await.remove(0);
        peer.send_to("first", to).await?;
        peer.send_to("second", to).await?;
        let first = socket.recv().await?;
        drop(fickle);
        let mut both = [first, patient.await??].map(|it| it.into_bytes());
        both.sort();
        assert_eq!(both, ["first", "second"]);
        Ok(())
    });
}

fn a_future_that_is_made_anew_for_each_poll_is_woken(backend: &TestBackend) {
    run(backend, async |_| {
        let ((socket, peer), polls) = (two()?, Polls::default());
        let to = socket.local_addr()?;
        let receiver = polls.spawn(poll_fn(move |cx| pin!(socket.recv()).poll(cx)));
        polls.reach(1).await;
        peer.send_to("ping", to).await?;
        assert_eq!(receiver.await??.bytes(), b"ping");
        Ok(())
    });
}
