//! Finds out what the kernel can do, by asking it to.
//!
//! The opcode probe does not show flags. So each request is tried on a descriptor that is no
//! socket: a kernel that knows the flags gets as far as `ENOTSOCK`, and any other says `EINVAL`.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::diagnosis::Call;
use super::request::{Group, NO_SOURCE, Request, Shots};
use super::ring::Ring;
use crate::{Feature, UringProvider};

const PATIENCE: Duration = Duration::from_secs(1);
/// What one multishot receive may deliver, give or take a buffer.
const LIMITED: Shots = Shots::UpTo(256 * 1024);

/// The best kind of receive that both the kernel and the settings allow.
pub(super) fn probe(
    ring: &mut Ring,
    settings: &UringProvider,
    no_socket: BorrowedFd<'_>,
) -> io::Result<Shots> {
    let receive = |shots| Request::receive(NO_SOURCE, no_socket, shots, Group::Whole);
    if !knows(ring, receive(Shots::One))? {
        let why = "the kernel does not receive through io_uring; a security policy may forbid it";
        return Err(io::Error::new(io::ErrorKind::Unsupported, why));
    }
    let mut has =
        |feature, request| io::Result::Ok(settings.allows(feature) && knows(ring, request)?);
    Ok(if !has(Feature::MultishotReceive, receive(Shots::Many))? {
        Shots::One
    } else if has(Feature::ReceiveLimit, receive(LIMITED))? {
        LIMITED
    } else {
        Shots::Many
    })
}

fn knows(ring: &mut Ring, request: Request) -> io::Result<bool> {
    ring.push(request);
    let mut completions = VecDeque::new();
    let deadline = Instant::now() + PATIENCE;
    loop {
        // The clock is read first, so that a thread that was held up still gets its turn.
        let left = deadline.saturating_duration_since(Instant::now());
        ring.turn(Some(left), &mut completions)?;
        if let Some(completion) = completions.pop_front() {
            return Ok(completion.result() == Err(libc::ENOTSOCK));
        }
        if left.is_zero() {
            let why = "no request completes; a seccomp filter may be faking the call";
            return Err(Call::Enter.failed(io::Error::new(io::ErrorKind::TimedOut, why)));
        }
    }
}

/// Whether the kernel posts completions in the order in which it filled a packed buffer. One that
/// does not would give a stream another's bytes. No request can show that, so the version must.
pub(super) fn can_pack() -> bool {
    keeps_order(&rustix::system::uname().release().to_string_lossy())
}

/// Two faults of order were mended in Linux 6.15, and both by 6.12.31.
fn keeps_order(release: &str) -> bool {
    let numbers = release.split(|it: char| !it.is_ascii_digit()).take(3);
    let version: Vec<u32> = numbers.map_while(|it| it.parse().ok()).collect();
    match version[..] {
        [6, 12, patch] => patch >= 31,
        [major, minor, ..] => (major, minor) >= (6, 15),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::keeps_order;

    #[test]
    fn only_a_kernel_that_keeps_completions_in_order_packs() {
        let sound = [
            "6.12.31",
            "6.12.43+deb13-amd64",
            "6.15.0",
            "6.17",
            "7.0.1-arch1",
        ];
        assert_eq!(sound.map(keeps_order), [true; 5]);
        let unsound = [
            "6.12.30",
            "6.12.0-55.el10",
            "6.14.0-37-generic",
            "5.19.17",
            "6",
            "",
        ];
        assert_eq!(unsound.map(keeps_order), [false; 6]);
    }
}
