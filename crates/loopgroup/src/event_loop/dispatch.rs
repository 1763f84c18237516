//! The step of a turn that gives the selector's events to their drivers.

use loopgroup_core::{Event, Token};

use super::budget::Budget;
use super::catch_up::CatchUp;
use super::reactor::Reactor;
use super::sources::Pass;

/// From this size on, what a read causes one or two other connections to send is sent at once.
/// Batching would save little, and the bytes would leave the cache while more pile up behind them.
const LARGE_READ: usize = 16 * 1024;

impl Reactor {
    /// Returns the count of events, and whether the selector may have more.
    pub(super) fn dispatch_events(&self, catch_up: &mut CatchUp) -> (usize, bool) {
        let (mut count, mut open_pass) = (0, None);
        for stride in Budget::for_events(&self.clock) {
            for _ in 0..stride {
                let Some((token, event)) = self.sources.next_event() else {
                    return (count, false);
                };
                count += 1;
                catch_up.note_event(token);
                if let Some((other, ready_before)) = open_pass.take_if(|(open, _)| *open != token) {
                    self.poll_woken_after(ready_before);
                    self.flush(other);
                }
                let ready_before = open_pass.map_or_else(|| self.futures.ready(), |(_, it)| it);
                let pass = self.dispatch(token, event, ready_before);
                open_pass = (pass == Pass::Open).then_some((token, ready_before));
            }
        }
        (count, true)
    }

    /// `ready_before` counts the futures that were ready when this pass began.
    #[inline]
    fn dispatch(&self, token: Token, event: Event, ready_before: usize) -> Pass {
        let Some(driver) = self.sources.driver(token) else {
            // It may hold a user's chunks.
            self.dispose(event);
            return Pass::Complete;
        };
        if let Event::Detached = event {
            self.unregister(token);
        }
        let is_large = matches!(&event, Event::Received(it) if it.bytes().len() >= LARGE_READ);
        let calls_before = is_large.then(|| self.sources.turn_end_calls());
        let pass = driver.on_event(event);
        // A future answers while the bytes are still in the cache, just as a handler does.
        if pass == Pass::Complete && self.poll_woken_after(ready_before) {
            self.flush(token);
        }
        if let Some(calls_before) = calls_before {
            self.sources.make_calls_after(calls_before, token);
        }
        pass
    }

    /// The last step of a turn. Returns the count of calls made, and of sends that are watched.
    #[inline]
    pub(super) fn end_turn(&self) -> usize {
        let count = self.sources.make_turn_end_calls() + self.sends.unended();
        self.sends.end_turn(|token, ticket| {
            if let Some(driver) = self.sources.driver(token) {
                driver.on_send_overdue(ticket);
            }
        });
        count
    }

    /// Calls `wake`, and polls at once the future that it wakes.
    #[inline]
    pub(crate) fn poll_woken_by(&self, wake: impl FnOnce()) {
        let ready_before = self.futures.ready();
        wake();
        self.poll_woken_after(ready_before);
    }

    #[inline]
    fn flush(&self, token: Token) {
        if let Some(driver) = self.sources.driver(token) {
            driver.flush();
        }
    }
}
