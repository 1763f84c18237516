//! The table of commands.

use anyhow::Result;
use pico_args::Arguments;
use xshell::Shell;

mod api;
mod backends;
mod bench;
mod check_install;
mod cross_check;
mod features;
mod lint;
mod real_clients;
mod sanitize;
mod single_backends;
mod soak;
mod test_all_backends;
mod test_kernels;
mod test_platforms;
mod test_windows;

pub(crate) struct Command {
    pub(crate) name: &'static str,
    pub(crate) options: &'static str,
    pub(crate) about: &'static str,
    /// Runs in the repository's root. It passes what it leaves of its arguments to `finish`.
    pub(crate) run: fn(&Shell, Arguments) -> Result<()>,
}

pub(crate) const COMMANDS: &[Command] = &[
    test_all_backends::COMMAND,
    backends::COMMAND,
    single_backends::COMMAND,
    real_clients::COMMAND,
    bench::COMMAND,
    soak::COMMAND,
    sanitize::COMMAND,
    lint::COMMAND,
    features::COMMAND,
    api::COMMAND,
    check_install::COMMAND,
    cross_check::COMMAND,
    test_kernels::COMMAND,
    test_platforms::COMMAND,
    test_windows::COMMAND,
];
