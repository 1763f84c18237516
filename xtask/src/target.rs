//! Runs cargo for another target, with or without its prebuilt standard library.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

/// The directory `library` of the standard library's source, for a toolchain that lacks it.
const SOURCE_VARIABLE: &str = "LOOPGROUP_RUST_SRC";

/// `cargo SUBCOMMAND --target TARGET`. If the target is not installed, cargo builds its standard
/// library from source.
pub(crate) fn cargo<'a>(sh: &'a Shell, subcommand: &str, target: &str) -> Result<Cmd<'a>> {
    let cargo = cmd!(sh, "cargo {subcommand} --target {target}");
    if is_installed(sh, target)? {
        return Ok(cargo);
    }
    with_std_from_source(sh, cargo, &format!("run `rustup target add {target}`"))
}

/// Has `cargo` build the standard library too. If there is no source, the error suggests `remedy`.
pub(crate) fn with_std_from_source<'a>(
    sh: &Shell,
    cargo: Cmd<'a>,
    remedy: &str,
) -> Result<Cmd<'a>> {
    let source = std_source(sh)?;
    ensure!(
        source.join("std").is_dir(),
        "the standard library must be built, and {} has no source for it: {remedy}, or set \
         {SOURCE_VARIABLE} to the `library` directory of rust-src",
        source.display()
    );
    Ok(cargo
        .arg("-Zbuild-std")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source))
}

/// Whether the toolchain has the standard library of `target`.
pub(crate) fn is_installed(sh: &Shell, target: &str) -> Result<bool> {
    let libraries = cmd!(sh, "rustc --print target-libdir --target {target}").read()?;
    Ok(Path::new(&libraries).is_dir())
}

/// Where the source of the standard library should be.
pub(crate) fn std_source(sh: &Shell) -> Result<PathBuf> {
    Ok(match sh.var_os(SOURCE_VARIABLE) {
        Some(source) => sh.current_dir().join(source),
        None => Path::new(&cmd!(sh, "rustc --print sysroot").read()?)
            .join("lib/rustlib/src/rust/library"),
    })
}
