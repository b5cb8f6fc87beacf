//! Gathers what `decide` needs to know of a path and of new content.

use std::io;
use std::path::{Path, PathBuf};

use super::decide::{Guarding, Origin, Seen, State};
use super::files::Files;
use super::git;
use crate::agent::hooks::is_dotenv;
use crate::fs::{born_at, key};
use crate::git::{self as repository, Repository, Role};
use crate::observe::Guarded;
use crate::policy::{Protection, View};
use crate::protect::held::with_real_values;
use crate::protect::{Content, judge, protection};

/// How `path` stands as `attempt` is made on it. `State::may_go` is left to [`may_go`].
pub fn state(files: &mut Files, attempt: &Guarded, path: &Path) -> State {
    let view = files.session.view.load_full();
    let (found, draft) = (path.symlink_metadata().ok(), files.drafts.all.get(path));
    let seen = match (draft, &found) {
        (Some(_), _) if files.drafts.file(path).symlink_metadata().is_err() => Seen::Deleted,
        (Some(draft), _) => Seen::Draft { on_host: draft.base != Content::Absent },
        (None, None) => Seen::Nothing,
        (None, Some(found)) if found.is_dir() => {
            let sorted = &view.findings.protected_files;
            let first = sorted.get(sorted.partition_point(|it| it.as_path() < path));
            let holds_file = first.is_some_and(|it| it.starts_with(path));
            Seen::Folder { holds_protected: holds_file || files.drafts.has_any_in(path) }
        }
        (None, Some(_)) => Seen::HostFile,
    };
    let own_git_dir = older_git_dir(files, &view, path);
    let guarding = match protection(&view, path) {
        _ if own_git_dir.is_some()
            && view.is_history(path)
            && !repository::is_version_control(attempt.proc.comm.as_str()) =>
        {
            Guarding::History
        }
        _ if git::is_sample(path) && view.read_only_mount(path).is_some() => Guarding::Protected,
        _ if git::is_sample(path) => Guarding::NotYet,
        Some((Protection::Ancestor, _)) if !found.is_some_and(|it| it.is_symlink()) => {
            Guarding::Ancestor
        }
        Some(_) => Guarding::Protected,
        None if files.stand_in(path).is_some() => Guarding::Protected,
        None if is_dotenv(path) && view.is_writable(path) => Guarding::ByContent,
        None => Guarding::NotYet,
    };
    let owner = owner(&view, path);
    let nested = view.tree.zone_at(&owner).is_none() && Some(&owner) != own_git_dir.as_ref();
    let has_mount =
        view.read_only_mount(path).or(view.entry(path)).is_some() || files.drafts.is_shown(path);
    let must_stay = matches!(seen, Seen::Folder { .. })
        && Some(path) == own_git_dir.as_deref().map(|it| it.join("hooks")).as_deref();
    State {
        guarding,
        seen,
        mounted: has_mount && view.has_mounts() && !must_stay,
        in_protected_folder: protected_folder(&view, path).is_some(),
        nested,
        may_go: false,
        checks_out: git::checks_out(attempt, &view),
        has_mounts: view.has_mounts(),
    }
}

/// The folder of the project's own repository, if `path` lies in it and it is older than the session.
fn older_git_dir(files: &Files, view: &View, path: &Path) -> Option<PathBuf> {
    if !repository::is_internal(key(path)) {
        return None;
    }
    let git_dir = Repository::at(&view.places.project)?.common_dir;
    let is_older = born_at(&git_dir.symlink_metadata().ok()?) < files.journal.began();
    (is_older && path.starts_with(&git_dir)).then_some(git_dir)
}

/// The outermost folder above `path` that is protected as a whole.
pub fn protected_folder<'a>(view: &View, path: &'a Path) -> Option<&'a Path> {
    let is_protected = |folder: &&Path| {
        matches!(
            protection(view, folder),
            Some((Protection::File | Protection::Git(Role::Hook), _))
        )
    };
    path.ancestors().skip(1).take_while(is_protected).last()
}

/// The folder whose settings the protected file at `path` belongs to: `app` for
/// `app/.vscode/tasks.json`, and `app/.git` for a hook in it.
pub fn owner(view: &View, path: &Path) -> PathBuf {
    let mount = view.read_only_mount(path).map(|entry| entry.path.as_path());
    let top = protected_folder(view, path).or(mount).unwrap_or(path);
    let holds_settings = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            && !folder.ends_with(".git")
            && view.rules.leads_to_protected(folder).is_some()
    };
    top.ancestors().skip(1).find(|folder| !holds_settings(folder)).unwrap_or(top).to_owned()
}

/// Whether deleting the host's file at `path` takes no guard away.
pub fn may_go(files: &Files, attempt: &Guarded, path: &Path) -> io::Result<bool> {
    let old = files.on_host(path)?;
    Ok(is_harmless(files, path, &old, &Content::Absent)
        || git::can_restore(files, attempt, path, &old))
}

fn is_harmless(files: &Files, path: &Path, old: &Content, new: &Content) -> bool {
    let view = files.session.view.load();
    match protection(&view, path) {
        None | Some((Protection::Ancestor, _))
            if git::is_sample(path) || git::is_link_probe(path, old, new) =>
        {
            true
        }
        _ => files.journal.origins.is_harmless(&view, path, old, new),
    }
}

/// Where the content `new` comes from that `attempt` saves over the host's `old`, and what the host
/// would get for it. The two differ if the sandbox has edited a stand-in.
pub fn origin(
    files: &mut Files,
    attempt: &Guarded,
    state: &State,
    old: &Content,
    new: &Content,
) -> (Origin, Content) {
    let path = &attempt.path;
    let real = match files.stand_in(path) {
        Some(stand_in) if stand_in == *new => Ok(old.clone()),
        Some(_) => with_real_values(path, old, new),
        None => Ok(new.clone()),
    };
    let Ok(real) = real else { return (Origin::Session, new.clone()) };
    // The save would undo what the user has saved on the host since the draft was opened.
    let on_host = || files.on_host(path).unwrap_or_default();
    if real != *old && files.drafts.all.get(path).is_some_and(|draft| draft.base != on_host()) {
        return (Origin::Session, real);
    }
    let is_harmless = match state.guarding {
        Guarding::ByContent => judge::is_harmless_dotenv(old, &real),
        _ => is_harmless(files, path, old, &real),
    };
    let origin = if is_harmless { Origin::Harmless } else { git::origin(files, attempt, &real) };
    (origin, real)
}
