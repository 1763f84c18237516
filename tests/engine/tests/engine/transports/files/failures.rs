use std::io::ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, UnexpectedEof};
use std::io::{self, Read};
use std::time::Duration;

use loopgroup::{ChannelOptions, GroupHandle, ManualLoop, ServerBootstrap, Stream, sleep};
use support::{Journal, TestBackend, connect, file_of, on_every_backend, outcome, pattern, value};

use super::rig::{Invert, MIB, PATHS, Path, Rig, inverted};

on_every_backend!(
    a_file_that_shrinks_resets_the_channel,
    a_reset_in_mid_file_fails_the_flush_and_frees_the_file,
    an_immediate_shutdown_resets_a_cut_file,
    a_peer_that_stops_reading_a_file_times_out,
    a_reset_in_mid_file_is_never_the_end_of_input,
);

const LEN: usize = 4 * MIB;

/// The client has the first bytes of the file that is returned.
fn begin(rig: &mut Rig) -> std::sync::Arc<std::fs::File> {
    let file = file_of(&pattern(LEN));
    rig.channel.write_file(file.clone(), 0..LEN as u64).unwrap();
    rig.expect(&pattern(100));
    file
}

fn a_file_that_shrinks_resets_the_channel(backend: &TestBackend) {
    for path in PATHS {
        let mut rig = Rig::new(backend, path);
        begin(&mut rig).set_len(3 * MIB as u64).unwrap();
        rig.channel.close();
        assert_eq!(rig.read_to_end(), Err(ConnectionReset));
        let reason = value(rig.channel.closed());
        assert_eq!(reason.error().unwrap().kind(), UnexpectedEof, "{reason}");
    }
}

fn a_reset_in_mid_file_fails_the_flush_and_frees_the_file(backend: &TestBackend) {
    for path in PATHS {
        let mut rig = Rig::new(backend, path);
        let (file, flush) = (begin(&mut rig), rig.channel.flush());
        // With bytes unread, this is a reset.
        drop(rig.client);
        assert!(outcome(flush).is_err());
        assert!(!value(rig.channel.closed()).is_clean());
        assert_eq!(rig.group.metrics().bytes_queued(), 0);
        support::eventually("the file to be let go", || {
            std::sync::Arc::strong_count(&file) == 1
        });
    }
}

fn an_immediate_shutdown_resets_a_cut_file(backend: &TestBackend) {
    for path in PATHS {
        let mut rig = Rig::new(backend, path);
        begin(&mut rig);
        assert_eq!(value(rig.group.shutdown_now()).aborted_connections(), 1);
        assert_eq!(rig.read_to_end(), Err(ConnectionReset));
    }
}

fn a_peer_that_stops_reading_a_file_times_out(backend: &TestBackend) {
    for path in PATHS {
        let options = ChannelOptions::new().write_timeout(Duration::from_millis(100));
        let rig = Rig::with(backend.group(1), path, options);
        rig.channel
            .write_file(file_of(&pattern(LEN)), 0..LEN as u64)
            .unwrap();
        let reason = value(rig.channel.closed());
        assert_eq!(reason.error().unwrap().kind(), TimedOut, "{reason}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_to_a_vanished_reader_raises_no_sigpipe() {
    use std::os::unix::net::UnixStream;

    use loopgroup::Source;

    support::alone(|| {
        // SAFETY: The default action is no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (ours, _) = UnixStream::pair().unwrap();
        let sent = loopgroup::block_on(async {
            let mut stream = Stream::adopt(Source::new(ours))?;
            stream.send_file(file_of(b"unwanted"), 0..8).await?;
            stream.flush().await
        });
        assert_eq!(sent.unwrap().unwrap_err().kind(), BrokenPipe);
    });
}

/// The reset must come in the middle of a `sendfile`, which only many tries make likely.
fn a_reset_in_mid_file_is_never_the_end_of_input(backend: &TestBackend) {
    let (group, ends, file) = (backend.group(1), Journal::new(), file_of(&pattern(LEN)));
    let journal = ends.clone();
    let server = ServerBootstrap::new(&group, &group).child_stream(async move |mut stream| {
        for _ in 0..8 {
            stream.channel().write_file(file.clone(), 0..LEN as u64)?;
        }
        journal.note(stream.recv().await.map_err(|it| it.kind()));
        Ok(())
    });
    let server = server.bind("127.0.0.1:0").unwrap();
    for round in 1..=40 {
        let mut client = connect(&server);
        client.read_exact(&mut vec![0; round * 10_000]).unwrap();
        let linger = socket2::SockRef::from(&client).set_linger(Some(Duration::ZERO));
        drop((linger.unwrap(), client));
        // The first failure stays. It is a send's broken pipe if a receive has taken the reset.
        let end = ends.await_entry();
        assert!(matches!(end, Err(ConnectionReset | BrokenPipe)), "{end:?}");
    }
}

/// A simulated server sends a file to a client that reads slowly, until `cut` ends that. Returns
/// the bytes that came, how they ended, and how the server's flush did.
fn cut_in_simulation(
    path: Path,
    cut: fn(&Stream, &GroupHandle),
) -> (Vec<u8>, io::Result<()>, io::Result<()>) {
    let (mut simulation, flushes) = (ManualLoop::simulation(7), Journal::new());
    let (journal, group) = (flushes.clone(), GroupHandle::clone(&simulation));
    let server = ServerBootstrap::new(&group, &group).child_stream(async move |mut stream| {
        stream.add_stage((path == Path::Staged).then_some(Invert(None)));
        stream
            .send_file(file_of(&pattern(MIB)), 0..MIB as u64)
            .await?;
        journal.note(stream.flush().await);
        Ok(())
    });
    server.bind("memory:files").unwrap();
    let (bytes, end) = simulation
        .run_until(async {
            let (mut stream, mut all) =
                (Stream::connect("memory:files").await.unwrap(), Vec::new());
            stream.outlast_shutdown();
            loop {
                match stream.recv().await {
                    Ok(Some(bytes)) => all.extend_from_slice(&bytes),
                    end => return (all, end.map(drop)),
                }
                if all.len() > 100_000 {
                    cut(&stream, &group);
                }
                sleep(Duration::from_micros(10)).await;
            }
        })
        .unwrap();
    drop(simulation);
    let bytes = match path {
        Path::Direct => bytes,
        Path::Staged => inverted(&bytes),
    };
    (bytes, end, flushes.await_entry())
}

#[test]
fn in_a_simulation_a_reset_fails_a_files_flush() {
    for path in PATHS {
        let (bytes, end, flush) = cut_in_simulation(path, |stream, _| stream.control().abort());
        assert!(bytes.len() < MIB && bytes == pattern(bytes.len()));
        assert!(end.is_err());
        assert_eq!(flush.unwrap_err().kind(), ConnectionReset);
    }
}

#[test]
fn in_a_simulation_a_graceful_shutdown_lets_a_file_finish() {
    for path in PATHS {
        let (bytes, end, flush) =
            cut_in_simulation(path, |_, group| _ = group.shutdown_gracefully());
        assert!(bytes == pattern(MIB));
        end.and(flush).unwrap();
    }
}
