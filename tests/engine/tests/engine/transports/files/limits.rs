use std::io::ErrorKind::{InvalidInput, QuotaExceeded};
use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use loopgroup::{ChannelOptions, ServerBootstrap};
use support::{Journal, TestBackend, file_of, on_every_backend, pattern};

use super::rig::{MIB, PATHS, Rig};

on_every_backend!(
    a_file_counts_for_no_cap_on_memory,
    a_channel_holds_at_most_64_files,
    a_stream_that_closes_behind_a_file_still_limits_its_input,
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
