//! Accepts clients, one for each event that is taken.
//!
//! The kernel's multishot accept would empty the whole backlog before a pause could take hold. So
//! the ring only polls a listener, and a plain system call accepts, which gives the peer's address
//! too.

use std::io;
use std::net::SocketAddr;

use loopgroup_core::{Accepted, Event, Source, Token};
use rustix::net::{SocketFlags, acceptfrom_with};

use super::request::{Completion, is_interruption};
use super::selector::UringSelector;
use super::source::{Progress, Reading};

/// After this many clients, a listener waits for the next `select`.
const CLIENTS_IN_A_ROW: usize = 16;

impl UringSelector {
    /// `earlier` is the count of clients that came in a row before this one, or the poll's error.
    #[inline(never)]
    pub(super) fn accept(&mut self, token: Token, earlier: Result<usize, i32>) -> Option<Event> {
        let state = self.sources.get_mut(token)?;
        state.input = Progress::Idle;
        if !state.wants_input() || earlier.is_err_and(is_interruption) {
            return None;
        }
        let result = earlier.map_err(io::Error::from_raw_os_error);
        let event = match result.and_then(|_| take_client(&state.source)) {
            Ok(accepted) => Some(Event::Accepted(accepted)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
            Err(error) if Accepted::is_transient(&error) => None,
            Err(error) => {
                state.reading = Reading::Paused;
                return Some(Event::Failed(error));
            }
        };
        let accepted = earlier.unwrap_or(0) + 1;
        if accepted < CLIENTS_IN_A_ROW {
            state.input = Progress::Active;
            let next = Completion::next_client(token, accepted);
            self.completions.push_front(next);
        }
        event
    }
}

fn take_client(listener: &Source) -> io::Result<Accepted> {
    let (socket, peer) = acceptfrom_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?;
    let peer = peer.and_then(|address| SocketAddr::try_from(address).ok());
    Ok(Accepted::new(Source::new(socket), peer))
}
