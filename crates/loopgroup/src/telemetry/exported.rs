//! What a group has handed to the recorder of the `metrics` crate.

use std::collections::HashMap;
use std::sync::Mutex;

use ::metrics::{Counter, Gauge};

/// By the name that the group was recorded under, and then by loop index.
pub(crate) type Exports = Mutex<HashMap<String, Vec<Exported>>>;

/// The series of one loop.
#[derive(Default)]
pub(crate) struct Exported {
    pub(crate) counters: Vec<Counter>,
    /// What has been added to each counter so far.
    pub(crate) totals: Vec<u64>,
    pub(crate) gauges: Vec<Gauge>,
}
