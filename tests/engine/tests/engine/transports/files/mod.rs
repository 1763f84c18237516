//! Files on channels and streams: sent by the system, and read in pieces.

mod failures;
mod limits;
mod rig;
mod transfers;
