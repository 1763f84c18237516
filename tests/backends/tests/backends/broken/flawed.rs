use std::io;
use std::marker::PhantomData;
use std::task::Waker;
use std::time::Duration;

use loopgroup_core::{
    Capability, Event, Op, Refused, Selector, SelectorConfig, SelectorProvider, Token,
};
use loopgroup_polling::PollingProvider;

/// Stands between the kit and a sound selector. What it does not override is passed on.
pub(super) trait Flaw: Default + 'static {
    fn submit(&mut self, sound: &mut dyn Selector, token: Token, op: Op) -> Result<(), Refused> {
        sound.submit(token, op)
    }

    fn select(&mut self, sound: &mut dyn Selector, timeout: Option<Duration>) -> io::Result<()> {
        sound.select(timeout)
    }

    fn next_event(&mut self, sound: &mut dyn Selector) -> Option<(Token, Event)> {
        let (token, event) = sound.next_event()?;
        Some((token, self.alter(token, event)))
    }

    fn alter(&mut self, _: Token, event: Event) -> Event {
        event
    }
}

/// A backend with the flaw `F`.
pub(super) struct Flawed<F>(PhantomData<fn() -> F>);

impl<F> Flawed<F> {
    pub(super) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<F: Flaw> SelectorProvider for Flawed<F> {
    fn name(&self) -> &str {
        std::any::type_name::<F>()
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        let sound = PollingProvider::new().open(config)?;
        Ok(Box::new(FlawedSelector {
            sound,
            flaw: F::default(),
        }))
    }
}

struct FlawedSelector<F> {
    sound: Box<dyn Selector>,
    flaw: F,
}

impl<F: Flaw> Selector for FlawedSelector<F> {
    fn waker(&self) -> Waker {
        self.sound.waker()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        self.flaw.submit(&mut *self.sound, token, op)
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.flaw.select(&mut *self.sound, timeout)
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        self.flaw.next_event(&mut *self.sound)
    }

    fn supports(&self, capability: Capability) -> bool {
        self.sound.supports(capability)
    }
}
