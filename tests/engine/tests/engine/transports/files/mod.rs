//! Files on channels and streams: sent by the system, and read in pieces.

mod failures;
#[cfg(target_os = "linux")]
mod fast_path;
mod limits;
mod rig;
mod transfers;
