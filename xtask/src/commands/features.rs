//! `cargo xtask features`

use anyhow::{Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use super::Command;
use crate::published;

pub(super) const COMMAND: Command = Command {
    name: "features",
    options: "",
    about: "Checks each published crate by itself: with no feature, and with each feature alone.",
    run,
};

/// The only features that link a tokio runtime. hyper-util's client does, though it starts none.
const WITH_TOKIO_RUNTIME: [(&str, &str); 3] = [
    ("loopgroup", "tokio-runtime"),
    ("loopgroup-hyper", "pool"),
    ("loopgroup-hyper", "rustls"),
];

fn run(sh: &Shell, args: Arguments) -> Result<()> {
    crate::finish(args)?;
    for name in published::names(sh)? {
        let manifest = sh.read_file(format!("crates/{name}/Cargo.toml"))?;
        for feature in [""].into_iter().chain(features_of(&manifest)) {
            let only = ["--no-default-features", "--features", feature];
            cmd!(
                sh,
                "cargo clippy --quiet --package {name} {only...} -- -D warnings"
            )
            .run()?;
            let listing = ["--edges=normal", "--prefix=none", "--format={p},{f}"];
            let tree = cmd!(sh, "cargo tree --package {name} {only...} {listing...}").read()?;
            let is_expected = WITH_TOKIO_RUNTIME.contains(&(name.as_str(), feature));
            ensure!(
                links_a_tokio_runtime(&tree) == is_expected,
                "{name} with {feature:?} should link a tokio runtime: {is_expected}. It has:\n{tree}"
            );
        }
    }
    Ok(())
}

/// Each line of `tree` is a package, and then its features after commas.
fn links_a_tokio_runtime(tree: &str) -> bool {
    let tokio = tree.lines().filter(|line| line.starts_with("tokio "));
    (tokio.flat_map(|line| line.split(','))).any(|feature| ["rt", "net"].contains(&feature))
}

pub(super) fn features_of(manifest: &str) -> impl Iterator<Item = &str> {
    let table = manifest
        .lines()
        .skip_while(|line| line.trim() != "[features]");
    let entries = table.skip(1).take_while(|line| !line.starts_with('['));
    let entries = entries.filter(|line| !line.starts_with('#'));
    entries.filter_map(|line| Some(line.split_once(" = ")?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_features_are_the_keys_of_their_table() {
        let manifest = "a = 1\n[features]\n# b = 2\nc = []\nd = [\n  \"e\",\n]\n\n[lints]\nf = 3\n";
        assert_eq!(Vec::from_iter(features_of(manifest)), ["c", "d"]);
    }
}
