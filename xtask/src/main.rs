//! The project's chores. Each command is a file in `commands`, and a line in its table.

use std::process::ExitCode;

use anyhow::{Result, bail};
use pico_args::Arguments;
use xshell::Shell;

mod backend;
mod commands;
mod emulation;
mod platform;
mod published;
mod released;
mod tally;
mod target;

use commands::COMMANDS;

fn main() -> ExitCode {
    emulation::stand_in_for_rustc()
        .unwrap_or_else(run)
        .unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        })
}

fn run() -> Result<ExitCode> {
    let mut args = Arguments::from_env();
    let wants_help = args.contains(["-h", "--help"]);
    let Some(name) = args.subcommand()?.filter(|_| !wants_help) else {
        println!("Usage: cargo xtask COMMAND\n");
        for command in COMMANDS {
            println!(
                "  {} {}\n      {}",
                command.name, command.options, command.about
            );
        }
        return finish(args).map(|()| ExitCode::SUCCESS);
    };
    let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
        bail!("there is no command {name:?}; see `cargo xtask --help`");
    };
    let sh = Shell::new()?;
    sh.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    (command.run)(&sh, args).map(|()| ExitCode::SUCCESS)
}

/// Refuses whatever a command has left of its arguments.
fn finish(args: Arguments) -> Result<()> {
    match args.finish().first() {
        Some(unknown) => bail!("unexpected argument {unknown:?}; see `cargo xtask --help`"),
        None => Ok(()),
    }
}

/// The entries of `table` that `option` names, or all if it is not given. The option may be
/// repeated, and takes a list with commas.
fn chosen_by<T: Copy>(
    args: &mut Arguments,
    option: &'static str,
    table: &[T],
    name_of: fn(&T) -> &str,
) -> Result<Vec<T>> {
    let lists: Vec<String> = args.values_from_str(option)?;
    if lists.is_empty() {
        return Ok(table.to_vec());
    }
    let find = |name: &str| match table
        .iter()
        .find(|it| name_of(it).eq_ignore_ascii_case(name.trim()))
    {
        Some(entry) => Ok(*entry),
        None => {
            let names = Vec::from_iter(table.iter().map(name_of)).join(", ");
            bail!("{option} does not know {name:?}; try {names}")
        }
    };
    lists
        .iter()
        .flat_map(|list| list.split(','))
        .map(find)
        .collect()
}

/// Where cargo has put this program: `target/debug`, unless it was told otherwise.
fn build_dir() -> Result<std::path::PathBuf> {
    let mut path = std::env::current_exe()?;
    path.pop();
    Ok(path)
}
