use std::time::Duration;

use loopgroup::{CloseReason, WriteError};

use super::small_socket_buffers;
use crate::support::{KIB, MIB, Script, Subject, assert_pattern, join, pattern};

pub(crate) fn by_default_the_peers_fin_closes_the_channel_cleanly(subject: &Subject) {
    let group = subject.group(1);
    let (record, peer) = subject.accepted(&group, Script::echo());
    peer.write(b"x");
    peer.finish();
    assert_eq!(peer.read_to_end(), b"x");
    let reason = record.wait_end();
    assert!(matches!(reason, CloseReason::PeerClosed), "{reason}");
}

pub(crate) fn a_handler_can_stay_open_and_write_after_the_peers_fin(subject: &Subject) {
    let group = subject.group(1);
    let (channel, record, peer) = subject.channel(&group, Script::new().half_open());
    peer.write(b"x");
    peer.finish();
    assert_eq!(record.wait_eof(), b"x");
    group.assert_idle();
    channel.write("late").unwrap();
    assert_eq!(peer.read(4), b"late");
    channel.shutdown_output();
    assert_eq!(peer.read_to_end(), b"");
    record.wait_clean_end();
}

pub(crate) fn all_bytes_come_before_eof_whether_or_not_it_was_paused(subject: &Subject) {
    let group = subject.group(1);
    for count in [0, 10, 16 * KIB] {
        for (starts_paused, script) in [false, true]
            .into_iter()
            .flat_map(|paused| [(paused, Script::new()), (paused, Script::new().half_open())])
        {
            let site = subject.site(
                &group,
                if starts_paused {
                    script.paused()
                } else {
                    script
                },
            );
            // The bytes and the FIN are there before the connection is accepted.
            let blocker = subject.block(group.first());
            let peer = subject.connect(site.address);
            peer.write(&pattern(0..count));
            drop((peer, blocker));
            let record = site.accepted();
            if starts_paused {
                group.wait_asleep();
                record.resume();
            }
            assert_pattern(&record.wait_eof(), 0..count);
        }
    }
    group.assert_idle();
}

pub(crate) fn reading_goes_on_after_our_output_has_ended(subject: &Subject) {
    let group = subject.group(1);
    let (channel, record, peer) = subject.channel(&group, Script::new().half_open());
    channel.write("last").unwrap();
    channel.shutdown_output();
    assert!(matches!(channel.write("more"), Err(WriteError::Closed(_))));
    assert_eq!(peer.read_to_end(), b"last");
    group.assert_idle();
    peer.write(b"x");
    assert_eq!(record.wait_bytes(1), b"x");
    peer.finish();
    record.wait_clean_end();
}

pub(crate) fn our_fin_follows_the_last_byte_of_a_large_reply(subject: &Subject) {
    let group = subject.group(1);
    let script = Script::new().on_eof(|ctx| {
        ctx.write(pattern(0..8 * MIB))?;
        ctx.shutdown_output();
        Ok(())
    });
    let (record, peer) = subject.accepted(&group, script);
    peer.write(b"request");
    peer.finish();
    // A peer that read from the start could keep up, and no send would fall short.
    record.wait_eof();
    group.assert_idle();
    assert_pattern(&peer.read_to_end(), 0..8 * MIB);
    record.wait_clean_end();
}

pub(crate) fn unread_input_does_not_destroy_the_reply_of_a_close(subject: &Subject) {
    let (group, _clock) = subject.frozen_group(1);
    let script = Script::new().options(small_socket_buffers()).paused();
    let (channel, record, peer) = subject.channel(&group, script);
    peer.write(&pattern(0..16 * KIB));
    channel.write(pattern(0..MIB)).unwrap();
    channel.close();
    // It can only finish if the closing channel discards what it sends.
    join(peer.spawn(|peer| peer.write(&pattern(0..2 * MIB))));
    assert_pattern(&peer.read(MIB - KIB), 0..MIB - KIB);
    group.assert_idle();
    peer.write(b"still talking");
    assert_pattern(&peer.read_to_end(), MIB - KIB..MIB);
    peer.finish();
    record.wait_clean_end();
    assert_eq!(record.heard().bytes, b"");
}

pub(crate) fn a_close_waits_one_second_for_a_silent_peer(subject: &Subject) {
    let (group, clock) = subject.frozen_group(1);
    let (channel, record, peer) = subject.channel(&group, Script::new());
    channel.close();
    assert_eq!(peer.read_to_end(), b"");
    group.wait_asleep();
    clock.advance(Duration::from_millis(999));
    group.assert_idle();
    assert!(!channel.is_closed(), "the close did not linger");
    clock.advance(Duration::from_millis(1));
    let reason = subject.value("the close", &channel.closed());
    assert!(matches!(reason, CloseReason::Closed), "{reason}");
    record.wait_clean_end();
}

pub(crate) fn a_peer_that_keeps_talking_cannot_hold_a_close_for_good(subject: &Subject) {
    let (group, clock) = subject.frozen_group(1);
    let (channel, record, peer) = subject.channel(&group, Script::new());
    channel.close();
    assert_eq!(peer.read_to_end(), b"");
    for _ in 0..60 {
        assert!(!channel.is_closed(), "input must prolong the lingering");
        let events = group.counts.events();
        peer.write(b"x");
        let has_come = || group.counts.events() > events;
        subject.deadline().poll("a byte to be discarded", has_come);
        group.wait_asleep();
        clock.advance(Duration::from_millis(500));
    }
    record.wait_clean_end();
}
