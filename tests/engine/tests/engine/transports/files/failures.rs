use std::io::ErrorKind::{ConnectionReset, TimedOut, UnexpectedEof};
use std::time::Duration;

use loopgroup::ChannelOptions;
use support::{TestBackend, file_of, on_every_backend, outcome, pattern, value};

use super::rig::{MIB, PATHS, Rig};

on_every_backend!(
    a_file_that_shrinks_resets_the_channel,
    a_reset_in_mid_file_fails_the_flush_and_frees_the_file,
    an_immediate_shutdown_resets_a_cut_file,
    a_peer_that_stops_reading_a_file_times_out,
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

    use loopgroup::{Source, Stream};

    support::alone(|| {
        // SAFETY: The default action is no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (ours, _) = UnixStream::pair().unwrap();
        let sent = loopgroup::block_on(async {
            let mut stream = Stream::adopt(Source::new(ours))?;
            stream.send_file(file_of(b"unwanted"), 0..8).await?;
            stream.flush().await
        });
        assert_eq!(
            sent.unwrap().unwrap_err().kind(),
            std::io::ErrorKind::BrokenPipe
        );
    });
}
