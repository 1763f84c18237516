use std::io;

use loopgroup::{CloseReason, WriteError};

use super::small_socket_buffers;
use crate::support::net::is_reset;
use crate::support::{KIB, MIB, Record, Script, Subject, assert_pattern, pattern};

#[track_caller]
fn assert_ends_by_reset(record: &Record) {
    let reason = record.wait_end();
    assert!(
        reason.error().is_some_and(is_reset),
        "a reset became: {reason}"
    );
    assert!(
        !record.heard().eof,
        "a reset was taken for the end of input"
    );
}

/// The first writes after the peer has gone may still succeed.
#[track_caller]
#[cfg(unix)]
fn write_until_it_fails(subject: &Subject, channel: &loopgroup::Channel, pieces: usize) {
    subject.deadline().poll("a write to fail", || {
        (0..pieces).any(|_| channel.write(pattern(0..600)).is_err())
            || subject.outcome("a flush", &channel.flush()).is_err()
    });
}

pub(crate) fn a_reset_ends_the_channel_with_that_error(subject: &Subject) {
    let group = subject.group(1);
    let (record, peer) = subject.accepted(&group, Script::echo());
    peer.ping();
    peer.reset();
    assert_ends_by_reset(&record);
    group.assert_idle();
}

pub(crate) fn a_reset_of_a_paused_channel_causes_no_spin(subject: &Subject) {
    let group = subject.group(1);
    let (channel, record, peer) = subject.channel(&group, Script::echo());
    peer.ping();
    let pause = channel.pause();
    group.assert_idle();
    peer.reset();
    group.assert_idle();
    drop(pause);
    assert_ends_by_reset(&record);
}

pub(crate) fn a_reset_fails_a_blocked_flush(subject: &Subject) {
    let group = subject.group(1);
    let (channel, record, peer) =
        subject.channel(&group, Script::new().options(small_socket_buffers()));
    channel.write(pattern(0..4 * MIB)).unwrap();
    let promises = [channel.flush(), channel.writable()];
    group.assert_idle();
    peer.reset();
    for promise in promises {
        assert!(subject.outcome("a flush", &promise).is_err());
    }
    let reason = record.wait_end();
    assert!(reason.error().is_some(), "bytes were lost, but: {reason}");
    assert!(
        !record.heard().eof,
        "a reset was taken for the end of input"
    );
}

/// Other systems throw such bytes away themselves.
#[cfg(target_os = "linux")]
pub(crate) fn what_came_before_a_reset_is_read_after_a_write_has_failed(subject: &Subject) {
    let group = subject.group(1);
    let (channel, record, peer) = subject.channel(&group, Script::new().paused());
    peer.write_and_reset(subject, &pattern(0..100));
    write_until_it_fails(subject, &channel, 1);
    record.resume();
    assert_pattern(&record.wait_bytes(100), 0..100);
    assert_ends_by_reset(&record);
}

pub(crate) fn a_handlers_error_is_told_once_and_closes_after_the_reply(subject: &Subject) {
    let (group, _clock) = subject.frozen_group(1);
    let script = Script::new().on_read(|ctx, _| {
        ctx.write("sorry")?;
        Err(io::Error::other("on purpose"))
    });
    let (record, peer) = subject.accepted(&group, script);
    (0..8).for_each(|_| peer.write(&pattern(0..KIB)));
    assert_eq!(peer.read_to_end(), b"sorry");
    peer.finish();
    assert_eq!(record.wait_end().to_string(), "on purpose");
    assert_eq!(record.heard().errors, ["on purpose"]);
}

pub(crate) fn an_abort_resets_the_peer_and_fails_the_flush(subject: &Subject) {
    let group = subject.group(1);
    let (channel, record, peer) =
        subject.channel(&group, Script::new().options(small_socket_buffers()));
    channel.write(pattern(0..4 * MIB)).unwrap();
    let flushed = channel.flush();
    group.assert_idle();
    channel.abort();
    assert!(matches!(record.wait_end(), CloseReason::Aborted));
    assert!(subject.outcome("a flush", &flushed).is_err());
    let bytes = peer.read_until_reset();
    assert_pattern(&bytes, 0..bytes.len());
}

pub(crate) fn every_call_on_a_closed_channel_is_answered(subject: &Subject) {
    let group = subject.group(1);
    let (channel, record, peer) = subject.channel(&group, Script::new());
    drop(peer);
    subject.value("the close", &channel.closed());
    channel.shutdown_output();
    channel.close();
    channel.abort();
    assert!(matches!(channel.write("x"), Err(WriteError::Closed(_))));
    for promise in [channel.flush(), channel.writable()] {
        assert!(subject.outcome("a promise", &promise).is_err());
    }
    record.wait_clean_end();
}

#[cfg(unix)]
pub(crate) fn a_write_to_a_closed_peer_fails_without_sigpipe(subject: &Subject) {
    use std::sync::atomic::Ordering::SeqCst;

    subject.in_own_process(|| {
        let raised = crate::support::process::catch(nix::sys::signal::Signal::SIGPIPE);
        let group = subject.group(1);
        for pieces in [1, 40] {
            for (ours, peer) in [subject.connection(), subject.unix_connection()] {
                let (adopted, record) = subject.adopt(&group, ours, &Script::new().half_open());
                let channel = subject.value("an adoption", &adopted);
                drop(peer);
                write_until_it_fails(subject, &channel, pieces);
                let reason = record.wait_end();
                assert!(reason.error().is_some(), "bytes were lost, but: {reason}");
            }
        }
        assert!(!raised.load(SeqCst), "a write raised SIGPIPE");
    });
}
