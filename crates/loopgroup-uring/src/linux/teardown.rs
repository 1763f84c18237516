//! Takes everything back from the kernel before it is freed.

use std::time::{Duration, Instant};

use loopgroup_core::{Event, Op, Selector, Token};

use super::buffers::BufferRing;
use super::request::{Kind, NO_SOURCE, Request};
use super::selector::UringSelector;

const PATIENCE: Duration = Duration::from_secs(2);

impl Drop for UringSelector {
    fn drop(&mut self) {
        Teardown(self).drain();
    }
}

/// Leaks what is still lent out when it goes, even if the destructor of a batch's bytes panics.
struct Teardown<'a>(&'a mut UringSelector);

impl Teardown<'_> {
    fn tokens(&self) -> Vec<Token> {
        self.0.sources.iter().map(|(token, _)| token).collect()
    }

    fn drain(&mut self) {
        let tokens = self.tokens();
        for &token in &tokens {
            // It is refused only if the source is detaching already.
            let _ = self.0.submit(token, Op::Detach);
        }
        let mut attached = tokens.len();
        let mut deadline = Instant::now() + PATIENCE;
        while attached > 0 {
            let left = deadline.saturating_duration_since(Instant::now());
            let is_dead = self.0.select(Some(left)).is_err();
            let before = attached;
            while let Some((_, event)) = self.0.next_event() {
                attached -= usize::from(matches!(event, Event::Detached));
            }
            if attached < before {
                deadline = Instant::now() + PATIENCE;
            } else if is_dead || left.is_zero() {
                return;
            }
        }
        let selector = &mut *self.0;
        selector.ring.push(Request::cancel(NO_SOURCE, Kind::Wake));
        let cancelled = selector
            .ring
            .turn(Some(Duration::ZERO), &mut selector.completions);
        selector.ring.is_in_use = cancelled.is_err();
    }
}

impl Drop for Teardown<'_> {
    fn drop(&mut self) {
        for token in self.tokens() {
            self.0.buffers.leak();
            self.0.packed.iter_mut().for_each(BufferRing::leak);
            if let Some(state) = self.0.sources.get_mut(token) {
                state.leak();
            }
        }
    }
}
