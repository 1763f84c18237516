use loopgroup_core::{Batch, Op, Role, Token};

use crate::support::{KIB, MIB, Rig, Subject, assert_pattern, join, net, pattern};

/// The first `count` times `size` bytes of the pattern, in chunks of `size`.
fn chunks(count: usize, size: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |index| pattern(index * size..(index + 1) * size))
}

fn assert_batch_arrives(subject: &Subject, batch: Batch) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Stream);
    let count = batch.len();
    let reader = peer.spawn(|peer| peer.read_to_end());
    rig.submit(token, Op::Send(batch));
    rig.wait_sent(token);
    socket2::SockRef::from(&ours)
        .shutdown(std::net::Shutdown::Write)
        .unwrap();
    assert_pattern(&join(reader), 0..count);
    rig.assert_idle();
}

/// The first sends after the peer has gone may still succeed.
fn send_until_it_fails(subject: &Subject, rig: &mut Rig, token: Token, chunk_count: usize) {
    let deadline = subject.deadline();
    while rig[token].send_error.is_none() {
        deadline.left("a send to a closed peer to fail");
        rig.submit(token, Op::Send(chunks(chunk_count, 600).collect()));
        rig.wait_send_ended(token);
    }
}

pub(crate) fn a_paused_stream_can_send(subject: &Subject) {
    assert_batch_arrives(subject, chunks(1, 5).collect());
}

pub(crate) fn an_empty_batch_is_answered(subject: &Subject) {
    assert_batch_arrives(subject, Batch::new());
}

pub(crate) fn tiny_and_empty_chunks_arrive_in_order(subject: &Subject) {
    assert_batch_arrives(
        subject,
        chunks(5000, 1)
            .flat_map(|byte| [byte, Vec::new()])
            .collect(),
    );
}

pub(crate) fn a_batch_may_have_more_chunks_than_a_system_call_takes(subject: &Subject) {
    assert_batch_arrives(subject, chunks(2 * Batch::MAX_SLICES + 1, 600).collect());
}

pub(crate) fn a_batch_may_be_larger_than_the_socket_buffer(subject: &Subject) {
    assert_batch_arrives(subject, chunks(1, 16 * MIB).collect());
}

pub(crate) fn short_sends_count_exactly_what_the_kernel_took(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    net::shrink_send_buffer(&ours, 4 * KIB);
    let token = rig.attach(&ours, Role::Stream);
    let reader = peer.spawn(|peer| peer.read_to_end());
    let mut total = 0;
    for round in 0..7 {
        let mut batch = Batch::new();
        for size in [1, 700, 3, 5000, 511, 512, 100 * KIB + round]
            .into_iter()
            .skip(round)
        {
            batch.push(pattern(total..total + size));
            total += size;
        }
        rig.submit(token, Op::Send(batch));
        rig.wait_sent(token);
    }
    rig.detach(token);
    drop(ours);
    assert_pattern(&join(reader), 0..total);
}

pub(crate) fn a_blocked_send_is_idle_and_ends_when_the_peer_reads(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    let total = rig.jam(token, &ours);
    peer.finish();
    rig.wait_eof(token);
    rig.assert_idle();
    let reader = peer.spawn(move |peer| peer.read(total));
    rig.wait_sent(token);
    assert_pattern(&join(reader), 0..total);
    rig.assert_idle();
}

pub(crate) fn a_blocked_send_holds_up_neither_input_nor_other_streams(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let (other, other_peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    let other = rig.attach(&other, Role::Stream);
    rig.jam(token, &ours);
    peer.write(b"in");
    assert_eq!(rig.wait_received(token, 2), b"in");
    rig.send(other, "out");
    rig.wait_sent(other);
    assert_eq!(other_peer.read(3), b"out");
}

#[cfg(target_os = "linux")]
pub(crate) fn blocked_sends_and_receives_take_no_thread_each(subject: &Subject) {
    use crate::support::process::count_threads;

    subject.with_many_descriptors(|| {
        let mut rig = subject.rig();
        let payload = loopgroup_core::Bytes::from(pattern(0..MIB));
        let before = count_threads();
        let links: Vec<_> = (0..100).map(|_| subject.connection()).collect();
        for (ours, _) in &links {
            net::shrink_send_buffer(ours, 4 * KIB);
            let token = rig.read(ours, Role::Stream);
            rig.send(token, payload.clone());
        }
        rig.assert_idle();
        let added = count_threads().saturating_sub(before);
        assert!(added <= 16, "100 blocked streams took {added} threads");
    });
}

pub(crate) fn a_pause_does_not_cancel_a_blocked_send(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    let total = rig.jam(token, &ours);
    rig.submit(token, Op::Read(false));
    rig.poll();
    let reader = peer.spawn(move |peer| peer.read(total));
    rig.wait_sent(token);
    assert_pattern(&join(reader), 0..total);
}

pub(crate) fn a_reset_ends_a_blocked_send(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.attach(&ours, Role::Stream);
    rig.jam(token, &ours);
    peer.reset();
    rig.wait_send_ended(token);
    send_until_it_fails(subject, &mut rig, token, 1);
    rig.assert_idle();
}

pub(crate) fn a_send_after_a_failure_is_still_answered(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    peer.reset();
    rig.wait("`Failed`", |rig| rig[token].has_failed());
    send_until_it_fails(subject, &mut rig, token, 1);
}

#[cfg(unix)]
pub(crate) fn a_failed_send_leaves_the_input_readable(subject: &Subject) {
    let mut rig = subject.rig();
    let (ours, peer) = subject.unix_connection();
    let token = rig.attach(&ours, Role::Stream);
    peer.write(b"goodbye");
    drop(peer);
    send_until_it_fails(subject, &mut rig, token, 1);
    rig.submit(token, Op::Read(true));
    assert_eq!(
        rig.wait_received(token, 7),
        b"goodbye",
        "a failed send lost the input"
    );
}

#[cfg(unix)]
pub(crate) fn a_send_never_raises_sigpipe(subject: &Subject) {
    use std::sync::atomic::Ordering::SeqCst;

    subject.in_own_process(|| {
        let raised = crate::support::process::catch(nix::sys::signal::Signal::SIGPIPE);
        let mut rig = subject.rig();
        for chunk_count in [1, 3, 40] {
            for (ours, peer) in [subject.connection(), subject.unix_connection()] {
                let token = rig.attach(&ours, Role::Stream);
                drop(peer);
                // On TCP the first failure may be the reset, and only the second a broken pipe.
                for _ in 0..2 {
                    send_until_it_fails(subject, &mut rig, token, chunk_count);
                    rig[token].send_error = None;
                }
            }
        }
        assert!(
            !raised.load(SeqCst),
            "a send raised SIGPIPE, which kills a process by default"
        );
    });
}
