//! Keeps secret stores, other denied paths and `$VETTO_HOME` out of sight, however wide a grant is.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::fs::{identity_if_linked, real_path};
use crate::git::{Index, Repository};
use crate::policy::pattern::literal;
use crate::policy::view::rules::DeniedPath;
use crate::policy::view::{Hidden, Kind, Masked, View, Zone};
use crate::policy::{Places, Rule, Source};

/// How many entries of a secret store are looked at for links that lead out of it.
const MAX_CHILDREN: usize = 200;

/// `path`, and what it or the links in it lead to, since dotfiles are often kept elsewhere.
pub fn with_link_targets(path: &Path, rule: Rule, places: &Places) -> Vec<DeniedPath> {
    let (mut paths, mut hard_linked) = (vec![path.to_owned()], Vec::new());
    let is_users = path.starts_with(&places.home) || rule.source > Source::Default;
    if is_users && path.symlink_metadata().is_ok() {
        let children = fs::read_dir(path).into_iter().flatten().flatten().take(MAX_CHILDREN);
        let children = children.filter(|_| rule.source == Source::Default);
        for member in children.map(|child| child.path()).chain([path.to_owned()]) {
            let Ok(found) = member.metadata() else { continue };
            hard_linked.extend(identity_if_linked(&found));
            if member == path || (found.is_file() && member.is_symlink()) {
                paths.push(real_path(&member));
            }
        }
        // A history file is often a link to /dev/null.
        paths.retain(|path| !path.starts_with("/dev"));
        paths.dedup();
    }
    let denied = |path| DeniedPath {
        path,
        rule: rule.clone(),
        hard_linked: std::mem::take(&mut hard_linked),
    };
    paths.into_iter().map(denied).collect()
}

pub fn hide_all(view: &mut View) {
    for DeniedPath { path, rule, .. } in view.rules.denied_paths.clone() {
        let has_own_copy = view.tree.zone(&path) == Zone::Own && rule.source == Source::Default;
        if has_own_copy || view.rules.is_uncovered(&path, &rule) {
            continue;
        }
        // A mount over a tracked file would break git. As a pattern, the rule is applied file by file.
        let tracks = |repository| Index::of(&repository).tracks(&path);
        if rule.source > Source::Default
            && view.is_writable(&path)
            && Repository::around(&path).is_some_and(tracks)
            && view.rules.denied.add(&literal(&path), rule.clone()).is_ok()
        {
            continue;
        }
        hide(view, &path, Hidden::Secret, rule);
    }
    let vetto_home = view.places.vetto_home.clone();
    hide(view, &vetto_home, Hidden::VettoHome, Rule::built_in("vetto's own folder"));
}

/// Refuses all access to `path`. If it would be in sight, it gets a mount over it.
pub fn hide(view: &mut View, path: &Path, reason: Hidden, rule: Rule) {
    // A path that was out of sight until now comes into it with a grant of a folder above it.
    let was_out_of_sight = view
        .tree
        .node(path)
        .is_some_and(|node| matches!(node.kind, Kind::Hidden { in_sight: false, .. }));
    let around = if was_out_of_sight { path.parent().unwrap_or(path) } else { path };
    let in_system = view.tree.zone(around) == Zone::System;
    let shows = view.is_exposed(around) && path.symlink_metadata().is_ok_and(|it| !it.is_symlink());
    let was_mounted = view.tree.node(path).is_some_and(|node| {
        matches!(node.kind, Kind::Hidden { in_sight: true, .. } | Kind::Covered(Some(_)))
    });
    if shows && !in_system && reason == Hidden::Secret {
        view.findings.masked.push(Masked {
            path: path.to_owned(),
            link: None,
            rule: rule.clone(),
            enforced: view.capabilities.mounts,
            tracked: false,
            bound_to_place: true,
        });
    }
    let in_sight = was_mounted || (shows && (!in_system || has_something_to_read(path)));
    view.tree.insert(path, Kind::Hidden { reason, in_sight }, rule);
}

/// A folder that is empty, or that the system's own permissions keep from this user, needs no mount.
fn has_something_to_read(path: &Path) -> bool {
    let may = |access| rustix::fs::access(path, access).is_ok();
    if may(Access::READ_OK) {
        !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
    } else {
        may(Access::EXEC_OK) && path.is_dir()
    }
}

/// Landlock cannot subtract, so without mounts a folder that holds a denied path is allowed child
/// by child. What a user denies in a writable folder is left to watching: that folder could
/// otherwise gain no file.
pub fn find_allowed_parts(view: &mut View) {
    let is_hidden = |path: &&PathBuf| {
        view.tree
            .node(path)
            .is_some_and(|it| matches!(it.kind, Kind::Hidden { in_sight: true, .. }))
    };
    let left_to_watching = |denied: &DeniedPath| {
        denied.rule.source > Source::Default
            && denied.path.parent().is_some_and(|folder| view.is_writable(folder))
    };
    let denied = view.rules.denied_paths.iter().filter(|it| !left_to_watching(it));
    let denied = denied.map(|it| &it.path).chain([&view.places.vetto_home]);
    let holes: Vec<_> = denied.filter(is_hidden).chain([&view.places.home]).collect();
    let allowed = view.tree.nodes().filter(|(path, node)| {
        matches!(node.kind, Kind::System | Kind::Shared { .. })
            && holes.iter().any(|hole| hole.starts_with(path))
    });
    let parts =
        allowed.map(|(path, _)| (path.to_owned(), parts_around(path, &holes, view))).collect();
    view.tree.allowed_parts = parts;
}

/// The largest parts of `folder` that hold none of the `holes`, and have no rule of their own.
fn parts_around(folder: &Path, holes: &[&PathBuf], view: &View) -> Vec<PathBuf> {
    let mut parts = Vec::new();
    for child in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = child.path();
        let has_own_rule =
            view.tree.node(&path).is_some_and(|it| matches!(it.kind, Kind::Shared { .. }));
        if has_own_rule
            || holes.contains(&&path)
            || child.file_type().is_ok_and(|it| it.is_symlink())
        {
            continue;
        }
        if holes.iter().any(|hole| hole.starts_with(&path)) {
            parts.extend(parts_around(&path, holes, view));
        } else {
            parts.push(path);
        }
    }
    parts
}
