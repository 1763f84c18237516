use std::io::{self, ErrorKind::*};
use std::time::Duration;

use loopgroup::codec::Idle;
use loopgroup::{ChannelOptions, Stream, VirtualClock, copy_bidirectional, sleep, yield_now};
use support::{PATIENCE, TestBackend, on_every_backend};

use super::super::kit::assert_fails;
use super::rig::{Ends, LONG, Rig, Way, check, during, everywhere, join, on_way, pour, stream_of};

everywhere!(
    a_writer_that_resets_in_mid_transfer_resets_the_reader,
    a_reader_that_resets_in_mid_transfer_resets_the_writer,
    a_slow_reader_gets_all_that_came_before_a_reset,
    a_reset_reaches_a_peer_that_does_not_read,
    a_peer_that_never_reads_times_out_and_both_are_reset,
    a_silent_relay_with_an_idle_stage_times_out,
    a_shutdown_resets_both_peers,
    dropping_the_future_resets_both_peers,
);
on_every_backend!(spliced_bytes_keep_an_idle_stage_from_firing);

/// Reads the pattern from `offset` on, up to a reset. Returns how far it came.
async fn check_cut(stream: &mut Stream, offset: usize) -> usize {
    let (count, result) = check(stream, offset, usize::MAX).await;
    assert_fails(result, ConnectionReset, &[]);
    count
}

async fn assert_nothing_is_left(rig: &Rig, streams: [Stream; 2]) {
    for stream in streams {
        assert!(!stream.control().closed().await.is_clean());
    }
    while rig.group.metrics().bytes_queued() > 0 {
        sleep(Duration::from_millis(1)).await;
    }
}

async fn a_writer_that_resets_in_mid_transfer_resets_the_reader(rig: &Rig) -> io::Result<()> {
    let mut ends = rig.ends().await?;
    let writer = ends.client.control();
    let reading = async {
        let (offset, _) = check(&mut ends.server, 0, LONG / 4).await;
        writer.abort();
        assert!(check_cut(&mut ends.server, offset).await < LONG);
    };
    let peers = join(reading, pour(&mut ends.client, stream_of(LONG)));
    let (relayed, _) = join(copy_bidirectional(&mut ends.front, &mut ends.back), peers).await;
    assert_fails(relayed, ConnectionReset, &[]);
    assert_nothing_is_left(rig, [ends.front, ends.back]).await;
    Ok(())
}

async fn a_reader_that_resets_in_mid_transfer_resets_the_writer(rig: &Rig) -> io::Result<()> {
    let Ends {
        mut client,
        mut front,
        mut back,
        mut server,
    } = rig.ends().await?;
    let reading = async {
        check(&mut client, 0, LONG / 4).await.1.unwrap();
        client.abort();
    };
    let peers = join(reading, pour(&mut server, stream_of(LONG)));
    let (relayed, ((), written)) = join(copy_bidirectional(&mut front, &mut back), peers).await;
    assert!(
        relayed.is_err() && written.is_err(),
        "{relayed:?} {written:?}"
    );
    assert_eq!(check_cut(&mut server, 0).await, 0);
    assert_nothing_is_left(rig, [front, back]).await;
    Ok(())
}

async fn a_slow_reader_gets_all_that_came_before_a_reset(rig: &Rig) -> io::Result<()> {
    const LEN: usize = 1 << 20;
    let options = ChannelOptions::new().linger(PATIENCE, PATIENCE);
    let mut ends = rig.ends_with(options).await?;
    let writing = async {
        pour(&mut ends.server, stream_of(LEN)).await.unwrap();
        while ends.server.control().unacknowledged() > 0 {
            sleep(Duration::from_millis(1)).await;
        }
        ends.server.control().abort();
    };
    let reading = async {
        let mut offset = 0;
        while offset < LEN {
            sleep(Duration::from_millis(3)).await;
            let (count, result) = check(&mut ends.client, offset, offset + 1).await;
            assert!(count > offset, "cut at {count}: {result:?}");
            offset = count;
        }
        check_cut(&mut ends.client, offset).await;
    };
    let relay = copy_bidirectional(&mut ends.front, &mut ends.back);
    assert_fails(
        join(relay, join(writing, reading)).await.0,
        ConnectionReset,
        &[],
    );
    Ok(())
}

async fn a_reset_reaches_a_peer_that_does_not_read(rig: &Rig) -> io::Result<()> {
    let options = ChannelOptions::new().linger(Duration::from_millis(20), Duration::MAX);
    let mut ends = rig.ends_with(options).await?;
    let (front, server) = (ends.front.control(), ends.server.control());
    let resetting = async {
        while front.acknowledged() == 0 || front.unacknowledged() == 0 {
            sleep(Duration::from_millis(1)).await;
        }
        server.abort();
    };
    let writing = join(
        pour(&mut ends.server, stream_of(LONG)),
        pour(&mut ends.client, stream_of(LONG)),
    );
    let relay = copy_bidirectional(&mut ends.front, &mut ends.back);
    let (relayed, (_, (_, written))) = join(relay, join(resetting, writing)).await;
    assert!(
        relayed.is_err() && written.is_err(),
        "{relayed:?} {written:?}"
    );
    Ok(())
}

async fn a_peer_that_never_reads_times_out_and_both_are_reset(rig: &Rig) -> io::Result<()> {
    let options = ChannelOptions::new().write_timeout(Duration::from_millis(50));
    let mut ends = rig.ends_with(options).await?;
    let relay = copy_bidirectional(&mut ends.front, &mut ends.back);
    let (relayed, written) = join(relay, pour(&mut ends.server, stream_of(LONG))).await;
    assert_fails(relayed, TimedOut, &["has taken no bytes"]);
    assert!(written.is_err());
    assert!(check_cut(&mut ends.client, 0).await < LONG);
    assert_nothing_is_left(rig, [ends.front, ends.back]).await;
    Ok(())
}

async fn a_silent_relay_with_an_idle_stage_times_out(rig: &Rig) -> io::Result<()> {
    let mut ends = rig.ends().await?;
    let idle = Idle::new().on_all(Duration::from_millis(10));
    ends.back.add_stage(idle);
    let relayed = copy_bidirectional(&mut ends.front, &mut ends.back).await;
    assert_fails(relayed, TimedOut, &["idle"]);
    check_cut(&mut ends.client, 0).await;
    check_cut(&mut ends.server, 0).await;
    Ok(())
}

fn spliced_bytes_keep_an_idle_stage_from_firing(backend: &TestBackend) {
    const PIECE: usize = LONG / 16;
    let (clock, second) = (VirtualClock::new(), Duration::from_secs(1));
    let builder = backend.builder().clock(&clock);
    on_way(backend, Way::Sockets, builder, &async |rig: &Rig| {
        let mut ends = rig.ends().await?;
        ends.front.add_stage(Idle::new().on_read(second * 3 / 2));
        ends.back.add_stage(Idle::new().on_write(second * 3 / 2));
        let peers = async {
            for end in (PIECE..=LONG).step_by(PIECE) {
                let piece = stream_of(end).slice(end - PIECE..);
                ends.client.send(piece).await.unwrap();
                check(&mut ends.server, end - PIECE, end).await.1.unwrap();
                clock.advance(second);
                yield_now().await;
            }
            clock.advance(2 * second);
        };
        let (relayed, ()) = join(copy_bidirectional(&mut ends.front, &mut ends.back), peers).await;
        assert_fails(relayed, TimedOut, &["idle"]);
        assert_eq!(rig.spliced() > 0, rig.should_splice());
        Ok(())
    });
}

async fn a_shutdown_resets_both_peers(rig: &Rig) -> io::Result<()> {
    let mut ends = rig.ends().await?;
    let reading = async {
        let (offset, _) = check(&mut ends.client, 0, LONG / 4).await;
        rig.group.shutdown_within(Duration::ZERO, PATIENCE);
        check_cut(&mut ends.client, offset).await;
    };
    let peers = join(reading, pour(&mut ends.server, stream_of(LONG)));
    let (relayed, _) = join(copy_bidirectional(&mut ends.front, &mut ends.back), peers).await;
    assert_fails(relayed, ConnectionAborted, &["shutting down"]);
    check_cut(&mut ends.server, 0).await;
    Ok(())
}

async fn dropping_the_future_resets_both_peers(rig: &Rig) -> io::Result<()> {
    for limit in [0, LONG / 4] {
        let mut ends = rig.ends().await?;
        ends.server.send(stream_of(LONG)).await?;
        let relay = copy_bidirectional(&mut ends.front, &mut ends.back);
        let offset = if limit == 0 {
            drop(relay);
            0
        } else {
            during(relay, check(&mut ends.client, 0, limit)).await.0
        };
        drop((ends.front, ends.back));
        assert!(check_cut(&mut ends.client, offset).await < LONG);
        check_cut(&mut ends.server, 0).await;
    }
    Ok(())
}
