use std::io;
use std::time::Duration;

use loopgroup::codec::Lines;
use loopgroup::{Pipeline, Stream, copy_bidirectional, sleep, spawn_local, yield_now};
use tokio::io::AsyncReadExt;

use super::rig::{Ends, LONG, Rig, check, check_whole, during, everywhere, join, pour, stream_of};

everywhere!(
    either_side_ends_its_output_and_the_bytes_are_counted,
    both_directions_flow_at_once,
    what_a_framer_and_the_io_traits_left_unread_goes_first,
    a_slow_reader_holds_the_writer_back_and_loses_nothing,
    a_relay_that_outlasts_a_shutdown_finishes,
);

async fn either_side_ends_its_output_and_the_bytes_are_counted(rig: &Rig) -> io::Result<()> {
    const ANSWER: usize = 300_000;
    let Ends {
        mut client,
        mut front,
        mut back,
        mut server,
    } = rig.ends().await?;
    let asking = async {
        pour(&mut client, stream_of(LONG)).await?;
        client.shutdown_output().await?;
        check_whole(&mut client, ANSWER).await
    };
    let answering = async {
        check_whole(&mut server, LONG).await?;
        pour(&mut server, stream_of(ANSWER)).await?;
        server.shutdown_output().await
    };
    let relay = copy_bidirectional(&mut front, &mut back);
    let (counts, (asked, answered)) = join(relay, join(asking, answering)).await;
    asked.and(answered)?;
    assert_eq!(counts?, (LONG as u64, ANSWER as u64));
    for stream in [front, back] {
        let reason = stream.control().closed().await;
        assert!(reason.is_clean(), "{reason}");
    }
    // The peers are on the same loop, so each byte is sent and received twice.
    let (metrics, total) = (rig.group.metrics(), 2 * (LONG + ANSWER) as u64);
    assert_eq!(
        (metrics.bytes_received(), metrics.bytes_sent()),
        (total, total)
    );
    assert_eq!(metrics.bytes_queued(), 0);
    match rig.should_splice() {
        true => assert!(rig.spliced() > LONG as u64 / 4, "{} bytes", rig.spliced()),
        false => assert_eq!(rig.spliced(), 0),
    }
    Ok(())
}

async fn both_directions_flow_at_once(rig: &Rig) -> io::Result<()> {
    let mut ends = rig.ends().await?;
    let talk = async |stream: Stream| {
        let (mut reader, mut writer) = stream.split();
        spawn_local(async move { writer.send(stream_of(LONG)).await });
        let mut all = Vec::new();
        while let Some(bytes) = reader.recv().await.unwrap() {
            all.extend_from_slice(&bytes);
        }
        assert!(all == stream_of(LONG), "{} bytes came", all.len());
    };
    let relay = copy_bidirectional(&mut ends.front, &mut ends.back);
    let (counts, _) = join(relay, join(talk(ends.client), talk(ends.server))).await;
    assert_eq!(counts?, (LONG as u64, LONG as u64));
    Ok(())
}

async fn what_a_framer_and_the_io_traits_left_unread_goes_first(rig: &Rig) -> io::Result<()> {
    const LEN: usize = 1 << 20;
    let Ends {
        mut client,
        front,
        mut back,
        mut server,
    } = rig.ends().await?;
    client
        .send([b"CONNECT\nv1", &*stream_of(LEN)].concat())
        .await?;
    server.send([b"ok", &*stream_of(10)].concat()).await?;
    drop(spawn_local(async move {
        client.shutdown_output().await.unwrap();
        check_whole(&mut client, 10).await.unwrap();
    }));
    let mut lines = front.framed(Pipeline::new().stage(Lines::new(80)));
    assert_eq!(lines.recv().await?.unwrap(), "CONNECT");
    let mut front = lines.into_inner().unwrap();
    assert_eq!(front.read_u16().await?.to_be_bytes(), *b"v1");
    assert_eq!(back.read_u16().await?.to_be_bytes(), *b"ok");
    let answering = async {
        check_whole(&mut server, LEN).await?;
        server.shutdown_output().await
    };
    let (counts, answered) = join(copy_bidirectional(&mut front, &mut back), answering).await;
    assert_eq!(answered.and(counts)?, (LEN as u64, 10));
    Ok(())
}

async fn a_slow_reader_holds_the_writer_back_and_loses_nothing(rig: &Rig) -> io::Result<()> {
    let mut ends = rig.ends().await?;
    let (writer, reader) = (ends.server.control(), &mut ends.client);
    let reading = async {
        let mut offset = 0;
        while offset < LONG {
            sleep(Duration::from_millis(2)).await;
            yield_now().await;
            let ahead = (writer.acknowledged() as usize).saturating_sub(offset);
            assert!(ahead < LONG / 2, "the writer is {ahead} bytes ahead");
            offset = check(reader, offset, LONG.min(offset + 100_000)).await.0;
        }
    };
    let writing = async { pour(&mut ends.server, stream_of(LONG)).await.unwrap() };
    let relay = copy_bidirectional(&mut ends.front, &mut ends.back);
    during(relay, join(reading, writing)).await;
    assert_eq!(rig.spliced() > 0, rig.should_splice());
    Ok(())
}

async fn a_relay_that_outlasts_a_shutdown_finishes(rig: &Rig) -> io::Result<()> {
    let mut ends = rig.ends().await?;
    ends.front.outlast_shutdown();
    let reading = async {
        let (offset, _) = check(&mut ends.client, 0, LONG / 4).await;
        rig.group.shutdown_within(Duration::ZERO, support::PATIENCE);
        let (count, result) = check(&mut ends.client, offset, usize::MAX).await;
        assert_eq!(count, LONG, "{result:?}");
        result.and(ends.client.shutdown_output().await)
    };
    let writing = async {
        pour(&mut ends.server, stream_of(LONG)).await?;
        ends.server.shutdown_output().await
    };
    let relay = copy_bidirectional(&mut ends.front, &mut ends.back);
    let (counts, (read, written)) = join(relay, join(reading, writing)).await;
    assert_eq!(read.and(written).and(counts)?, (0, LONG as u64));
    Ok(())
}
