//! Derives from the tree what to mount, or without mounts what Landlock is to allow.

use std::path::Path;

use super::tree::{Kind, Tree};
use crate::policy::{Entry, Exposure};

/// The mount that a node of this kind needs. The plan itself makes the private folders.
fn exposure(kind: &Kind) -> Option<Exposure> {
    match kind {
        Kind::System | Kind::Shared { write: false } | Kind::ReadOnly => Some(Exposure::Read),
        Kind::Shared { write: true } | Kind::OwnFolder | Kind::Pinned => Some(Exposure::Write),
        Kind::Device => Some(Exposure::Device),
        Kind::Substitute(content) | Kind::Covered(Some(content)) => {
            Some(Exposure::StandIn(content.clone()))
        }
        Kind::Hidden { in_sight: true, .. } => Some(Exposure::Hidden),
        Kind::Home | Kind::Scratch | Kind::Own | Kind::Searched => None,
        Kind::Covered(None) | Kind::Hidden { in_sight: false, .. } => None,
    }
}

/// Sorted by path, so parents come first.
pub fn derive(tree: &Tree) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (path, node) in tree.nodes() {
        let Some(exposure) = exposure(&node.kind) else { continue };
        let entry = Entry { path: path.to_owned(), exposure, rule: node.rule.clone() };
        match tree.allowed_parts.get(path) {
            Some(parts) => entries
                .extend(parts.iter().map(|part| Entry { path: part.clone(), ..entry.clone() })),
            None => entries.push(entry),
        }
    }
    entries.extend(tree.links.iter().map(|(path, (target, rule))| Entry {
        path: path.clone(),
        exposure: Exposure::Link(target.clone()),
        rule: rule.clone(),
    }));
    // The sort is stable, so a node wins over a link at the same path.
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    entries.dedup_by(|later, first| later.path == first.path);
    entries
}

/// The entry at exactly `path`, among sorted `entries`.
pub fn find<'a>(entries: &'a [Entry], path: &Path) -> Option<&'a Entry> {
    let at = entries.binary_search_by(|entry| entry.path.as_path().cmp(path)).ok()?;
    Some(&entries[at])
}

/// What to mount in a running sandbox to get from `old` to `new`. A new mount hides the mounts
/// beneath it, so those are made again.
pub fn added(old: &[Entry], new: &[Entry]) -> Vec<Entry> {
    let mut mounts = Vec::new();
    let mut top: Option<&Path> = None;
    for entry in new {
        if top.is_some_and(|top| entry.path.starts_with(top)) {
            mounts.push(entry.clone());
        } else if find(old, &entry.path) != Some(entry) {
            top = Some(&entry.path);
            mounts.push(entry.clone());
        }
    }
    mounts
}
