//! Tests that drive the examples' binaries, as a user's tools would.

#![cfg(unix)]

mod chat;
mod contract;
mod echo;
mod file_server;
mod kv;
#[cfg(target_os = "linux")]
mod procfs;
mod proxy;
mod restart;
mod udp_echo;
