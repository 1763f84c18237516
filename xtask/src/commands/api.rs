//! `cargo xtask api`

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use super::Command;
use super::features::features_of;
use crate::{published, released};

pub(super) const COMMAND: Command = Command {
    name: "api",
    options: "[--update]",
    about: "Checks that the public API has all of api/released, and compares it with the listing in \
            api/, or rewrites that. It needs Rust 1.95.",
    run,
};

/// Lines of the release that have changed in a way that breaks no program, each under a comment
/// that says why.
const HARMLESS: &str = "api/released/harmless-changes.txt";

const LISTER: &str = "--manifest-path=xtask/api-listing/Cargo.toml";

fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    let update = args.contains("--update");
    crate::finish(args)?;
    // A folder of its own, since the variables below would make cargo rebuild everything else.
    let target = crate::build_dir()?.with_file_name("api");
    let _target = sh.push_env("CARGO_TARGET_DIR", &target);
    cmd!(sh, "cargo build --locked {LISTER}").run()?;
    let packages = published::packages(sh)?;
    cmd!(
        sh,
        "cargo doc --locked --lib --no-deps --all-features {packages...}"
    )
    .env("RUSTC_BOOTSTRAP", "1")
    .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
    .run()?;
    let (mut changed, mut listings) = (Vec::new(), HashMap::new());
    for name in published::names(sh)? {
        let json = target.join(format!("doc/{}.json", name.replace('-', "_")));
        let mut now = cmd!(sh, "{target}/debug/api-listing {json}").read()? + "\n";
        let manifest = sh.read_file(format!("crates/{name}/Cargo.toml"))?;
        now.extend(features_of(&manifest).map(|feature| format!("feature {feature}\n")));
        listings.insert(format!("{name}.txt"), now.clone());
        let path = format!("api/{name}.txt");
        let changes = differences(&sh.read_file(&path).unwrap_or_default(), &now);
        changes
            .iter()
            .filter(|_| !update)
            .for_each(|line| println!("{line}"));
        if update {
            sh.write_file(path, now)?;
        } else if !changes.is_empty() {
            changed.push(name);
        }
    }
    check_released(sh, &listings)?;
    ensure!(
        changed.is_empty(),
        "the API of {} has changed; if that is meant, run `cargo xtask api --update`",
        changed.join(", ")
    );
    Ok(())
}

/// Fails if a crate has lost anything that it was released with. `listings` are by file name.
fn check_released(sh: &Shell, listings: &HashMap<String, String>) -> Result<()> {
    let harmless = sh.read_file(HARMLESS)?;
    let mut report = String::new();
    for path in sh.read_dir("api/released")? {
        if path.ends_with(HARMLESS) {
            continue;
        }
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let (listing, now) = (sh.read_file(&path)?, listings.get(&*file));
        for line in released::losses(&listing, now.map_or("", String::as_str)) {
            if !harmless.lines().any(|it| it == line) {
                report += &format!("\n{line}");
            }
        }
    }
    ensure!(
        report.is_empty(),
        "the released API has lost or changed these lines; put each back, or say in {HARMLESS} \
         why no program can break:{report}"
    );
    Ok(())
}

fn differences(listed: &str, now: &str) -> Vec<String> {
    let [listed, now] = [listed, now].map(|text| BTreeSet::from_iter(text.lines()));
    let gone = listed.difference(&now).map(|line| format!("- {line}"));
    gone.chain(now.difference(&listed).map(|line| format!("+ {line}")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_that_goes_or_comes_is_shown() {
        assert_eq!(differences("a\r\nb\r\n", "b\nc\n"), ["- a", "+ c"]);
    }
}
