//! Which paths are protected on the disk as it is now.

use std::path::Path;

use crate::fs::key;
use crate::git;
use crate::policy::view::{Zone, is_dependency};
use crate::policy::{Protection, Rule, Source, View};

/// Why `path` is protected.
pub fn protection(view: &View, path: &Path) -> Option<(Protection, Rule)> {
    let at = view.tree.locate(path);
    if at.zone != (Zone::Shared { write: true }) {
        return None;
    }
    // Packages ship their authors' editor settings, which nothing on the host reads.
    let applies =
        |rule: &&Rule| rule.source > Source::Default || !is_dependency(&key(path)[at.start..]);
    view.rules.protection(path, at.start, git::looks_bare, applies)
}

/// Whether the sandbox could change `path`, and a new rule could stop that.
pub fn can_protect(view: &View, path: &Path) -> bool {
    view.is_writable(path)
        && view.tree.zone_at(path).is_none()
        && path.to_str().is_some()
        && matches!(protection(view, path), None | Some((Protection::Ancestor, _)))
}

/// The `.git`, or the bare folder, of the innermost repository around `path` that lay within the
/// project when the view was built. The project's own is not one.
pub fn nested_repository<'a>(view: &'a View, path: &Path) -> Option<&'a Path> {
    let holds_path = |git: &&Path| match git.parent() {
        Some(top) if git.ends_with(".git") => path.starts_with(top),
        _ => path.starts_with(git),
    };
    let around = view.findings.nested_repositories.iter().map(AsRef::as_ref).filter(holds_path);
    around.max_by_key(|git: &&Path| git.components().count())
}
