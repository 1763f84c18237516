//! The two ends of a connection in memory. They may be on different threads.

use std::io;
use std::sync::{Arc, Mutex};

use loopgroup_core::{Batch, BytesMut, Token};

use crate::address::{Address, MemoryAddress};
use crate::event_loop::LoopShared;
use crate::sync::primitives::lock;

/// Tells a loop that one of its ends or listeners may have something to do.
#[derive(Clone)]
pub(super) struct Notifier {
    pub(super) event_loop: Arc<LoopShared>,
    pub(super) due: Arc<Mutex<Vec<Token>>>,
    pub(super) token: Token,
}

impl Notifier {
    pub(super) fn notify(&self) {
        lock(&self.due).push(self.token);
        if !self.event_loop.inbox.is_served_here() {
            self.event_loop.inbox.nudge();
        }
    }
}

/// What follows the bytes of a direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    Open,
    Eof,
    Reset,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CloseState {
    Open,
    WillReset,
    Closed,
    Reset,
}

/// One end's state, and the bytes on their way to it.
struct Side {
    input: BytesMut,
    capacity: usize,
    tail: Tail,
    close_state: CloseState,
    notifier: Option<Notifier>,
}

impl Side {
    fn notify(&self) {
        self.notifier.iter().for_each(Notifier::notify);
    }

    fn end_input(&mut self, tail: Tail) {
        if self.tail == Tail::Open {
            self.tail = tail;
        }
        self.notify();
    }
}

struct Duplex {
    server: MemoryAddress,
    /// The client's, and the server's.
    sides: Mutex<[Side; 2]>,
}

/// Dropping it closes it. As with TCP, that is a reset if input is left unread.
pub(crate) struct End {
    duplex: Arc<Duplex>,
    is_server: bool,
}

impl End {
    /// The client's end and the server's, each with room for that much unread input.
    pub(crate) fn pair(server: MemoryAddress, capacities: [usize; 2]) -> [Self; 2] {
        let sides = Mutex::new(capacities.map(|capacity| Side {
            input: BytesMut::new(),
            capacity,
            tail: Tail::Open,
            close_state: CloseState::Open,
            notifier: None,
        }));
        let duplex = Arc::new(Duplex { server, sides });
        [false, true].map(|is_server| Self {
            duplex: duplex.clone(),
            is_server,
        })
    }

    /// Calls `action` with this side and the peer's.
    fn with<R>(&self, action: impl FnOnce(&mut Side, &mut Side) -> R) -> R {
        let [client, server] = &mut *lock(&self.duplex.sides);
        if self.is_server {
            action(server, client)
        } else {
            action(client, server)
        }
    }

    pub(super) fn set_notifier(&self, notifier: Option<Notifier>) {
        self.with(|own, _| own.notifier = notifier);
    }

    /// Copies at most `most` bytes to the peer, and returns their count: 0 if it has no room.
    pub(crate) fn send(&self, batch: &Batch, most: usize) -> io::Result<usize> {
        self.with(|_, peer| {
            if peer.close_state == CloseState::Reset {
                return Err(io::ErrorKind::ConnectionReset.into());
            } else if peer.close_state == CloseState::Closed || peer.tail != Tail::Open {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            let room = peer.capacity.saturating_sub(peer.input.len());
            let count = batch.len().min(most).min(room);
            let mut left = count;
            for slice in batch.slices() {
                let (piece, _) = slice.split_at(left.min(slice.len()));
                if piece.is_empty() {
                    break;
                }
                peer.input.extend_from_slice(piece);
                left -= piece.len();
            }
            if count > 0 {
                peer.notify();
            }
            Ok(count)
        })
    }

    /// Takes at most `most` bytes, or else tells why there are none.
    pub(crate) fn receive(&self, most: usize) -> Result<BytesMut, Tail> {
        self.with(|own, peer| {
            if own.input.is_empty() {
                return Err(own.tail);
            }
            peer.notify();
            Ok(if most < own.input.len() {
                // A copy, so that a kept message pins nothing.
                BytesMut::from(&own.input.split_to(most)[..])
            } else {
                std::mem::take(&mut own.input)
            })
        })
    }

    pub(crate) fn tail(&self) -> Tail {
        self.with(|own, _| own.tail)
    }

    /// The bytes that were sent and that the peer has not taken.
    pub(crate) fn unreceived(&self) -> usize {
        self.with(|_, peer| peer.input.len())
    }

    pub(crate) fn set_capacity(&self, capacity: usize) {
        self.with(|own, peer| {
            own.capacity = capacity;
            peer.notify();
        });
    }

    pub(crate) fn shutdown_output(&self) {
        self.with(|_, peer| peer.end_input(Tail::Eof));
    }

    pub(crate) fn reset_on_close(&self) {
        self.with(|own, _| {
            if own.close_state == CloseState::Open {
                own.close_state = CloseState::WillReset;
            }
        });
    }

    /// Input that has arrived can still be received.
    pub(crate) fn close(&self) {
        self.with(|own, peer| {
            let tail;
            (own.close_state, tail) = match own.close_state {
                CloseState::Closed | CloseState::Reset => return,
                CloseState::Open if own.input.is_empty() => (CloseState::Closed, Tail::Eof),
                CloseState::Open | CloseState::WillReset => (CloseState::Reset, Tail::Reset),
            };
            peer.end_input(tail);
        });
    }

    pub(crate) fn local_addr(&self) -> Address {
        self.address_of(self.is_server)
    }

    pub(crate) fn peer_addr(&self) -> Address {
        self.address_of(!self.is_server)
    }

    fn address_of(&self, is_server: bool) -> Address {
        let server = is_server.then(|| self.duplex.server.clone());
        Address::Memory(server.unwrap_or_else(|| MemoryAddress::new("")))
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.close();
        self.with(|own, _| own.input = BytesMut::new());
    }
}
