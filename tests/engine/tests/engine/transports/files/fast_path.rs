//! Linux's `sendfile` is really used, takes its turn, and can be done without.

use std::{io, thread};

use libc::{EPERM, SYS_openat, SYS_prctl, SYS_pread64, SYS_sendfile};
use loopgroup::{Capability, ServerBootstrap};
use support::{TestBackend, alone, connect, file_of, on_every_backend, pattern};

use super::rig::{MIB, Path, Rig};
use crate::group::deny;
use crate::props::MS;
use crate::transports::kit::skip;

on_every_backend!(
    a_cached_file_is_never_read_into_the_process,
    where_sendfile_is_denied_a_file_is_read,
    a_huge_file_takes_its_turn,
);

fn sends_whole_without(backend: &TestBackend, call: libc::c_long) {
    alone(|| {
        deny(call, EPERM);
        let mut rig = Rig::new(backend, Path::Direct);
        let bytes = pattern(3 * MIB);
        let file = file_of(&bytes);
        rig.channel.write_file(file, 0..3 * MIB as u64).unwrap();
        rig.expect(&bytes);
    });
}

fn a_cached_file_is_never_read_into_the_process(backend: &TestBackend) {
    let capabilities = backend.group(1).backend().capabilities().to_vec();
    if !capabilities.contains(&Capability::SendFile) {
        return skip("this backend sends no files");
    }
    sends_whole_without(backend, SYS_pread64);
}

fn where_sendfile_is_denied_a_file_is_read(backend: &TestBackend) {
    sends_whole_without(backend, SYS_sendfile);
}

fn a_huge_file_takes_its_turn(backend: &TestBackend) {
    const LEN: u64 = 16 * MIB as u64;
    let mut manual = backend.builder().build_manual().unwrap();
    let file = file_of(&vec![7; LEN as usize]);
    let server = ServerBootstrap::new(&manual, &manual)
        .child_stream(async move |mut stream| stream.send_file(file.clone(), 0..LEN).await)
        .bind("127.0.0.1:0");
    let mut client = connect(&server.unwrap());
    let reader = thread::spawn(move || io::copy(&mut client, &mut io::sink()));
    let mut sent = 0;
    while !reader.is_finished() {
        manual.run_once(MS);
        let now = manual.metrics().bytes_sent();
        // One call for an event, and one at the end of the turn.
        assert!(
            now - sent <= 4 * MIB as u64,
            "{} bytes in a turn",
            now - sent
        );
        sent = now;
    }
    assert_eq!(reader.join().unwrap().unwrap(), LEN);
}

/// As for a server that has dropped its privileges, on a kernel before 6.4.
#[test]
fn the_page_cache_can_be_asked_without_proc() {
    alone(|| {
        let file = file_of(b"cached");
        #[cfg(target_arch = "x86_64")]
        deny(libc::SYS_open, EPERM);
        deny(SYS_openat, EPERM);
        deny(SYS_prctl, EPERM);
        assert!(loopgroup_core::file::is_cached(&file, 0, 6));
    });
}
