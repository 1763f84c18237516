use std::net::SocketAddr;
use std::sync::Arc;

use super::wire::Wire;
use crate::channel::ChannelOptions;
use crate::event_loop::Direction;

/// A connection that has no driver yet.
pub(crate) struct Opening {
    pub(crate) wire: Wire,
    pub(crate) peer: Option<SocketAddr>,
    pub(crate) direction: Direction,
    pub(crate) options: Arc<ChannelOptions>,
    pub(crate) permit: Option<Permit>,
}

/// A place among the connections that a server may have open. Dropping it gives the place back.
pub(crate) struct Permit(pub(crate) GiveBack);

/// One for each server. It is boxed twice, so that a permit takes one word.
pub(crate) type GiveBack = Arc<Box<dyn Fn() + Send + Sync>>;

impl Drop for Permit {
    fn drop(&mut self) {
        self.0();
    }
}
