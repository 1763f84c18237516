//! The seam between a loop and its backend. It speaks of connections, not of readiness, so that
//! completion interfaces fit behind it at full speed.

mod capability;
mod event;
mod op;
mod selector;
mod send_queue;
mod source;
mod token;

pub use capability::Capability;
pub use event::{Accepted, Event, Ready, Received, Sent};
pub use op::{Interest, Op, Refused, Role};
pub use selector::{Selector, SelectorConfig, SelectorProvider};
pub use source::Source;
pub use token::{Token, TokenMap};
