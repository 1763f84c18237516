//! Building a group.

mod backend_choice;
mod blocking_threads;
mod environment;
mod failing_children;
mod mocks;
mod parts;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod sandbox;
mod sick_selectors;
mod thread_hooks;
mod tokio_runtime;

pub(crate) use parts::{assert_echoes, echo_server};
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(crate) use sandbox::deny;
