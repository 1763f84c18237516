//! Sends that the socket has no room for.

use std::net::Shutdown;
use std::time::Duration;
use std::{slice, thread};

use loopgroup_core::{Batch, Bytes, Event, Op};
use loopgroup_uring::UringProvider;

use crate::support::process::{alone, threads};
use crate::support::{KIB, MIB, Rig, assert_numbered, numbered, read_to_end, with_io_uring};

#[test]
fn a_thousand_messages_pass_a_4_kib_send_buffer_in_order_before_the_close() {
    with_io_uring(|| {
        let mut rig = Rig::open(&UringProvider::new());
        let link = rig.narrow_link();
        let sizes = [1, 700, 30, 4 * KIB, 513, 9 * KIB, 2, 100].repeat(125);
        let total = sizes.iter().sum();
        let mut stream = Bytes::from(numbered(total));
        let reader = thread::spawn(move || read_to_end(&link.peer));
        for group in sizes.chunks(25) {
            let batch: Batch = group.iter().map(|&size| stream.split_to(size)).collect();
            rig.send(link.token, batch);
            rig.until(|rig| rig[link.token].sent == total - stream.len());
        }
        rig.submit(link.token, Op::Detach);
        rig.until(|rig| rig[link.token].detached);
        assert_numbered(&reader.join().unwrap(), total);
    });
}

#[test]
fn blocked_sends_start_no_kernel_threads_even_if_the_peers_have_half_closed() {
    let test = || {
        let mut rig = Rig::open(&UringProvider::new());
        let before = threads();
        let _idle = rig.links(500);
        let blocked: Vec<_> = (0..500).map(|_| rig.narrow_link()).collect();
        let payload = Bytes::from(numbered(MIB));
        for link in &blocked {
            rig.send(link.token, Batch::from_iter([payload.clone()]));
        }
        for link in &blocked[..250] {
            link.peer.shutdown(Shutdown::Write).unwrap();
        }
        // The kernel retries a waiting send 128 times before it gives it to a thread.
        (0..10_000).for_each(|_| rig.poll());
        assert!(
            blocked
                .iter()
                .all(|it| (1..MIB).contains(&rig[it.token].sent))
        );
        assert_eq!(threads(), before);
    };
    with_io_uring(|| alone(test));
}

#[test]
fn a_reset_that_a_send_takes_is_reported_before_the_end_of_a_busy_stream() {
    with_io_uring(|| {
        let mut rig = Rig::open(&UringProvider::new());
        let link = rig.link();
        // More than a buffer at once, so that the stream is read in bulk from here on.
        rig.receive_on_all(slice::from_ref(&link), &numbered(48 * KIB));
        (0..4).for_each(|_| rig.poll());
        // The rig's peers close with a reset.
        drop(link.peer);
        // A loop whose budget has run out selects again without taking its events.
        rig.selector.select(Some(Duration::from_secs(30))).unwrap();
        rig.send(link.token, Batch::from_iter([Bytes::from_static(b"late")]));
        rig.selector.select(Some(Duration::ZERO)).unwrap();
        let (_, first) = rig.selector.next_event().unwrap();
        let is_failure = matches!(first, Event::Sent(_) | Event::Failed(_));
        assert!(is_failure, "the reset was first reported as {first:?}");
    });
}
