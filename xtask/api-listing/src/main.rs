//! Prints the public API that a rustdoc JSON file describes, one item a line.

use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind, VariantKind};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("usage: api-listing FILE.json")?;
    let builder = public_api::Builder::from_rustdoc_json(&path);
    let api = builder.omit_blanket_impls(true).build()?;
    // Losing any other trait would break a program. These come and go with the compiler.
    let is_unstable = |line: &String| {
        [
            "marker::Freeze",
            "marker::UnsafeUnpin",
            "marker::StructuralPartialEq",
        ]
        .iter()
        .any(|name| line.contains(name))
    };
    let lines = api.items().map(ToString::to_string);
    lines
        .filter(|it| !is_unstable(it))
        .for_each(|it| println!("{it}"));

    let krate: Crate = serde_json::from_slice(&std::fs::read(path)?)?;
    let own_items = krate.index.values().filter(|item| item.crate_id == 0);
    let mut lines = Vec::from_iter(own_items.flat_map(|item| closed_sets(&krate, item)));
    lines.sort();
    lines.iter().for_each(|it| println!("{it}"));
    Ok(())
}

/// Lines for the sets that a program can rely on to be complete. Adding to one breaks that program,
/// and changes the line.
fn closed_sets(krate: &Crate, item: &Item) -> Vec<String> {
    let names = |ids: &[Id], is_member: fn(&Item) -> bool| {
        let members = ids.iter().filter_map(|id| krate.index.get(id));
        let members = members.filter(|it| is_member(it));
        let mut names = Vec::from_iter(members.filter_map(|it| it.name.as_deref()));
        names.sort_unstable();
        names.join(", ")
    };
    let all = |ids: &[Id]| names(ids, |_| true);
    let name = item.name.as_deref().unwrap_or_default();
    if item.attrs.contains(&Attribute::NonExhaustive) {
        return Vec::new();
    }
    let fields = match &item.inner {
        ItemEnum::Trait(it) => {
            let required = format!("trait {name} requires: [{}]", names(&it.items, is_required));
            let is_dyn = it
                .is_dyn_compatible
                .then(|| format!("trait {name} can be dyn"));
            return [required].into_iter().chain(is_dyn).collect();
        }
        ItemEnum::Enum(it) if !it.has_stripped_variants => {
            return vec![format!("enum {name} has only: [{}]", all(&it.variants))];
        }
        ItemEnum::Struct(it) => match &it.kind {
            StructKind::Unit => String::new(),
            StructKind::Plain {
                fields,
                has_stripped_fields: false,
            } => all(fields),
            _ => return Vec::new(),
        },
        ItemEnum::Variant(it) => match &it.kind {
            VariantKind::Struct {
                fields,
                has_stripped_fields: false,
            } => all(fields),
            _ => return Vec::new(),
        },
        _ => return Vec::new(),
    };
    vec![format!("{name} has only the fields: [{fields}]")]
}

/// Whether whoever implements a trait must write this item of it.
fn is_required(item: &Item) -> bool {
    match &item.inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocType { type_, .. } => type_.is_none(),
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        _ => false,
    }
}
