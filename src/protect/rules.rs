//! Which paths are protected on the disk as it is now.

use std::path::Path;

use crate::formats::names::has_word;
use crate::fs::{ancestors, key};
use crate::git;
use crate::policy::view::{Zone, is_dependency};
use crate::policy::{Protection, Rule, Source, View};

/// Why `path` is protected.
pub fn protection(view: &View, path: &Path) -> Option<(Protection, Rule)> {
    let mut at = view.tree.locate(path);
    // A configuration that is covered for its credentials is still saved through `protect`.
    if at.zone == Zone::Covered && git::OwnFile::at(key(path)) == Some(git::OwnFile::Config) {
        at = view.tree.locate(path.parent()?);
    }
    if at.zone != (Zone::Shared { write: true }) {
        return None;
    }
    let relative = &key(path)[at.start..];
    // Packages ship their authors' settings, which nothing on the host reads. But people do enter
    // vendored folders, and a shell's hook then loads the files of direnv and mise.
    let applies = |rule: &&Rule| {
        rule.source > Source::Default
            || !is_by_name(rule)
            || !is_dependency(relative)
            || (!is_installed(relative) && has_word(rule.value.as_bytes(), "envrc direnv mise"))
    };
    view.rules.protection(path, at.start, git::looks_bare, applies)
}

/// Whether `rule` is a `protect` pattern, and not one for a path that a setting names.
pub fn is_by_name(rule: &Rule) -> bool {
    rule.value.starts_with("protect ")
}

/// Whether the sandbox could change `path`, and a new rule could stop that.
pub fn can_protect(view: &View, path: &Path) -> bool {
    view.is_writable(path)
        && view.tree.zone_at(path).is_none()
        && !is_installed(&key(path)[view.tree.locate(path).start..])
        && path.to_str().is_some()
        && matches!(protection(view, path), None | Some((Protection::Ancestor, _)))
}

/// Whether `relative` lies in a folder that a package manager makes anew.
fn is_installed(relative: &[u8]) -> bool {
    ancestors(relative).any(|(_, name)| matches!(name, b"node_modules" | b"site-packages"))
}
