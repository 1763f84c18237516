use std::io::ErrorKind::{InvalidInput, QuotaExceeded};
use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use loopgroup::codec::Lines;
use loopgroup::{ChannelOptions, Pipeline, ServerBootstrap, yield_now};
use support::{Journal, TestBackend, file_of, on_every_backend, pattern, value};

use super::rig::{MIB, PATHS, Path, Rig};
use crate::script::{Script, bare, serve};
use crate::transports::kit::{pair, run};

on_every_backend!(
    a_file_counts_for_no_cap_on_memory,
    a_channel_holds_at_most_64_files,
    a_stream_that_closes_behind_a_file_still_limits_its_input,
    a_file_above_the_cap_pauses_no_input,
    a_file_does_not_wait_for_blocking_jobs,
    a_queued_file_makes_no_stage_decode_ahead,
);

fn a_file_counts_for_no_cap_on_memory(backend: &TestBackend) {
    let bytes = pattern(4 * MIB);
    for path in PATHS {
        let group = backend
            .builder()
            .threads(1)
            .max_queued(MIB)
            .build()
            .unwrap();
        let mut rig = Rig::with(group, path, ChannelOptions::new().max_queued(MIB / 2));
        let (file, queued) = (file_of(&bytes), Journal::new());
        let journal = queued.clone();
        rig.order(move |ctx| {
            ctx.write_file(file, 0..4 * MIB as u64)?;
            ctx.write("handler")?;
            journal.note(ctx.queued());
            Ok(())
        });
        assert_eq!(queued.await_entry(), 4 * MIB + 8);
        rig.expect(&bytes[..MIB]);
        rig.channel.write("handle").unwrap();
        rig.expect(&[&bytes[MIB..], b"handler\nhandle\n"].concat());
    }
}

fn a_channel_holds_at_most_64_files(backend: &TestBackend) {
    for path in PATHS {
        let (mut rig, notes) = (Rig::new(backend, path), Journal::new());
        let (file, journal) = (file_of(b"x"), notes.clone());
        let reversed = rig
            .channel
            .write_file(file.clone(), Range { start: 1, end: 0 });
        assert_eq!(reversed.unwrap_err().kind(), InvalidInput);
        rig.order(move |ctx| {
            let channel = ctx.channel();
            for count in 1..=64 {
                ctx.write_file(file.clone(), 0..1)?;
                assert_eq!(ctx.is_writable(), count < 16);
            }
            journal.note(ctx.write_file(file.clone(), 0..1).unwrap_err().kind());
            journal.note(channel.write_file(file, 0..1).unwrap_err().kind());
            Ok(())
        });
        assert_eq!(notes.await_entries(2), [QuotaExceeded; 2]);
        rig.expect(&[b'x'; 64]);
    }
}

fn a_stream_that_closes_behind_a_file_still_limits_its_input(backend: &TestBackend) {
    let group = backend.group(1);
    let server = ServerBootstrap::new(&group, &group)
        .child_options(ChannelOptions::new().send_buffer_size(64 << 10))
        .child_stream(async |mut stream| {
            stream
                .send_file(file_of(&pattern(2 * MIB)), 0..2 * MIB as u64)
                .await?;
            stream.channel().close();
            std::future::pending().await
        })
        .bind("127.0.0.1:0")
        .unwrap();
    let mut client = support::connect(&server);
    client
        .set_write_timeout(Some(Duration::from_millis(200)))
        .unwrap();
    assert!(client.write_all(&vec![0; 64 * MIB]).is_err());
    assert!(group.metrics().bytes_received() < 4 * MIB as u64);
    group.shutdown_now();
}

fn a_file_above_the_cap_pauses_no_input(backend: &TestBackend) {
    let (group, channels, reads) = (backend.group(1), Journal::new(), Journal::new());
    let options = ChannelOptions::new().max_queued(MIB / 2);
    let (opened, read) = (channels.clone(), reads.clone());
    let server = serve(&group, options.send_buffer_size(64 << 10), move || {
        let read = read.clone();
        bare(
            Script::new()
                .noting_channel(&opened)
                .on_read(move |ctx, _| {
                    read.note(());
                    ctx.write("pong")
                }),
        )
    });
    let (mut client, channel) = (support::connect(&server), channels.await_entry());
    let file = file_of(&pattern(4 * MIB));
    channel.write_file(file, 0..4 * MIB as u64).unwrap();
    for _ in 0..3 {
        client.write_all(b"?").unwrap();
        reads.await_entry();
    }
    channel.abort();
}

fn a_file_does_not_wait_for_blocking_jobs(backend: &TestBackend) {
    let builder = backend.builder().threads(1).blocking_threads(1);
    let mut rig = Rig::with(
        builder.build().unwrap(),
        Path::Staged,
        ChannelOptions::new(),
    );
    let channel = rig.channel.clone();
    let job = rig.group.next().spawn_blocking(move || {
        channel.write_file(file_of(&pattern(MIB)), 0..MIB as u64)?;
        io::Result::Ok(channel.flush().wait()?)
    });
    rig.expect(&pattern(MIB));
    value(job.unwrap()).unwrap();
}

fn a_queued_file_makes_no_stage_decode_ahead(backend: &TestBackend) {
    run(backend, async |group| {
        let (mut client, mut served) = pair(group, "memory:files", ChannelOptions::new()).await?;
        served
            .send_file(file_of(&pattern(4 * MIB)), 0..4 * MIB as u64)
            .await?;
        let mut lines = served.framed(Pipeline::new().stage(Lines::new(80)));
        client.send("head\nbody\n").await?;
        assert_eq!(lines.recv().await?.unwrap(), "head");
        for _ in 0..10 {
            yield_now().await;
        }
        assert_eq!(lines.into_inner().unwrap().recv().await?.unwrap(), "body\n");
        client.abort();
        Ok(())
    });
}
