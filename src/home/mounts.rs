//! Builds a session's home from mounts: the project's stored folders, an overlay for each cache, and
//! a mount point for each of the host's paths that is shown in the home.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::{ptr, thread};

use rustix::fs::FileType;

use super::mount_points;
use super::session_home::{SessionHome, holds_no_data};
use super::shown::{self, Shown};
use super::state::HomeStates;
use crate::agent::{Cache, Caches};
use crate::fs::{FileMode, Folder, remove_tree, temporary_name};
use crate::policy::Entry;

/// How many old work folders of one cache may wait for their removal.
const MAX_OLD_WORK: usize = 64;

/// A writable mount in the home. `to` is the path inside.
#[derive(Clone, Debug)]
pub enum Mount {
    Bind { from: PathBuf, to: PathBuf },
    Overlay { lower: PathBuf, upper: PathBuf, work: PathBuf, to: PathBuf },
}

/// Paths relative to the home, each with the state's `files` that holds it.
type StoredPaths<'a> = Vec<(PathBuf, &'a Folder)>;

/// Makes every mount point and link in the home. Returns the mounts of stored folders and caches.
pub fn populate(
    states: &HomeStates,
    session: &SessionHome,
    entries: &[Entry],
    Caches { mut toolchains, mut agent, .. }: Caches,
    is_alone: bool,
) -> io::Result<Vec<Mount>> {
    let home = &states.context().places.home;
    let shown = shown::outermost(entries, &states.context().policy);
    let is_free = |path: &Path| !shown::covers(&shown, path);
    for state in states.all().filter(|_| is_alone) {
        state.remove_mount_points(|path| shown.iter().any(|(it, _)| it.starts_with(path)))?;
    }
    for (state, caches) in states.all().zip([&mut toolchains, &mut agent]) {
        caches.retain(|cache| is_free(&cache.inside));
        for cache in caches {
            state.files.ensure_subfolder(&cache.inside)?;
        }
    }
    states.make_log_folders();
    let (folders, files) = stored_folders_and_files(states, is_free)?;

    session.retain_copies(&Vec::from_iter(files.iter().map(|(name, _)| name)))?;
    let stored = folders.iter().chain(&files).map(|(path, _)| path);
    let wanted = Vec::from_iter(stored.chain(shown.iter().map(|(path, _)| path)));
    remove_stale_mount_points(&session.home, Path::new(""), &wanted)?;
    mount_points::write_list(&session.top, &wanted.iter().copied().cloned().collect())?;
    files.iter().try_for_each(|(name, stored)| session.copy_in(stored, name))?;

    // A mount point must be made in the folder that will be mounted around it.
    let enclosing = |path: &Path| {
        let above = folders.iter().rfind(|(folder, _)| path != folder && path.starts_with(folder));
        above.map_or(&session.home, |(_, stored)| *stored)
    };
    let mut mounts = Vec::new();
    for (path, stored) in &folders {
        enclosing(path).ensure_subfolder(path)?;
        let from = stored.ensure_subfolder(path)?.path().to_owned();
        mounts.push(Mount::Bind { from, to: home.join(path) });
    }
    states.note_mount_points(&shown)?;
    for (path, shown) in &shown {
        make_mount_point(enclosing(path), path, shown)?;
    }
    mounts.extend(overlays(session, home, toolchains.into_iter().chain(agent))?);
    Ok(mounts)
}

/// The stored folders to mount and the stored files to copy in, of those whose path `is_free`.
fn stored_folders_and_files(
    states: &HomeStates,
    is_free: impl Fn(&Path) -> bool,
) -> io::Result<(StoredPaths<'_>, StoredPaths<'_>)> {
    let (mut folders, mut files) = (Vec::new(), Vec::new());
    for state in states.all() {
        for (name, kind) in state.files.list()? {
            let is_owner = states.owner_of(&name).is_some_and(|owner| ptr::eq(owner, state));
            if !is_owner || !is_free(Path::new(&name)) {
                continue;
            }
            if kind == FileType::RegularFile {
                files.push((name.into(), &state.files));
            } else if kind == FileType::Directory && ptr::eq(state, &*states.shared) {
                folders.push((name.into(), &state.files));
            }
        }
    }
    // An agent's folders may lie within shared ones, as in ~/.config, so its preset lists them.
    if let Some(agent) = &states.agent {
        let private = agent.preset.private.iter().map(|path| agent.host().inside(path));
        folders.extend(private.filter(|path| is_free(path)).map(|path| (path, &agent.files)));
    }
    Ok((folders, files))
}

fn make_mount_point(folder: &Folder, path: &Path, shown: &Shown) -> io::Result<()> {
    match shown {
        Shown::Link(target) => folder.ensure_symlink(path, target),
        Shown::Entry(entry) if entry.path.is_dir() => folder.ensure_subfolder(path).map(drop),
        Shown::Entry(_) if folder.metadata(path).is_some_and(|found| found.is_file()) => Ok(()),
        Shown::Entry(_) => {
            folder.remove(path)?;
            folder.write_with(path, io::empty(), FileMode::Private, None)
        }
    }
}

/// Removes the mount points of earlier sessions that are not at or above a `wanted` path. `folder`
/// is at the path `at` in the home.
fn remove_stale_mount_points(folder: &Folder, at: &Path, wanted: &[&PathBuf]) -> io::Result<()> {
    for (name, kind) in folder.list()? {
        let path = at.join(&name);
        if wanted.contains(&&path) {
            continue;
        }
        if kind == FileType::Directory && wanted.iter().any(|wanted| wanted.starts_with(&path)) {
            remove_stale_mount_points(&folder.writable_subfolder(&name)?, &path, wanted)?;
        } else if holds_no_data(folder, &name, kind) {
            remove_tree(folder, &name)?;
        }
    }
    Ok(())
}

/// Makes the upper and the work folder of each cache's overlay.
fn overlays(
    session: &SessionHome,
    home: &Path,
    caches: impl Iterator<Item = Cache>,
) -> io::Result<Vec<Mount>> {
    let (mut mounts, mut work_folders) = (Vec::new(), Vec::new());
    for cache in caches {
        let layers = session.top.ensure_subfolder(Path::new("caches").join(&cache.inside))?;
        let (upper, work) = (layers.ensure_subfolder("upper")?, layers.ensure_subfolder("work")?);
        mounts.push(Mount::Overlay {
            lower: cache.host,
            upper: upper.path().to_owned(),
            work: work.path().to_owned(),
            to: home.join(cache.inside),
        });
        work_folders.push(work);
    }
    clear_work_folders(work_folders)?;
    Ok(mounts)
}

/// A volatile overlay leaves a marker in `work` within its work folder, and the kernel refuses the
/// next mount while that is there. Removing a folder can wait for the disk, so it is renamed now and
/// removed in the background.
fn clear_work_folders(folders: Vec<Folder>) -> io::Result<()> {
    let (name, mut old) = (OsStr::new("work"), Vec::new());
    for folder in folders {
        if folder.list()?.len() >= MAX_OLD_WORK
            || folder.rename(name, &folder, temporary_name().as_ref()).is_err()
        {
            remove_tree(&folder, name)?;
        }
        old.push((folder.list()?, folder));
    }
    if old.iter().any(|(entries, _)| !entries.is_empty()) {
        // If the session ends before this thread does, a later session removes the rest.
        thread::Builder::new().name("tidy".into()).spawn(move || {
            for (entries, folder) in old {
                entries.iter().for_each(|(name, _)| drop(remove_tree(&folder, name)));
            }
        })?;
    }
    Ok(())
}
