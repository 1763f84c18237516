//! Lifts a readiness interface to a [`Selector`](crate::Selector), so that accepting, reading,
//! writing and fairness are written once for all such backends.

mod poller;
mod read_buffers;
mod selector;
mod socket;
mod watched;

pub use poller::{PollEvents, Poller, Trigger};
pub use selector::PollingSelector;
