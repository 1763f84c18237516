//! Reports user code that holds its loop for too long, while it still does.
//!
//! Each loop notes what it runs in a [`CallTracker`]. One thread for the group reads those about once
//! per threshold, and sleeps for good when no loop has run anything since it last looked.

mod call_tracker;
mod patrol;
mod report;

pub(crate) use call_tracker::CallTracker;
pub(crate) use patrol::Watchdog;
pub use report::StallReport;
