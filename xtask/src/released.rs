//! Compares a listing of the public API with that of the release, in `api/released`.

use std::collections::HashSet;

/// The public modules of the release. A listing names another crate's types by the path of their
/// definition, and the other modules in that path are private.
const PUBLIC_MODULES: [&str; 2] = ["codec", "policy"];

/// The lines of `released` that a program may rely on, and that `now` lacks.
pub(crate) fn losses<'a>(released: &'a str, now: &str) -> Vec<&'a str> {
    let also_without_const = |line: &str| [line.to_owned(), line.replace("pub const fn", "pub fn")];
    let now = HashSet::<_>::from_iter(
        now.lines()
            .flat_map(also_without_const)
            .map(|it| essence(&it)),
    );
    let promised = promises(released).into_iter();
    promised
        .filter(|line| !now.contains(&essence(line)))
        .collect()
}

/// The lines of `listing` that a program can rely on.
fn promises(listing: &str) -> Vec<&str> {
    let mut is_in_a_traits_impl = false;
    let is_a_promise = |line: &&str| {
        if is_a_method(line) {
            // The trait declares it, and may have a default for it.
            return !is_in_a_traits_impl;
        }
        if !line.starts_with("pub type") {
            is_in_a_traits_impl = line.starts_with("impl") && line.contains(" for ");
        }
        // A type may gain a trait that it lacked, and may lose its destructor.
        !line.contains(" !core::") && !line.contains("core::ops::drop::Drop for ")
    };
    listing.lines().filter(is_a_promise).collect()
}

fn is_a_method(line: &str) -> bool {
    let path = line
        .strip_prefix("pub fn ")
        .and_then(|it| it.split(['<', '(']).next());
    path.is_some_and(|it| it.contains(char::is_uppercase))
}

/// `line` without what no program can see: private modules and private fields.
fn essence(line: &str) -> String {
    let is_in_a_path = |it: char| it.is_alphanumeric() || it == '_' || it == ':';
    let words = line.split_inclusive(|it| !is_in_a_path(it));
    let line: String = words.map(without_private_modules).collect();
    let has_private_fields = line.starts_with("pub struct") && !line.contains("(pub ");
    match line.split_once("(_") {
        Some((name, fields)) if has_private_fields => {
            name.to_owned() + fields.split_once(')').map_or("", |it| it.1)
        }
        _ => line,
    }
}

fn without_private_modules(word: &str) -> String {
    let segments = Vec::from_iter(word.split("::"));
    let type_at = segments
        .iter()
        .position(|it| it.starts_with(char::is_uppercase));
    let Some(type_at) = type_at.filter(|_| word.starts_with("loopgroup")) else {
        return word.to_owned();
    };
    let is_visible = |&(index, segment): &(usize, &str)| {
        index == 0 || index >= type_at || PUBLIC_MODULES.contains(&segment)
    };
    let visible = segments.iter().copied().enumerate().filter(is_visible);
    Vec::from_iter(visible.map(|it| it.1)).join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_can_break_a_program_is_a_loss() {
        for (released, now) in [
            ("pub fn loopgroup::A::b(u8)", "pub fn loopgroup::A::b(u16)"),
            ("pub const fn loopgroup::A::b()", "pub fn loopgroup::A::b()"),
            ("pub struct loopgroup::codec::A", "pub struct loopgroup::A"),
            (
                "pub struct loopgroup::A(pub u8)",
                "pub struct loopgroup::A(_)",
            ),
            (
                "pub enum loopgroup::A",
                "#[non_exhaustive] pub enum loopgroup::A",
            ),
            (
                "impl core::marker::Sync for loopgroup::A",
                "impl !core::marker::Sync for loopgroup::A",
            ),
            ("trait A requires: [b]", "trait A requires: [b, c]"),
            ("feature mio", ""),
        ] {
            assert_eq!(losses(released, now), [released]);
        }
    }

    #[test]
    fn a_method_may_go_only_from_the_impl_of_a_trait() {
        let impls = "impl a::B\nimpl a::T for a::B";
        let released =
            "impl a::B\npub fn a::B::own()\nimpl a::T for a::B\npub fn a::B::t()\npub fn a::free()";
        assert_eq!(
            losses(released, impls),
            ["pub fn a::B::own()", "pub fn a::free()"]
        );
    }

    #[test]
    fn what_no_program_can_see_is_no_loss() {
        for (released, now) in [
            (
                "pub fn loopgroup::a(loopgroup_core::b::C)",
                "pub fn loopgroup::a(loopgroup_core::d::e::C)",
            ),
            ("pub fn loopgroup::A::b()", "pub const fn loopgroup::A::b()"),
            (
                "pub struct loopgroup::A<T>(_, _)",
                "pub struct loopgroup::A<T>",
            ),
            (
                "impl !core::marker::Sync for loopgroup::A",
                "impl core::marker::Sync for loopgroup::A",
            ),
            ("feature mio", "feature epoll\r\nfeature mio\r\n"),
        ] {
            assert_eq!(losses(released, now), [""; 0]);
        }
    }
}
