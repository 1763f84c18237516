//! `copy_bidirectional`, spliced and copied.

mod failures;
mod rig;
mod transfers;
