//! The state machine of one connection. It does no I/O, reads no clock and runs no user code.
//!
//! It is given events, commands and the time. [`Connection::next_action`] then says what to ask of
//! the selector, and [`Connection::deadline`] when to call again.

mod actions;
mod close;
mod events;
mod input;
mod limits;
mod machine;
mod output;
mod own_bytes;
mod reason;
mod stall;
#[cfg(test)]
mod tests;
mod unread;

pub(crate) use actions::Action;
pub(crate) use close::Phase;
pub(crate) use input::{Pull, Reader};
pub(crate) use limits::Limits;
pub(crate) use machine::Connection;
pub(crate) use output::{Cause, OutputPhase};
pub use reason::CloseReason;
pub(crate) use unread::{READ_AHEAD, cost_of};
