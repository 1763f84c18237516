//! The files that ship, on loom's primitives.

#![allow(dead_code)]

#[allow(unreachable_pub, unused_imports)]
#[path = "../../../../../crates/loopgroup-core/src/future_cell/mod.rs"]
pub(crate) mod future_cell;
#[path = "../../../../../crates/loopgroup/src/sync/gate.rs"]
pub(crate) mod gate;
#[path = "../../../../../crates/loopgroup/src/sync/mailbox.rs"]
pub(crate) mod mailbox;
#[path = "../../../../../crates/loopgroup/src/sync/pressure.rs"]
pub(crate) mod pressure;
pub(crate) mod primitives;
#[path = "../../../../../crates/loopgroup/src/sync/promise_cell.rs"]
pub(crate) mod promise_cell;
#[path = "../../../../../crates/loopgroup/src/sync/quiescence.rs"]
pub(crate) mod quiescence;
#[path = "../../../../../crates/loopgroup/src/sync/swap_queue.rs"]
pub(crate) mod swap_queue;
