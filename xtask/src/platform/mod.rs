//! Runs the tests where `cargo test` cannot: on another kernel, in a sandbox, or under an emulator.
//!
//! The test programs are built here. A platform only has to run a shell script that starts them.

mod debian;
mod outcome;
mod suite;
mod virtual_machine;

pub(crate) use debian::Debian;
pub(crate) use outcome::{Outcome, conclude};
pub(crate) use suite::{Platform, Scope, Suite};
pub(crate) use virtual_machine::VirtualMachine;
