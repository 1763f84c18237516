//! Failures on request.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use loopgroup_core::{Accepted, Capability, Event, Op, Refused, Selector, Token};

/// The controls of a [`Faulty`](crate::Faulty) backend. They work from any thread, at any time.
/// Every error that they cause has the word "injected" in its text.
#[derive(Clone, Default)]
pub struct Sabotage(Arc<Mutex<Plan>>);

type OpFilter = Box<dyn FnMut(&Op) -> bool + Send>;

#[derive(Default)]
struct Plan {
    opens: usize,
    failing_open: Option<usize>,
    refuse: Option<OpFilter>,
    accept_failures: usize,
    spinning: bool,
    deaths: usize,
    selects: u64,
    spliced: u64,
    /// Of the selectors that are open, by the number of their `open`.
    wakers: Vec<(usize, Waker)>,
}

impl Sabotage {
    /// Makes the `nth` call of `open` fail, counting from 1 over the provider's life.
    pub fn fail_open(&self, nth: usize) {
        self.plan().failing_open = Some(nth);
    }

    /// Refuses every op for which `filter` holds, in place of any earlier filter.
    pub fn refuse(&self, filter: impl FnMut(&Op) -> bool + Send + 'static) {
        self.plan().refuse = Some(Box::new(filter));
    }

    /// Makes the next `count` accepts fail. As when descriptors run out, the listener is paused,
    /// and the client waits until it is resumed.
    pub fn fail_accepts(&self, count: usize) {
        self.plan().accept_failures = count;
    }

    /// Makes every `select` return at once, or stops doing so.
    pub fn spin(&self, spinning: bool) {
        self.change_and_wake(|plan| plan.spinning = spinning);
    }

    /// Makes `count` selectors fail from now on: those that select first.
    pub fn kill(&self, count: usize) {
        self.change_and_wake(|plan| plan.deaths = count);
    }

    /// How often `select` has been called, on all selectors together.
    pub fn selects(&self) -> u64 {
        self.plan().selects
    }

    /// How many bytes have been received into pipes, on all selectors together.
    pub fn spliced(&self) -> u64 {
        self.plan().spliced
    }

    /// How many selectors are open.
    pub fn open_selectors(&self) -> usize {
        self.plan().wakers.len()
    }

    fn plan(&self) -> MutexGuard<'_, Plan> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change_and_wake(&self, change: impl FnOnce(&mut Plan)) {
        let mut plan = self.plan();
        change(&mut plan);
        plan.wakers
            .iter()
            .for_each(|(_, waker)| waker.wake_by_ref());
    }

    pub(crate) fn open(
        &self,
        open: impl FnOnce() -> io::Result<Box<dyn Selector>>,
    ) -> io::Result<Box<dyn Selector>> {
        let mut plan = self.plan();
        plan.opens += 1;
        let id = plan.opens;
        if plan.failing_open == Some(id) {
            return Err(injected("failure to open"));
        }
        let inner = open()?;
        plan.wakers.push((id, inner.waker()));
        Ok(Box::new(Sabotaged {
            inner,
            id,
            sabotage: self.clone(),
            dead: false,
            withheld: Vec::new(),
            released: VecDeque::new(),
        }))
    }
}

impl fmt::Debug for Sabotage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sabotage").finish_non_exhaustive()
    }
}

fn injected(what: &str) -> io::Error {
    io::Error::other(format!("an injected {what}"))
}

/// Takes one from `budget`, if there is one.
fn spend(budget: &mut usize) -> bool {
    budget.checked_sub(1).map(|left| *budget = left).is_some()
}

struct Sabotaged {
    inner: Box<dyn Selector>,
    id: usize,
    sabotage: Sabotage,
    dead: bool,
    /// Connections of listeners that have been told of a failure.
    withheld: Vec<(Token, Accepted)>,
    released: VecDeque<(Token, Accepted)>,
}

impl Selector for Sabotaged {
    fn waker(&self) -> Waker {
        self.inner.waker()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        if self
            .sabotage
            .plan()
            .refuse
            .as_mut()
            .is_some_and(|filter| filter(&op))
        {
            return Err(Refused::new(op, injected("refusal")));
        }
        if matches!(op, Op::Read(true) | Op::Detach) {
            let own = self
                .withheld
                .extract_if(.., |(listener, _)| *listener == token);
            self.released.extend(own);
        }
        self.inner.submit(token, op)
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let mut plan = self.sabotage.plan();
        plan.selects += 1;
        self.dead = self.dead || spend(&mut plan.deaths);
        let at_once = plan.spinning || !self.released.is_empty();
        drop(plan);
        if self.dead {
            return Err(injected("death of the selector"));
        }
        self.inner.select(if at_once {
            Some(Duration::ZERO)
        } else {
            timeout
        })
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        loop {
            let (token, accepted) = match self.released.pop_front() {
                Some(released) => released,
                None => match self.inner.next_event()? {
                    (token, Event::Accepted(accepted)) => (token, accepted),
                    (token, Event::Spliced(piped)) => {
                        self.sabotage.plan().spliced += piped.len() as u64;
                        return Some((token, Event::Spliced(piped)));
                    }
                    other => return Some(other),
                },
            };
            if self.withheld.iter().any(|(listener, _)| *listener == token) {
                self.withheld.push((token, accepted));
                continue;
            }
            // The pause is refused if the listener is detaching, which must report all it has.
            if spend(&mut self.sabotage.plan().accept_failures)
                && self.inner.submit(token, Op::Read(false)).is_ok()
            {
                self.withheld.push((token, accepted));
                return Some((token, Event::Failed(injected("failure to accept"))));
            }
            return Some((token, Event::Accepted(accepted)));
        }
    }

    fn supports(&self, capability: Capability) -> bool {
        self.inner.supports(capability)
    }
}

impl Drop for Sabotaged {
    fn drop(&mut self) {
        self.sabotage.plan().wakers.retain(|(id, _)| *id != self.id);
    }
}
