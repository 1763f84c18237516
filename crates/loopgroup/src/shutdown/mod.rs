//! How the loops of a group agree to end.

mod guard;
mod lifecycle;
mod report;

pub use guard::ShutdownGuard;
pub(crate) use lifecycle::{Lifecycle, Plan, Verdict};
pub use report::ShutdownReport;
