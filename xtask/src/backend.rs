//! The backends by name, and whether they open here.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result};
use pico_args::Arguments;
use xshell::{Shell, cmd};

pub(crate) const BACKENDS: [&str; 5] = ["io_uring", "epoll", "kqueue", "mio", "polling"];

/// The backends that `option` names. It may be repeated, and takes a list with commas.
pub(crate) fn named_by(args: &mut Arguments, option: &'static str) -> Result<Vec<&'static str>> {
    let lists: Vec<String> = args.values_from_str(option)?;
    lists
        .iter()
        .flat_map(|list| list.split(','))
        .map(parse)
        .collect()
}

fn parse(name: &str) -> Result<&'static str> {
    let plain = name.trim().to_lowercase().replace('-', "_");
    let known = BACKENDS.into_iter().find(|backend| *backend == plain);
    known.with_context(|| format!("there is no backend {name:?}; try {}", BACKENDS.join(", ")))
}

/// The backend that a test runs on: the first that is a whole segment of its path.
pub(crate) fn of_test(path: &str) -> Option<&'static str> {
    path.split("::")
        .find_map(|segment| BACKENDS.into_iter().find(|name| *name == segment))
}

/// What came of opening a backend.
pub(crate) enum Opening {
    /// Its capabilities, with commas between them.
    Opens(String),
    /// The reason.
    Fails(String),
}

/// Opens every backend.
pub(crate) fn open_all(sh: &Shell) -> Result<Vec<(&'static str, Opening)>> {
    // With `--workspace`, dependencies get the features that they have in a test run.
    cmd!(sh, "cargo build --workspace --example open_backends").run()?;
    let program = crate::build_dir()?.join("examples/open_backends");
    let report = cmd!(sh, "{program} {BACKENDS...}").read()?;
    Ok(report.lines().filter_map(parse_opening).collect())
}

/// Reads a line that the example `open_backends` printed.
pub(crate) fn parse_opening(line: &str) -> Option<(&'static str, Opening)> {
    let mut fields = line.splitn(3, '\t');
    let name = parse(fields.next()?).ok()?;
    match (fields.next()?, fields.next().unwrap_or_default().to_owned()) {
        ("opens", capabilities) => Some((name, Opening::Opens(capabilities))),
        ("fails", why) => Some((name, Opening::Fails(why))),
        _ => None,
    }
}

/// Opens every backend, and returns why each of those that failed did so.
pub(crate) fn obstacles(sh: &Shell) -> Result<HashMap<&'static str, String>> {
    let obstacle = |(name, opening)| match opening {
        Opening::Opens(_) => None,
        Opening::Fails(why) => Some((name, why)),
    };
    Ok(open_all(sh)?.into_iter().filter_map(obstacle).collect())
}

impl fmt::Display for Opening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Opens(none) if none.is_empty() => write!(f, "opens; capabilities: none"),
            Self::Opens(capabilities) => write!(f, "opens; capabilities: {capabilities}"),
            Self::Fails(why) => write!(f, "does not open: {why}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_belongs_to_the_backend_that_is_a_whole_segment_of_its_path() {
        assert_eq!(of_test("epoll::echoes"), Some("epoll"));
        assert_eq!(of_test("seam::mio::wakes"), Some("mio"));
        assert_eq!(of_test("echoes::io_uring"), Some("io_uring"));
        assert_eq!(of_test("busy_polling::epoll_is_the_fallback"), None);
    }

    #[test]
    fn names_are_forgiving_and_a_wrong_one_lists_the_right_ones() {
        assert_eq!(parse(" IO-uring ").unwrap(), "io_uring");
        assert!(
            parse("iocp")
                .unwrap_err()
                .to_string()
                .contains("epoll, kqueue")
        );
    }
}
