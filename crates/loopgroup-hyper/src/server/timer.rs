//! hyper's timer for one served connection.
//!
//! hyper sets it for the head of an HTTP/1 request, and for HTTP/2's pings. Both wait for the
//! client, so both go by [`Silence`].

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt::{Sleep, Timer};

use super::LONGEST_TIMEOUT;
use super::silence::Silence;
use super::status::Status;

pub(super) struct SilenceTimer(pub(super) Arc<Status>);

impl Timer for SilenceTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(self.now() + duration.min(LONGEST_TIMEOUT))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        Box::pin(Alarm {
            silence: Silence::until(self.0.peer, deadline),
            http2_reads: self.0.http2_reads(),
            status: self.0.clone(),
        })
    }

    fn now(&self) -> Instant {
        loopgroup::now()
    }

    fn reset(&self, sleep: &mut Pin<Box<dyn Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<Alarm>() {
            // HTTP/1 sets the same limit after every request. HTTP/2 has two, and seldom sets one.
            Some(mut alarm) if alarm.http2_reads == 0 => alarm.silence.restart_until(deadline),
            _ => *sleep = self.sleep_until(deadline),
        }
    }
}

struct Alarm {
    silence: Silence,
    status: Arc<Status>,
    /// The count at the last poll.
    http2_reads: usize,
}

impl Future for Alarm {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // The answer to a ping may be queued behind what the client is still sending.
        let reads = self.status.http2_reads();
        if std::mem::replace(&mut self.http2_reads, reads) != reads {
            self.silence.put_off();
        }
        Pin::new(&mut self.silence).poll(cx)
    }
}

impl Sleep for Alarm {}
