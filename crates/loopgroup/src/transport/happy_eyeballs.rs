//! Races the addresses of a name, as RFC 8305 describes, so that a dead one costs little time.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::event_loop::{now, sleep};

/// How long an attempt has before the next one joins it. RFC 8305 recommends this value.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// Each attempt takes a descriptor, and a name server can answer with thousands of addresses.
const MAX_ATTEMPTS_AT_ONCE: usize = 8;

/// The result of the first `connect` that succeeds. The others are dropped.
///
/// `connect` gets an address and what is left of `limit`, and must fail once that has passed.
pub(super) async fn first_to_connect<T, F: Future<Output = io::Result<T>>>(
    addresses: Vec<SocketAddr>,
    limit: Duration,
    connect: impl Fn(SocketAddr, Duration) -> F,
) -> io::Result<T> {
    let (began, mut untried) = (now(), alternate_families(addresses));
    let mut race = Race {
        attempts: VecDeque::new(),
        failures: Vec::new(),
    };
    loop {
        let mut delay = None;
        if let Some(address) = untried.pop_front() {
            let left = limit.saturating_sub(now() - began);
            race.add(address, connect(address, left));
            // Under a short limit the attempts come sooner, so that every address gets one.
            let share = left / (untried.len() + 1).try_into().unwrap_or(u32::MAX);
            delay = (!untried.is_empty()).then(|| sleep(ATTEMPT_DELAY.min(share)));
        } else if race.attempts.is_empty() {
            return Err(race.into_error());
        }
        // A failure, or the end of the delay, starts the next attempt.
        let winner = poll_fn(|cx| match (race.poll_next(cx), &mut delay) {
            (Poll::Pending, Some(delay)) => Pin::new(delay).poll(cx).map(|()| None),
            (polled, _) => polled,
        });
        if let Some(connected) = winner.await {
            return Ok(connected);
        }
    }
}

/// Lets IPv6 and IPv4 take turns, since a broken network usually kills a whole family. The first
/// address stays first, and each family keeps its order.
fn alternate_families(addresses: Vec<SocketAddr>) -> VecDeque<SocketAddr> {
    let preferred = addresses.first().map(SocketAddr::is_ipv6);
    let (mut first, mut second): (VecDeque<_>, VecDeque<_>) = addresses
        .into_iter()
        .partition(|it| Some(it.is_ipv6()) == preferred);
    let mut ordered = VecDeque::new();
    while !first.is_empty() || !second.is_empty() {
        ordered.extend(first.pop_front().into_iter().chain(second.pop_front()));
    }
    ordered
}

struct Race<F> {
    /// Those that are under way, oldest first.
    attempts: VecDeque<(SocketAddr, Pin<Box<F>>)>,
    failures: Vec<(SocketAddr, io::Error)>,
}

impl<T, F: Future<Output = io::Result<T>>> Race<F> {
    fn add(&mut self, address: SocketAddr, attempt: F) {
        if self.attempts.len() == MAX_ATTEMPTS_AT_ONCE
            && let Some((oldest, _)) = self.attempts.pop_front()
        {
            let why = "no answer before its place went to a later address";
            let error = io::Error::new(io::ErrorKind::TimedOut, why);
            self.failures.push((oldest, error));
        }
        self.attempts.push_back((address, Box::pin(attempt)));
    }

    /// Ready when an attempt has ended: with its connection, or with `None` if it failed.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        for (index, &mut (address, ref mut attempt)) in self.attempts.iter_mut().enumerate() {
            if let Poll::Ready(result) = attempt.as_mut().poll(cx) {
                self.attempts.remove(index);
                let note = |error| self.failures.push((address, error));
                return Poll::Ready(result.map_err(note).ok());
            }
        }
        Poll::Pending
    }

    /// It names every address and its cause, and is of the last failure's kind.
    fn into_error(self) -> io::Error {
        let Some((_, last)) = self.failures.last() else {
            return io::Error::new(io::ErrorKind::NotFound, "the name has no address");
        };
        let describe = |(address, error): &_| format!("{address}: {error}");
        let causes: Vec<_> = self.failures.iter().map(describe).collect();
        io::Error::new(last.kind(), causes.join("; "))
    }
}
