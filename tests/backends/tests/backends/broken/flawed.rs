//! A sound backend, with hooks that break it.

use std::collections::VecDeque;
use std::io;
use std::task::Waker;
use std::time::Duration;

use loopgroup_core::{
    Capability, Event, Op, Refused, Selector, SelectorConfig, SelectorProvider, Token,
};
use loopgroup_polling::PollingProvider;

/// What a hook works with. `S` is whatever the flaw has to remember.
pub(super) struct Inner<S> {
    pub(super) sound: Box<dyn Selector>,
    pub(super) state: S,
    /// Events that are reported before any more are taken from the sound selector.
    pub(super) queue: VecDeque<(Token, Event)>,
}

impl<S> Inner<S> {
    pub(super) fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        self.sound.submit(token, op)
    }

    pub(super) fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let has_events = !self.queue.is_empty();
        self.sound
            .select(has_events.then_some(Duration::ZERO).or(timeout))
    }

    /// Selects, and takes the sound selector's events before the caller does.
    pub(super) fn select_and_queue(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.select(timeout)?;
        self.queue
            .extend(std::iter::from_fn(|| self.sound.next_event()));
        Ok(())
    }
}

type OnSubmit<S> = fn(&mut Inner<S>, Token, Op) -> Result<(), Refused>;
type OnSelect<S> = fn(&mut Inner<S>, Option<Duration>) -> io::Result<()>;
type OnEvent<S> = fn(&mut Inner<S>, Token, Event) -> Option<Event>;
type OnTurnEnd<S> = fn(&mut Inner<S>) -> Option<(Token, Event)>;

/// A backend that is sound until one of its hooks is replaced.
pub(super) struct Flawed<S> {
    pub(super) name: &'static str,
    pub(super) submit: OnSubmit<S>,
    pub(super) select: OnSelect<S>,
    /// Gets each event of the sound selector, and returns what to report, if anything.
    pub(super) event: OnEvent<S>,
    /// Called when there are no more events.
    pub(super) turn_end: OnTurnEnd<S>,
    pub(super) waker: fn(&Inner<S>) -> Waker,
    pub(super) supports: fn(&Inner<S>) -> bool,
    pub(super) drop: fn(&mut Inner<S>),
}

/// The hooks that change nothing.
pub(super) fn sound<S>() -> Flawed<S> {
    Flawed {
        name: "flawed",
        submit: Inner::submit,
        select: Inner::select,
        event: |_, _, event| Some(event),
        turn_end: |_| None,
        waker: |it| it.sound.waker(),
        supports: |_| false,
        drop: |_| (),
    }
}

impl<S> Clone for Flawed<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Flawed<S> {}

impl<S: Default + 'static> SelectorProvider for Flawed<S> {
    fn name(&self) -> &str {
        self.name
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        let inner = Inner {
            sound: PollingProvider::new().open(config)?,
            state: S::default(),
            queue: VecDeque::new(),
        };
        Ok(Box::new(FlawedSelector {
            hooks: *self,
            inner,
        }))
    }
}

struct FlawedSelector<S> {
    hooks: Flawed<S>,
    inner: Inner<S>,
}

impl<S> Selector for FlawedSelector<S> {
    fn waker(&self) -> Waker {
        (self.hooks.waker)(&self.inner)
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        (self.hooks.submit)(&mut self.inner, token, op)
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        (self.hooks.select)(&mut self.inner, timeout)
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        loop {
            if let Some(queued) = self.inner.queue.pop_front() {
                return Some(queued);
            }
            let Some((token, event)) = self.inner.sound.next_event() else {
                return (self.hooks.turn_end)(&mut self.inner);
            };
            if let Some(event) = (self.hooks.event)(&mut self.inner, token, event) {
                return Some((token, event));
            }
        }
    }

    fn supports(&self, _: Capability) -> bool {
        (self.hooks.supports)(&self.inner)
    }
}

impl<S> Drop for FlawedSelector<S> {
    fn drop(&mut self) {
        (self.hooks.drop)(&mut self.inner);
    }
}
