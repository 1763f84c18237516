//! `copy_bidirectional`, spliced and copied.

mod batching;
mod failures;
#[cfg(target_os = "linux")]
mod pipes;
mod rig;
mod transfers;
