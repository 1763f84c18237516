//! How a group ends.

mod blocking_jobs;
mod graceful;
mod immediate;
mod nested;
mod outbound;
mod ownership;
#[cfg(unix)]
mod signals;
mod timeout;
