//! What a backend says that it supports.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Waker;
use std::time::Duration;

use loopgroup::{Capability, EventLoopGroup};
use loopgroup_core::{Event, Op, Refused, Selector, SelectorConfig, SelectorProvider, Token};
use loopgroup_faulty::Faulty;
use loopgroup_polling::PollingProvider;

/// Its `n`th selector claims the `n`th list. It is for loops that get no socket.
struct Claiming {
    lists: &'static [&'static [Capability]],
    opened: AtomicUsize,
}

impl Claiming {
    fn new(lists: &'static [&'static [Capability]]) -> Self {
        let opened = AtomicUsize::new(0);
        Self { lists, opened }
    }
}

impl SelectorProvider for Claiming {
    fn name(&self) -> &str {
        "claiming"
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        let claims = self.lists[self.opened.fetch_add(1, SeqCst)];
        Ok(Box::new(Claimant(
            PollingProvider::new().open(config)?,
            claims,
        )))
    }
}

struct Claimant(Box<dyn Selector>, &'static [Capability]);

impl Selector for Claimant {
    fn waker(&self) -> Waker {
        self.0.waker()
    }

    fn submit(&mut self, token: Token, op: Op) -> Result<(), Refused> {
        self.0.submit(token, op)
    }

    fn select(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.select(timeout)
    }

    fn next_event(&mut self) -> Option<(Token, Event)> {
        self.0.next_event()
    }

    fn supports(&self, capability: Capability) -> bool {
        self.1.contains(&capability)
    }
}

#[test]
fn a_group_lists_the_capabilities_that_every_loop_has() {
    let backend = Claiming::new(&[Capability::ALL, &[Capability::Splice], Capability::ALL]);
    let group = EventLoopGroup::builder().threads(3).provider(backend);
    assert_eq!(
        group.build().unwrap().backend().capabilities(),
        [Capability::Splice]
    );
}

#[test]
fn a_manual_loop_lists_its_capabilities_through_the_fault_injector() {
    let backend = Faulty::new(Claiming::new(&[&[Capability::SendFile]]));
    let manual = EventLoopGroup::builder()
        .provider(backend)
        .build_manual()
        .unwrap();
    assert_eq!(manual.backend().capabilities(), [Capability::SendFile]);
}
