//! The source keeps to the layers that docs/architecture.md draws.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::{TOP, blocks, files};

/// Stands for a glob or an alias of the crate's root, through which any module can be named.
const ROOT: &str = "*";

/// The top-level modules that `source` names by a path through the crate's root. `depth` is how
/// many modules lie between the root and the file: 1 for `net/mod.rs`, 2 for `net/proxy.rs`.
///
/// It reads tokens and not a syntax tree, so that it also sees the arguments of macros.
fn modules_used(source: &str, depth: usize) -> BTreeSet<String> {
    let mut used = BTreeSet::new();
    find_paths(source.parse().unwrap(), depth, &mut used);
    used
}

fn find_paths(stream: TokenStream, depth: usize, used: &mut BTreeSet<String>) {
    let tokens = Vec::from_iter(stream);
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => {
                let is_module = matches!(&tokens[..at], [.., TokenTree::Ident(word), TokenTree::Ident(_)] if word == "mod");
                find_paths(group.stream(), depth + usize::from(is_module), used);
            }
            TokenTree::Ident(word) if word == "crate" || word == "super" => {
                follow(&tokens[at..], depth, used);
            }
            _ => {}
        }
    }
}

/// Follows the path or `use` tree at the start of `tokens`, from a module at `depth`.
fn follow(tokens: &[TokenTree], depth: usize, used: &mut BTreeSet<String>) {
    let is_sign =
        |token: &TokenTree, sign| matches!(token, TokenTree::Punct(it) if it.as_char() == sign);
    match tokens {
        [TokenTree::Ident(word), rest @ ..] => {
            let depth = match word.to_string().as_str() {
                "crate" => 0,
                "super" => depth.saturating_sub(1),
                "self" => depth,
                name => {
                    return used.extend((depth == 0).then(|| name.trim_start_matches("r#").into()));
                }
            };
            match rest {
                [a, b, rest @ ..] if is_sign(a, ':') && is_sign(b, ':') => {
                    follow(rest, depth, used)
                }
                [TokenTree::Ident(word), ..] if word == "as" && depth == 0 => {
                    used.insert(ROOT.into());
                }
                _ => {}
            }
        }
        [TokenTree::Group(group), ..] if group.delimiter() == Delimiter::Brace => {
            let branches = Vec::from_iter(group.stream());
            branches.split(|it| is_sign(it, ',')).for_each(|branch| follow(branch, depth, used));
        }
        [glob, ..] if is_sign(glob, '*') && depth == 0 => _ = used.insert(ROOT.into()),
        _ => {}
    }
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    for (depth, source, expected) in [
        (1, "use crate::ui::View;", "ui"),
        (2, "use crate::{net, ui::{view::Row, Settings}, cli as c};", "cli net ui"),
        (2, "use {crate::{\n{net}, r#ui}, std::fs};", "net ui"),
        (1, "use super::ui;", "ui"),
        (2, "use super::ui;", ""),
        (2, "use super::super::ui::View;", "ui"),
        (3, "use super::super::ui::View;", ""),
        (2, "use self::super::{Own, super::{net, ui}};", "net ui"),
        (1, "mod tests { use super::*; use super::super::ui; } use super::net;", "net ui"),
        (1, "fn f() -> Vec<crate :: ui::Row> { vec![crate::net::f()] }", "net ui"),
        (1, "macro_rules! m { () => { $crate::ui::f() } }", "ui"),
        (1, "use crate::*;", "*"),
        (2, "use super::super as root;", "*"),
        (1, "use crate::{self as root};", "*"),
        (1, "/// [crate::ui]\npub(crate) const A: &str = \"crate::ui\"; // crate::ui", ""),
        (1, "pub(super) fn f() { my_crate::ui::f() }", ""),
    ] {
        assert_eq!(Vec::from_iter(modules_used(source, depth)).join(" "), expected, "{source}");
    }
}

#[test]
fn a_module_uses_only_the_rows_below_it() {
    let picture = blocks(include_str!("../../../docs/architecture.md"), "text").next().unwrap();
    let rows = picture.lines().map(|row| row.split("   ").next().unwrap().split_whitespace());
    let rows: Vec<Vec<&str>> = rows.map(Iterator::collect).collect();
    let (top, mut found, mut violations) = (Path::new(TOP).join("src"), BTreeSet::new(), vec![]);
    for file in files(&top, "rs") {
        let name = file.strip_prefix(&top).unwrap().to_str().unwrap();
        let path = Vec::from_iter(name.trim_end_matches(".rs").trim_end_matches("/mod").split('/'));
        let module = path[0];
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let row = rows.iter().position(|row| row.contains(&module));
        let not_below = rows[..=row.unwrap_or_else(|| panic!("{module} is in no row"))].concat();
        let used = modules_used(&fs::read_to_string(&file).unwrap(), path.len());
        let forbidden =
            not_below.into_iter().chain([ROOT]).filter(|it| *it != module && used.contains(*it));
        violations.extend(forbidden.map(|other| format!("src/{name} uses {other}")));
        found.insert(module.to_owned());
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
    assert_eq!(found, rows.concat().into_iter().map(String::from).collect());
}
