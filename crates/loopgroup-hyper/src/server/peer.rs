//! Lets hyper's timers and I/O, which must be `Send`, ask about a stream that is not.

use std::cell::RefCell;

use loopgroup::StreamControl;
use slab::Slab;

thread_local! {
    static CONTROLS: RefCell<Slab<StreamControl>> = RefCell::default();
}

/// The client of a connection that this thread serves. It is valid while its [`Registration`] lasts.
#[derive(Clone, Copy)]
pub(super) struct Peer(usize);

/// How much of our output a peer has taken, in bytes.
#[derive(Default)]
pub(super) struct Delivery {
    pub(super) acknowledged: u64,
    pub(super) written: u64,
}

impl Peer {
    /// This asks the kernel, so it is for timers and not for each request.
    pub(super) fn delivery(self) -> Delivery {
        let control = CONTROLS.with_borrow(|controls| controls.get(self.0).cloned());
        control.map_or_else(Delivery::default, |control| {
            let acknowledged = control.acknowledged();
            let written = acknowledged + control.unacknowledged();
            Delivery {
                acknowledged,
                written,
            }
        })
    }
}

pub(super) struct Registration {
    pub(super) peer: Peer,
    pub(super) control: StreamControl,
}

impl Registration {
    pub(super) fn new(control: StreamControl) -> Self {
        let key = CONTROLS.with_borrow_mut(|controls| controls.insert(control.clone()));
        let peer = Peer(key);
        Self { peer, control }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // It fails only if the thread is ending, and the table has gone first.
        let _ = CONTROLS.try_with(|controls| controls.borrow_mut().try_remove(self.peer.0));
    }
}
