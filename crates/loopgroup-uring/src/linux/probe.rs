//! Finds out what the kernel can do, by asking it to.
//!
//! The opcode probe does not show flags. So each request is tried on a descriptor that is no
//! socket: a kernel that knows the flags gets as far as `ENOTSOCK`, and any other says `EINVAL`.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::diagnosis::Call;
use super::request::{NO_SOURCE, Request, Shots};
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
    let receive = |shots| Request::receive(NO_SOURCE, no_socket, shots);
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
