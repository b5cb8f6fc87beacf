//! Which changes to protected files need nobody's approval.

use std::path::Path;

use super::Content;
use crate::fs::{key, normalize, real_path};
use crate::git::{self, Role, config};
use crate::policy::{Protection, View};

/// Whether going from `old` to `new` at `path` gives the host nothing new to run.
pub fn is_harmless(view: &View, path: &Path, old: &Content, new: &Content) -> bool {
    let Some(folder) = path.parent() else { return false };
    let runs_the_same = |new: &[u8]| {
        config::is_harmless_change(old.bytes(), new, folder, |tree| view.is_writable(tree))
    };
    match (crate::protect::protection(&view, path).map(|(protection, _)| protection), new) {
        _ if old == new => true,
        (Some(Protection::Git(Role::Config)), Content::File { bytes, .. }) => runs_the_same(bytes),
        // It goes with its worktree.
        (Some(Protection::Git(Role::Config)), Content::Absent) => {
            path.ends_with("config.worktree") && runs_the_same(b"")
        }
        (Some(Protection::Git(Role::Pointer)), Content::Absent) => true,
        // It may lead only to a folder whose hooks and configuration were protected all along.
        (Some(Protection::Git(Role::Pointer)), Content::File { bytes, .. }) => {
            git::pointed_at(folder, bytes).is_none_or(|target| {
                let plain = normalize(&target);
                git::is_named_git_dir(key(&plain))
                    && view.is_writable(&plain)
                    && real_path(&target) == plain
            })
        }
        _ => false,
    }
}
