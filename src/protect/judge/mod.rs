//! Which changes to protected files need nobody's approval.

use std::path::Path;

use super::named::settings_beside;
use super::{Content, protection};
use crate::agent::hooks::{configures_agent, is_dotenv};
use crate::fs::{key, normalize, real_path};
use crate::git::settings::{self, Surroundings};
use crate::git::{self, Role};
use crate::policy::{Protection, View};

/// Whether going from `old` to `new` at `path` gives the host nothing new to run, reveal, redirect,
/// force or delete. `is_sessions_remote` says whether a session added a remote's URL.
pub fn is_harmless(
    view: &View,
    path: &Path,
    old: &Content,
    new: &Content,
    is_sessions_remote: &dyn Fn(&str) -> bool,
) -> bool {
    let Some(folder) = path.parent() else { return false };
    let around = Surroundings {
        settings_beside: &|own| settings_beside(view, path, own),
        is_sessions_remote,
        is_writable: &|path| view.is_writable(path),
        may_be_secret: &|path| {
            view.rules.secret_name(path).or(view.rules.denied_by(path, 0)).is_some()
        },
    };
    let settings_pass = || settings::is_harmless(path, old.bytes(), new.bytes(), &around);
    match (protection(view, path).map(|(protection, _)| protection), new) {
        _ if old == new => true,
        (Some(Protection::Git(Role::Config)), Content::File { .. }) => settings_pass(),
        // It goes with its worktree.
        (Some(Protection::Git(Role::Config)), Content::Absent) => {
            path.ends_with("config.worktree") && settings_pass()
        }
        (Some(Protection::Git(Role::Pointer)), Content::Absent) => true,
        (Some(Protection::Git(Role::Pointer)), Content::File { bytes, .. }) => {
            let Some(target) = git::pointed_at(folder, bytes) else { return true };
            let plain = normalize(&target);
            // Another repository has other remotes, so a pointer may only follow one that moved.
            let keeps_repository = if path.ends_with("commondir") {
                folder.parent() == Some(&plain.join("worktrees"))
            } else {
                let before = git::pointed_at(folder, old.bytes());
                before.is_none_or(|before| !before.exists() || real_path(&before) == plain)
            };
            // Only such a folder had its hooks and configuration protected all along.
            keeps_repository
                && git::is_named_git_dir(key(&plain))
                && view.is_writable(&plain)
                && real_path(&target) == plain
        }
        _ => false,
    }
}

/// Whether a `.env` file may go from `old` to `new`. A link may lead only to another such file,
/// since the writes to any other are not judged.
pub fn is_harmless_dotenv(old: &Content, new: &Content) -> bool {
    match new {
        Content::Link(target) => is_dotenv(Path::new(target)),
        _ => !configures_agent(old.bytes(), new.bytes()),
    }
}

#[cfg(test)]
mod tests;
