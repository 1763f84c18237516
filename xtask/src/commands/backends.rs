//! `cargo xtask backends`

use anyhow::Result;
use pico_args::Arguments;
use xshell::Shell;

use super::Command;
use crate::backend;

pub(super) const COMMAND: Command = Command {
    name: "backends",
    options: "",
    about: "Says which backends open on this machine, with what capabilities, and why the others do not.",
    run,
};

fn run(sh: &Shell, args: Arguments) -> Result<()> {
    crate::finish(args)?;
    for (name, opening) in backend::open_all(sh)? {
        println!("{name:<10}{opening}");
    }
    Ok(())
}
