//! Copies untracked files into a new worktree: the project's `vetto.toml`, and what
//! `.worktreeinclude` names.
//!
//! An agent can write `.worktreeinclude`, and the list of its files comes out of a sandbox. So a
//! copy must never be less hidden than its original, nor run on the host where that would not.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use super::Worktree;
use crate::fs::{Folder, key, parent_and_name};
use crate::git::{self, Index, Repository};
use crate::policy::{self, Places, ProjectFile, Source, View};
use crate::redact::Redactor;
use crate::session::{Error, Options, view};

/// `list` has paths from the top of the project, each ended by NUL. Returns what was left out.
pub fn copy(worktree: &Worktree, options: &Options, list: &[u8]) -> Result<Vec<String>, Error> {
    let (origin, places) = (&worktree.origin, &worktree.places);
    let (from, to) = (Folder::open(&origin.project)?, Folder::open(&places.project)?);
    let indexes = [origin, places].map(|it| Index::of(&Repository::at_or_new(&it.project)));
    let is_new = |path: &Path| {
        to.metadata(path).is_none()
            && !indexes[0].tracks(&origin.project.join(path))
            && !indexes[1].tracks(&places.project.join(path))
    };
    let relative = |path: &Path| path.strip_prefix(&origin.project).unwrap_or(path).to_owned();
    // These come first, since they decide what is hidden in the worktree.
    for ProjectFile { file, .. } in ProjectFile::all(origin)? {
        let path = relative(&file.path);
        if is_new(&path) {
            copy_file(&from, &to, &path).map_err(policy::Error::at(&file.path))?;
        }
    }
    if list.is_empty() {
        return Ok(Vec::new());
    }

    let mut there = options.policy.clone();
    there.policy = there.policy.map(|path| origin.expand(&path, &origin.cwd));
    there.flags.move_to_worktree(origin, &places.project);
    let places = &Places { cwd: worktree.start(), ..places.clone() };
    let (here, there) = (covered_view(&options.policy, origin)?, covered_view(&there, places)?);
    let mut left_out = BTreeMap::<String, Vec<&Path>>::new();
    let paths = list.split(|&byte| byte == 0).map(|path| Path::new(OsStr::from_bytes(path)));
    for path in paths.filter(|path| is_in_working_tree(path) && is_new(path)) {
        let copied = require_safe(&here, &there, path).and_then(|()| copy_file(&from, &to, path));
        if let Err(cause) = copied {
            left_out.entry(cause.to_string()).or_default().push(path);
        }
    }
    let note = |(cause, paths): (String, Vec<&Path>)| {
        let more =
            if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { "".into() };
        format!("not copied to the worktree: {}{more} ({cause})", paths[0].display())
    };
    Ok(left_out.into_iter().map(note).collect())
}

/// The view with nothing uncovered, as a later session may have it.
fn covered_view(options: &policy::Options, places: &Places) -> Result<View, Error> {
    let mut policy = policy::resolve(options, places, false)?.effective;
    policy.uncover.clear();
    Ok(view::build(&policy, places, &Redactor::default())?)
}

fn is_in_working_tree(path: &Path) -> bool {
    path.file_name().is_some()
        && path.components().all(|part| matches!(part, Component::Normal(_)))
        && !git::is_internal(key(&Path::new("/").join(path)))
}

fn require_safe(here: &View, there: &View, path: &Path) -> io::Result<()> {
    let [original, copy] = [here, there].map(|view| view.places.project.join(path));
    let is_denied = |view: &View, path: &Path| {
        view.rules
            .denied_by(path, 0)
            .or(view.rules.denied_path_around(path, Source::Flag))
            .is_some()
    };
    let is_hidden = is_denied(here, &original) || !here.is_exposed(&original);
    // A link can make a secret of a file, and the copy has no links.
    let is_secret_by_name = || {
        let mut masked = here.findings.masked.iter().filter(|it| it.path == original);
        !is_denied(here, &original)
            && here.rules.secret_name(&original).zip(masked.next()).is_some_and(|(rule, it)| {
                it.link.is_none() && it.rule.value.starts_with(&rule.value)
            })
            && original.symlink_metadata().is_ok_and(|found| found.nlink() == 1)
            && there.rules.secret_name(&copy).is_some()
    };
    if is_hidden && !is_denied(there, &copy) && !is_secret_by_name() {
        return Err(io::Error::other("the rule that hides it would not hide the copy"));
    }
    if there.rules.protected_by(&copy, 0).is_some()
        && here.rules.protected_by(&original, 0).is_none()
    {
        return Err(io::Error::other(
            "your machine would run the copy, and an agent could write the original",
        ));
    }
    Ok(())
}

/// Follows no link, on either side.
fn copy_file(from: &Folder, to: &Folder, path: &Path) -> io::Result<()> {
    if from.metadata(path).is_none_or(|found| !found.is_file()) {
        return Err(io::Error::other("it is a link, or no regular file"));
    }
    let (original, copy) = (from.open_file(path)?, to.path().join(path));
    let (folder, name) = parent_and_name(&copy)?;
    Folder::create(folder, 0o777)?.copy(name.as_ref(), original)
}
