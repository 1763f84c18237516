//! Tells a loop's drivers of a graceful shutdown: the outbound ones last, so that a request that
//! was accepted can still use its upstream.

use std::cell::{Cell, RefCell};

use loopgroup_core::Token;

use super::sources::{Direction, Sources};
use crate::shutdown::Lifecycle;

#[derive(Default)]
pub(super) struct ShutdownNotices {
    has_begun: Cell<bool>,
    /// The count of this loop's inbound sources.
    inbound: Cell<usize>,
    /// Whether this loop has called `Lifecycle::hold_outbound`. Only the end of a turn releases
    /// that, so a connection that leaves for another loop is counted there first.
    holds_outbound: Cell<bool>,
    /// During a shutdown, the outbound sources that have yet to hear of it.
    untold: RefCell<Vec<Token>>,
}

impl ShutdownNotices {
    /// Whether the drivers that are not outbound have been told.
    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.get()
    }

    pub(super) fn on_register(&self, token: Token, direction: Direction, lifecycle: &Lifecycle) {
        match direction {
            Direction::Inbound => {
                self.inbound.set(self.inbound.get() + 1);
                if !self.holds_outbound.replace(true) {
                    lifecycle.hold_outbound();
                }
            }
            Direction::Outbound if self.has_begun() => self.untold.borrow_mut().push(token),
            Direction::Outbound | Direction::Neither => {}
        }
    }

    pub(super) fn on_unregister(&self, direction: Direction) {
        let ended = usize::from(direction == Direction::Inbound);
        self.inbound.set(self.inbound.get() - ended);
    }

    /// For the end of each turn of a shutdown. Returns whether it may have told any driver.
    pub(super) fn give_those_due(&self, sources: &Sources, lifecycle: &Lifecycle) -> bool {
        let is_first_time = !self.has_begun.replace(true);
        if is_first_time {
            for (token, driver) in sources.all() {
                match driver.direction() {
                    Direction::Outbound => self.untold.borrow_mut().push(token),
                    Direction::Inbound | Direction::Neither => driver.on_shutdown(),
                }
            }
        }
        if self.inbound.get() == 0 {
            self.release_outbound(lifecycle);
        }
        if self.untold.borrow().is_empty() || lifecycle.is_outbound_held() {
            return is_first_time;
        }
        let outbound = self.untold.take().into_iter();
        (outbound.filter_map(|it| sources.driver(it))).for_each(|driver| driver.on_shutdown());
        true
    }

    /// This loop has no inbound source left, or has ended.
    pub(super) fn release_outbound(&self, lifecycle: &Lifecycle) {
        if self.holds_outbound.take() {
            lifecycle.release_outbound();
        }
    }
}
