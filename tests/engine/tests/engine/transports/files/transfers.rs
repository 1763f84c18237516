use std::io::{self, Read};
use std::time::Duration;

use loopgroup::codec::Lines;
use loopgroup::{ManualLoop, Pipeline, ServerBootstrap, Stream, sleep};
use support::{
    Journal, TestBackend, connect, eventually, file_of, on_every_backend, outcome, pattern, value,
};

use super::rig::{Invert, MIB, Obedient, PATHS, Path, Rig, inverted};

on_every_backend!(
    files_and_messages_arrive_in_order_and_are_counted,
    a_flush_covers_the_file_before_it_and_not_the_one_after,
    a_stream_and_its_half_send_files,
    a_graceful_shutdown_lets_a_file_finish,
    an_upgrade_keeps_a_queued_file_and_a_move_is_refused,
);

fn files_and_messages_arrive_in_order_and_are_counted(backend: &TestBackend) {
    let bytes = pattern(3 * MIB);
    for path in PATHS {
        let (mut rig, file) = (Rig::new(backend, path), file_of(&bytes));
        rig.channel.write("one").unwrap();
        rig.channel
            .write_file(file.clone(), 7..3 * MIB as u64)
            .unwrap();
        rig.channel.write("two").unwrap();
        rig.order(move |ctx| {
            ctx.write_file(file.clone(), 5..5)?;
            ctx.write_file(file.clone(), 100..103)?;
            ctx.write_file(file, 0..70_000)?;
            ctx.write("three")?;
            ctx.close();
            Ok(())
        });
        let parts: [&[u8]; 6] = [
            b"one\n",
            &bytes[7..],
            b"two\n",
            &bytes[100..103],
            &bytes[..70_000],
            b"three\n",
        ];
        eventually("the file to count as queued", || {
            rig.group.metrics().bytes_queued() > MIB as u64
        });
        assert!(!rig.channel.is_writable());
        rig.expect(&parts.concat());
        assert_eq!(rig.read_to_end(), Ok(0));
        drop(rig.client);
        assert!(value(rig.channel.closed()).is_clean());
        let metrics = rig.group.metrics();
        assert_eq!(metrics.bytes_sent(), parts.concat().len() as u64);
        assert_eq!(metrics.bytes_queued(), 0);
    }
}

fn a_flush_covers_the_file_before_it_and_not_the_one_after(backend: &TestBackend) {
    let bytes = pattern(2 * MIB);
    for path in PATHS {
        let (mut rig, file) = (Rig::new(backend, path), file_of(&bytes));
        let [first, second] = [(); 2].map(|()| {
            rig.channel
                .write_file(file.clone(), 0..2 * MIB as u64)
                .unwrap();
            rig.channel.flush()
        });
        rig.expect(&bytes[..1000]);
        assert!(!first.is_done());
        rig.expect(&bytes[1000..]);
        value(first);
        assert!(!second.is_done());
        rig.expect(&bytes);
        value(second);
        value(rig.channel.writable());
    }
}

/// Sends `<`, the file twice, and `>`.
async fn send_twice(mut stream: Stream, bytes: &[u8], path: Path) -> io::Result<()> {
    let (file, len) = (file_of(bytes), bytes.len() as u64);
    if path == Path::Staged {
        stream.add_stage(Invert(None));
    }
    stream.send("<").await?;
    stream.send_file(file.clone(), 0..len).await?;
    let (_, mut writer) = stream.split();
    writer.send_file(file, 0..len).await?;
    writer.send(">").await
}

fn twice(bytes: &[u8], path: Path) -> Vec<u8> {
    let plain = [b"<", bytes, bytes, b">"].concat();
    match path {
        Path::Direct => plain,
        Path::Staged => inverted(&plain),
    }
}

fn a_stream_and_its_half_send_files(backend: &TestBackend) {
    let group = backend.group(1);
    for path in PATHS {
        let server = ServerBootstrap::new(&group, &group)
            .child_stream(async move |stream| send_twice(stream, &pattern(3 * MIB), path).await)
            .bind("127.0.0.1:0")
            .unwrap();
        let mut received = Vec::new();
        connect(&server).read_to_end(&mut received).unwrap();
        assert!(received == twice(&pattern(3 * MIB), path), "{path:?}");
    }
}

#[test]
fn a_simulation_sends_files_to_a_slow_reader_alike_each_time() {
    let reads = |seed, path| {
        let mut simulation = ManualLoop::simulation(seed);
        ServerBootstrap::new(&simulation, &simulation)
            .child_stream(async move |stream| send_twice(stream, &pattern(400_000), path).await)
            .bind("memory:files")
            .unwrap();
        let client = async {
            let (mut stream, mut reads) = (Stream::connect("memory:files").await?, Vec::new());
            while let Some(bytes) = stream.recv().await? {
                reads.push(bytes.to_vec());
                sleep(Duration::from_millis(10)).await;
            }
            io::Result::Ok(reads)
        };
        simulation.run_until(client).unwrap().unwrap()
    };
    for (seed, path) in (1..).zip(PATHS) {
        let first = reads(seed, path);
        assert!(first.concat() == twice(&pattern(400_000), path));
        assert!(first == reads(seed, path));
    }
}

fn a_graceful_shutdown_lets_a_file_finish(backend: &TestBackend) {
    let bytes = pattern(2 * MIB);
    for path in PATHS {
        let mut rig = Rig::new(backend, path);
        rig.channel
            .write_file(file_of(&bytes), 0..2 * MIB as u64)
            .unwrap();
        rig.expect(&bytes[..10]);
        let report = rig.group.shutdown_gracefully();
        rig.expect(&bytes[10..]);
        assert_eq!(rig.read_to_end(), Ok(0));
        drop(rig.client);
        assert!(value(report).is_clean());
    }
}

fn an_upgrade_keeps_a_queued_file_and_a_move_is_refused(backend: &TestBackend) {
    let bytes = pattern(2 * MIB);
    for path in PATHS {
        let (mut rig, upgraded) = (Rig::new(backend, path), Journal::new());
        let (file, handler) = (file_of(&bytes), Obedient(upgraded.clone()));
        rig.order(move |ctx| {
            ctx.write_file(file, 0..2 * MIB as u64)?;
            ctx.upgrade(Pipeline::new().stage(Lines::new(80)).movable(handler));
            Ok(())
        });
        upgraded.await_entry().write("after").unwrap();
        let is_other = |it: &&loopgroup::EventLoop| it.index() != rig.channel.event_loop().index();
        let other = rig.group.loops().iter().find(is_other).unwrap().clone();
        let refusal = outcome(rig.channel.migrate(&other)).unwrap_err();
        assert!(refusal.to_string().contains("sending a file"), "{refusal}");
        rig.expect(&[&bytes[..], b"after\n"].concat());
        value(rig.channel.migrate(&other));
    }
}

/// The system may keep the pages all the same, as tmpfs does.
#[cfg(target_os = "linux")]
#[test]
fn a_file_with_a_gap_in_the_page_cache_arrives_whole() {
    use std::os::fd::AsRawFd;

    let (bytes, group) = (
        pattern(12 * MIB),
        loopgroup::EventLoopGroup::new(1).unwrap(),
    );
    let (mut rig, file) = (
        Rig::with(group, Path::Direct, Default::default()),
        file_of(&bytes),
    );
    file.sync_all().unwrap();
    let evict = || {
        // SAFETY: The call takes no pointer.
        unsafe {
            libc::posix_fadvise(
                file.as_raw_fd(),
                4 << 20,
                4 << 20,
                libc::POSIX_FADV_DONTNEED,
            )
        }
    };
    assert!(loopgroup_core::file::is_cached(&file, 0, 12 * MIB));
    assert_eq!(evict(), 0);
    if loopgroup_core::file::is_cached(&file, 0, 12 * MIB) {
        eprintln!("SKIPPED the gap: this file system keeps its pages");
    }
    rig.channel.write_file(file, 0..12 * MIB as u64).unwrap();
    rig.expect(&bytes);
}
