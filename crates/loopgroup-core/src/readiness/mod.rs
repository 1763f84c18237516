//! Lifts a readiness interface to a [`Selector`](crate::Selector), so that accepting, reading,
//! writing and fairness are written once for all such backends.

mod bulk;
mod poller;
mod selector;
mod socket;
mod watched;

pub use bulk::BulkReads;
pub use poller::{PollEvents, Poller, Trigger};
pub use selector::PollingSelector;
