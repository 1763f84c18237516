//! Joins a connection's state machine to its loop, its socket, its handles and its consumer.
//!
//! An [`Endpoint`] is what a consumer sees: it notes what is asked for, and runs no consumer. The
//! [`ConnectionDriver`] takes the loop's calls, runs the consumer, and then has the endpoint carry
//! out the machine's actions.

mod actions;
mod agenda;
mod consumer;
mod endpoint;
mod events;
mod file_queue;
mod files;
mod migration;
mod opening;
mod remote_side;
mod splice;
mod wire;

pub(crate) use agenda::Notice;
pub(crate) use consumer::{ConnectionDriver, Consumer, Packed};
pub(crate) use endpoint::Endpoint;
pub(crate) use files::FileSink;
pub(crate) use opening::{GiveBack, Opening, Permit};
pub(crate) use remote_side::Written;
pub(crate) use wire::{ResetSign, Wire};
