//! Codecs in `async` code.

use std::io::ErrorKind::*;

use loopgroup::codec::{Idle, IdleEvent, Lines, Utf8};
use loopgroup::{Framed, Pipeline, Stream};
use support::{TestBackend, on_every_backend};

use super::kit::{assert_fails, at_once, on_each_wire, read_to_end};
use crate::props::MS;

on_every_backend!(
    frames_go_both_ways_and_a_cancelled_read_loses_no_part_of_one,
    a_bad_frame_is_an_error_after_which_reading_goes_on,
    going_back_to_bytes_begins_behind_the_last_frame_read,
    a_framed_streams_handle_writes_through_its_stages_in_order,
    a_framed_stream_gets_the_events_of_its_stages,
);

fn lines(stream: Stream) -> Framed<String, String> {
    stream.framed(Pipeline::new().stage(Lines::new(8)).stage(Utf8::new()))
}

fn frames_go_both_ways_and_a_cancelled_read_loses_no_part_of_one(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, served| {
        let mut served = lines(served);
        client.send("one\r\ntw").await?;
        assert_eq!(served.recv().await?.unwrap(), "one");
        assert!(at_once(served.recv()).await.is_none());
        client
            .send("o\n".to_owned() + &"x\n".repeat(100_000))
            .await?;
        assert_eq!(served.recv().await?.unwrap(), "two");
        for _ in 0..100_000 {
            assert_eq!(served.recv().await?.unwrap(), "x");
        }
        client.shutdown_output().await?;
        assert_eq!(served.recv().await?, None);
        assert_fails(served.send("a\nb").await, InvalidInput, &[]);
        served.send("bye").await?;
        drop(served);
        assert_eq!(read_to_end(&mut client).await?, b"bye\n");
        Ok(())
    });
}

fn a_bad_frame_is_an_error_after_which_reading_goes_on(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, served| {
        let mut served = lines(served);
        client.send("far too long\nshort\n").await?;
        assert_fails(served.recv().await, InvalidData, &[]);
        assert_eq!(served.recv().await?.unwrap(), "short");
        client.abort();
        assert_fails(served.recv().await, ConnectionReset, &[]);
        Ok(())
    });
}

fn going_back_to_bytes_begins_behind_the_last_frame_read(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, served| {
        let mut served = lines(served);
        client.send("head\nthe\nbody").await?;
        client.shutdown_output().await?;
        assert_eq!(served.recv().await?.unwrap(), "head");
        served.send("go on").await?;
        served.flush().await?;
        let mut served = served.into_inner().unwrap();
        served.send("raw").await?;
        assert_eq!(read_to_end(&mut served).await?, b"the\nbody");
        drop(served);
        assert_eq!(read_to_end(&mut client).await?, b"go on\nraw");
        Ok(())
    });
}

fn a_framed_streams_handle_writes_through_its_stages_in_order(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, served| {
        let of_bytes = served.channel();
        of_bytes.write("raw ")?;
        let mut served = lines(served);
        assert!(of_bytes.write("too late").is_err());
        served.channel().write("one")?;
        served.send("two").await?;
        served.channel().write("three")?;
        drop(served);
        assert_eq!(read_to_end(&mut client).await?, b"raw one\ntwo\nthree\n");
        Ok(())
    });
}

fn a_framed_stream_gets_the_events_of_its_stages(backend: &TestBackend) {
    on_each_wire(backend, async |_client, served| {
        let stages = Pipeline::new()
            .stage(Idle::new().on_read(MS))
            .stage(Lines::new(8));
        let event = served.framed(stages).next_event().await?;
        assert!(event.unwrap().is::<IdleEvent>());
        Ok(())
    });
}
