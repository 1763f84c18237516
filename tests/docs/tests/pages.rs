//! What the pages quote, name and link to exists.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn files_in(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(directory).unwrap() {
        let path = path.unwrap().path();
        if path.is_dir() && !path.ends_with("target") && !path.ends_with(".git") {
            found.extend(files_in(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}

/// The text from each `open` to the next `close`.
fn between<'a>(text: &'a str, open: &str, close: &str) -> Vec<&'a str> {
    let tails = text.split(open).skip(1);
    Vec::from_iter(tails.filter_map(|tail| Some(tail.split_once(close)?.0)))
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Its blocks are excerpts, which cannot compile alone.
#[test]
fn the_backend_page_quotes_code_that_is_compiled() {
    let sources = [
        "examples/poll-backend/src/lib.rs",
        "examples/poll-backend/examples/echo_poll.rs",
        "tests/backends/tests/backends/main.rs",
    ];
    let sources = without_spaces(&sources.map(read).concat());
    let page = read("docs/writing-a-backend.md");
    let blocks = between(&page, "```rust", "```");
    assert!(!blocks.is_empty());
    for block in blocks {
        assert!(sources.contains(&without_spaces(block)), "stale: {block}");
    }
}

#[test]
fn every_test_that_holds_a_guarantee_exists() {
    let sources = String::from_iter(files_in(&root(), "rs").iter().map(read));
    let page = read("docs/reliability.md");
    let code_spans = page.split('`').skip(1).step_by(2);
    let is_a_sentence = |span: &&str| span.matches('_').count() > 3 && !span.contains([' ', ':']);
    let names = Vec::from_iter(code_spans.filter(is_a_sentence));
    assert!(!names.is_empty());
    for name in names {
        assert!(sources.contains(&format!("fn {name}(")), "no test {name}");
    }
}

#[test]
fn every_link_into_the_repository_leads_to_a_file() {
    let mut count = 0;
    for page in files_in(&root(), "md") {
        for link in between(&read(&page), "](", ")") {
            let path = link.split('#').next().unwrap();
            let target = page.with_file_name(path);
            let is_sound = path.is_empty() || path.starts_with("https://") || target.exists();
            assert!(is_sound, "{} links to {link}", page.display());
            count += 1;
        }
    }
    assert!(count > 0);
}
