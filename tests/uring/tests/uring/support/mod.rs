//! What the tests are written with.

pub(crate) mod allocator;
pub(crate) mod kernel;
pub(crate) mod process;
mod rig;

use std::io::{self, Write};
use std::thread;

use loopgroup_core::{SelectorConfig, SelectorProvider};
use loopgroup_uring::{Feature, UringProvider};

pub(crate) use rig::{Link, PATIENCE, Rig, read_to_end};

pub(crate) const KIB: usize = 1024;
pub(crate) const MIB: usize = 1024 * KIB;

/// Runs `test`, unless `io_uring` does not open here, as in most containers.
pub(crate) fn with_io_uring(test: impl FnOnce()) {
    match UringProvider::new()
        .open(&SelectorConfig::default())
        .map(drop)
    {
        Ok(()) => test(),
        Err(error) => skip(&error.to_string()),
    }
}

/// Runs `test` on the features of today's kernel, and on those of four older ones.
pub(crate) fn on_each_generation(test: impl Fn(UringProvider)) {
    with_io_uring(|| {
        for provider in [
            UringProvider::new(),
            linux_6_12(),
            linux_6_1(),
            linux_6_0(),
            linux_5_19(),
        ] {
            println!("on {provider:?}");
            test(provider);
        }
    });
}

fn linux_6_12() -> UringProvider {
    UringProvider::new().without(Feature::ReceiveLimit)
}

pub(crate) fn linux_6_1() -> UringProvider {
    linux_6_12().without(Feature::IncrementalBuffers)
}

fn linux_6_0() -> UringProvider {
    linux_6_1().without(Feature::DeferTaskRun)
}

pub(crate) fn linux_5_19() -> UringProvider {
    linux_6_0().without(Feature::MultishotReceive)
}

pub(crate) fn skip(why: &str) {
    let test = thread::current();
    let line = format!("SKIPPED {}: {why}\n", test.name().unwrap_or_default());
    // The test harness would swallow `eprintln!`, since the test passes.
    io::stderr().write_all(line.as_bytes()).unwrap();
}

/// The first `len` bytes of a stream in which a gap, a repeat or the allocator's poison shows.
pub(crate) fn numbered(len: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..251).repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

#[track_caller]
pub(crate) fn assert_numbered(bytes: &[u8], len: usize) {
    assert_eq!(bytes.len(), len, "bytes were lost or repeated");
    assert!(bytes == numbered(len), "the bytes are not the ones sent");
}
