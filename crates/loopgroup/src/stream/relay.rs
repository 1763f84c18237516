//! Joins two streams, and resets both unless both end in order.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::control::StreamControl;
use super::owner::Owner;
use super::reading::Current;
use super::route::{Failure, Route};
use super::whole::Stream;
use crate::codec::IdleEvent;
use crate::connection::{CloseReason, OutputPhase};
use crate::event_loop::sleep;

/// No event tells that a peer has acknowledged bytes, so a failed relay looks at these intervals.
const FIRST_CHECK: Duration = Duration::from_millis(1);
const LATEST_CHECK: Duration = Duration::from_millis(64);

/// Passes what each stream receives on to the other, until both have ended. Returns the counts of
/// bytes from `a` to `b`, and from `b` to `a`.
///
/// Input that was left unread goes first. A peer that reads slowly holds the other back, and one
/// that ends its output has the other's input ended, and can still get an answer.
///
/// Between two sockets, on a backend with [`Capability::Splice`](crate::Capability::Splice), large
/// transfers never enter the process. With a stage other than [`Idle`](crate::codec::Idle), and
/// everywhere else, the bytes are copied, with the same result.
///
/// ```no_run
/// use std::time::Duration;
/// use loopgroup::{Stream, codec::Idle, copy_bidirectional};
///
/// async fn tunnel(mut client: Stream) -> std::io::Result<()> {
///     let mut upstream = Stream::connect("127.0.0.1:5432").await?;
///     client.add_stage(Idle::new().on_all(Duration::from_secs(300)));
///     let (sent, received) = copy_bidirectional(&mut client, &mut upstream).await?;
///     println!("{sent} bytes up, {received} down");
///     Ok(())
/// }
/// ```
///
/// # Errors
///
/// If either stream fails as in [`recv`](Stream::recv) or [`send`](Stream::send), which includes
/// the write timeout and a shutdown that it does not [outlast](Stream::outlast_shutdown); or as
/// `TimedOut`, if either has an `Idle` stage that fires. Both streams are then reset, so that no
/// peer takes a cut stream for a whole one. The other peer first gets what came before the failure,
/// if it goes on reading, within the times of its [`linger`](crate::ChannelOptions::linger).
///
/// # Cancel safety
///
/// Dropping the future before it is done resets both streams.
#[doc(alias("spliceTo", "splice", "relay", "proxy"))]
pub fn copy_bidirectional<'a>(
    a: &'a mut Stream,
    b: &'a mut Stream,
) -> impl Future<Output = io::Result<(u64, u64)>> + 'a {
    // Made outside the future, so that it is dropped even if that is never polled.
    let mut relay = Relay {
        routes: [
            Route::new(&a.owner, &b.owner),
            Route::new(&b.owner, &a.owner),
        ],
        currents: [&mut a.current, &mut b.current],
        reset_for: Some(CloseReason::Aborted),
    };
    for route in &relay.routes {
        // A stage's error would otherwise end the stream in order, before the relay hears of it.
        route.from.endpoint().connection().reset_on_failure();
        // A silence that came before the relay is none of its business.
        take_idle_event(&route.from);
    }
    async move {
        let Err((culprit, error)) = poll_fn(|cx| relay.poll(cx)).await else {
            relay.reset_for = None;
            return Ok((relay.routes[0].count(), relay.routes[1].count()));
        };
        let reason = CloseReason::from(error);
        relay.reset_for = Some(reason.clone());
        relay.deliver_last_bytes(culprit).await;
        Err(reason.to_error())
    }
}

/// Each stream is known by the index of the route that reads it.
struct Relay<'a> {
    routes: [Rc<Route>; 2],
    currents: [&'a mut Current; 2],
    /// `None` once both streams have ended in order.
    reset_for: Option<CloseReason>,
}

impl Relay<'_> {
    /// An error comes with the stream that has failed.
    fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<(), (usize, io::Error)>> {
        let mut has_ended = true;
        for (index, route) in self.routes.iter().enumerate() {
            match route.poll(self.currents[index], cx) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(Failure::Reading(error))) => {
                    return Poll::Ready(Err((index, error)));
                }
                Poll::Ready(Err(Failure::Writing(error))) => {
                    return Poll::Ready(Err((1 - index, error)));
                }
                Poll::Pending => has_ended = false,
            }
        }
        if has_ended {
            return Poll::Ready(Ok(()));
        }
        for (index, route) in self.routes.iter().enumerate() {
            let stream = &route.from;
            if take_idle_event(stream) {
                let error = io::Error::new(io::ErrorKind::TimedOut, "the relay has been idle");
                return Poll::Ready(Err((index, error)));
            }
            stream.0.consumer.wait_for_notices(stream.endpoint(), cx);
        }
        Poll::Pending
    }

    /// A reset destroys what the system has yet to deliver. So it waits for the other peer to take
    /// what `culprit` had sent, which may be the answer that explains the failure.
    async fn deliver_last_bytes(&mut self, culprit: usize) {
        let (route, current) = (&self.routes[culprit], &mut *self.currents[culprit]);
        let (endpoint, peer) = (route.to.endpoint(), StreamControl(route.to.0.clone()));
        let limits = endpoint.connection().limits().clone();
        let began = endpoint.reactor.now();
        // Only a connection that is dead has a last byte.
        let mut has_more = has_failed(&route.from);
        let (mut acknowledged, mut last_progress) = (peer.acknowledged(), began);
        let mut interval = FIRST_CHECK;
        loop {
            let mut check = pin!(sleep(interval));
            let is_delivered = poll_fn(|cx| {
                has_more = has_more && route.poll_bytes(current, cx).is_pending();
                if has_failed(&route.to) || !has_more && peer.unacknowledged() == 0 {
                    return Poll::Ready(true);
                }
                check.as_mut().poll(cx).map(|()| false)
            });
            if is_delivered.await {
                return;
            }
            let now = endpoint.reactor.now();
            if peer.acknowledged() > acknowledged {
                (acknowledged, last_progress) = (peer.acknowledged(), now);
            }
            let silence_end = last_progress.after(limits.linger_silence);
            if now >= silence_end.min(began.after(limits.linger_limit)) {
                return;
            }
            interval = LATEST_CHECK.min(2 * interval);
        }
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        if let Some(reason) = &self.reset_for {
            for route in &self.routes {
                route.from.0.abort(reason.clone());
            }
        }
    }
}

fn has_failed(stream: &Owner) -> bool {
    stream.endpoint().connection().output_phase() == OutputPhase::Failed
}

/// Removes the stream's idle events, and returns whether it had any.
fn take_idle_event(stream: &Owner) -> bool {
    stream.0.consumer.listeners.get().is_some_and(|listeners| {
        let mut events = listeners.events.borrow_mut();
        let count = events.len();
        events.retain(|event| event.downcast_ref::<IdleEvent>().is_none());
        events.len() < count
    })
}
