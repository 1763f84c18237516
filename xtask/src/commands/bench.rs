//! `cargo xtask bench`
//!
//! This builds the contestants. The harness in `benches/harness` does the rest.

use std::env;
use std::path::Path;

use anyhow::{Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use super::Command;

pub(super) const COMMAND: Command = Command {
    name: "bench",
    options: "[FILTER].. [--only CONTESTANT,..] [--rounds N] [--millis N] [--smoke] [--build-only]",
    about: "Measures loopgroup beside its peers; see benches/README.md.",
    run,
};

/// The manifest of the peers, which are a workspace of their own.
pub(super) const PEERS: &str = "benches/peers/Cargo.toml";

const OURS: &[&str] = &[
    "--bin=bench-harness",
    "--bin=bench-ours",
    "--example=echo",
    "--example=echo_async",
    "--example=echo_dressed",
    "--example=file_server",
    "--example=http",
    "--example=proxy",
    "--example=proxy_handlers",
    "--example=udp_echo",
];

const NETTY_JARS: [&str; 5] = [
    "/usr/share/java/jctools-core.jar",
    "/usr/share/java/netty-buffer.jar",
    "/usr/share/java/netty-common.jar",
    "/usr/share/java/netty-resolver.jar",
    "/usr/share/java/netty-transport.jar",
];

fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmarks need Linux");
    let is_build_only = args.contains("--build-only");
    let smoke = args.contains("--smoke").then_some("--smoke");
    let (release, profile) = match smoke {
        Some(_) => (None, "debug"),
        None => (Some("--release"), "release"),
    };
    let ours = crate::build_dir()?.with_file_name(profile);
    let output = ours.with_file_name("bench");
    let peers = peers_target_dir()?;

    if smoke.is_some() {
        // As the tests are built, so that after them next to nothing is left to do.
        crate::emulation::enable(sh)?;
    }
    cmd!(sh, "cargo build {release...} --workspace {OURS...}").run()?;
    cmd!(
        sh,
        "cargo build --locked {release...} --manifest-path {PEERS} --target-dir {peers}"
    )
    .run()?;
    let netty = compile_netty(sh, &output.join("netty"))?;
    if is_build_only {
        return Ok(());
    }

    let harness = sh.cmd(ours.join("bench-harness")).quiet().secret();
    let harness = harness
        .args([Path::new("--our-programs"), &ours])
        .args([
            Path::new("--peers-program"),
            &peers.join(profile).join("bench-peers"),
        ])
        .args([Path::new("--output"), &output])
        .args(netty.iter().flat_map(|path| ["--netty-class-path", path]));
    ensure!(
        harness.args(smoke).args(args.finish()).run().is_ok(),
        "the benchmarks did not finish"
    );
    Ok(())
}

pub(super) fn peers_target_dir() -> Result<std::path::PathBuf> {
    Ok(crate::build_dir()?.with_file_name("peers"))
}

/// Returns the class path, or `None` without a JDK or Netty.
fn compile_netty(sh: &Shell, classes: &Path) -> Result<Option<String>> {
    let has_netty = NETTY_JARS.iter().all(|jar| sh.path_exists(jar));
    if !has_netty || cmd!(sh, "javac --version").read().is_err() {
        return Ok(None);
    }
    let jars = NETTY_JARS.map(Path::new);
    let class_path = env::join_paths(jars.into_iter().chain([classes]))?;
    let sources = sh.read_dir("benches/peers/netty")?;
    let javac = cmd!(sh, "javac -d {classes} -cp {class_path} {sources...}");
    javac.quiet().run()?;
    Ok(Some(class_path.display().to_string()))
}
