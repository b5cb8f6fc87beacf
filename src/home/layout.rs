//! Furnishes a session's home: the store's folders, the caches, and the way to each of the host's
//! paths that is shown beneath it.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::{ptr, thread};

use rustix::fs::FileType;

use super::Mount;
use super::slot::Slot;
use super::slot::holds_no_data;
use super::store::Stores;
use crate::agent::Cache;
use crate::fs::{Folder, remove_tree, temporary_name};
use crate::policy::{Entry, Exposure, Tier};

/// How many old work folders of one cache may wait for their removal.
const MAX_OLD_WORK: usize = 64;

/// What stands at a path of the home.
pub enum Fixture<'a> {
    Shown(&'a Entry),
    Link(PathBuf),
}

impl Stores {
    /// The outermost of the host's paths that are shown in the home, relative to it.
    pub fn fixtures<'a>(&self, entries: &'a [Entry]) -> Vec<(PathBuf, Fixture<'a>)> {
        let policy = &self.shared.host.policy;
        let mut fixtures: Vec<(PathBuf, Fixture)> = Vec::new();
        for entry in entries {
            let Ok(path) = entry.path.strip_prefix(&policy.home) else { continue };
            if path.as_os_str().is_empty()
                || fixtures.iter().any(|(above, _)| path.starts_with(above))
            {
                continue;
            }
            let own = || policy.private.iter().any(|own| own.value.starts_with(&entry.path));
            match &entry.exposure {
                // The host keeps a folder such as ~/.cargo elsewhere. The session has its own, with
                // a link to each part that is shown.
                Exposure::Link(_) if own() && entry.path.is_dir() => {
                    let Ok(real) = entry.path.canonicalize() else { continue };
                    for part in entries {
                        if let Ok(rest) = part.path.strip_prefix(&real)
                            && let path = PathBuf::from_iter(path.join(rest).components())
                            && !fixtures.iter().any(|(above, _)| path.starts_with(above))
                        {
                            fixtures.push((path, Fixture::Link(part.path.clone())));
                        }
                    }
                }
                Exposure::Link(target) if policy.tier == Tier::Full => {
                    fixtures.push((path.into(), Fixture::Link(target.clone())))
                }
                _ => fixtures.push((path.into(), Fixture::Shown(entry))),
            }
        }
        fixtures
    }

    /// Makes every mount point and link in the home, and gives the mounts that are the home's own.
    pub fn furnish(&self, slot: &Slot, entries: &[Entry]) -> io::Result<Vec<Mount>> {
        let (home, fixtures) = (&self.shared.host.places.home, self.fixtures(entries));
        let free = |path: &PathBuf| !fixtures.iter().any(|(above, _)| path.starts_with(above));
        let (mut folders, mut files, mut caches) = (Vec::new(), Vec::new(), Vec::new());
        for store in self.all() {
            for cache in store.caches().into_iter().filter(|cache| free(&cache.inside)) {
                store.files.ensure_subfolder(&cache.inside)?;
                caches.push(cache);
            }
            for (name, kind) in store.files.list()? {
                let (owner, path) = (self.for_name(&name), PathBuf::from(name));
                match kind {
                    _ if !free(&path) || !owner.is_some_and(|owner| ptr::eq(owner, store)) => {}
                    FileType::Directory if ptr::eq(store, &*self.shared) => {
                        folders.push((path, store))
                    }
                    FileType::RegularFile => files.push((path, store)),
                    _ => {}
                }
            }
        }
        if let Some(agent) = self.agent.as_deref() {
            let own = agent.preset.private.iter().map(|path| agent.inside(path));
            folders.extend(own.filter(free).map(|path| (path, agent)));
        }

        slot.withdraw(&Vec::from_iter(files.iter().map(|(name, _)| name)))?;
        let stored = folders.iter().chain(&files).map(|(path, _)| path);
        prune(
            &slot.home,
            Path::new(""),
            &Vec::from_iter(stored.chain(fixtures.iter().map(|(path, _)| path))),
        )?;
        files.iter().try_for_each(|(name, store)| slot.give(store, name))?;

        // A mount point is made in the folder that will be mounted around it.
        let around = |path: &Path| {
            let above =
                folders.iter().rfind(|(folder, _)| path != folder && path.starts_with(folder));
            above.map_or(&slot.home, |(_, store)| &store.files)
        };
        let mut mounts = Vec::new();
        for (path, store) in &folders {
            around(path).ensure_subfolder(path)?;
            mounts.push(Mount::Bind {
                from: store.files.ensure_subfolder(path)?.path().to_owned(),
                to: home.join(path),
            });
        }
        for (path, fixture) in &fixtures {
            let around = around(path);
            match fixture {
                Fixture::Link(target) => around.ensure_symlink(path, target)?,
                Fixture::Shown(entry) if entry.path.is_dir() => {
                    drop(around.ensure_subfolder(path)?)
                }
                Fixture::Shown(_) if around.metadata(path).is_some_and(|found| found.is_file()) => {
                }
                Fixture::Shown(_) => {
                    around.remove(path)?;
                    around.write(path, b"")?;
                }
            }
        }
        let mut works = Vec::new();
        for Cache { inside: path, host: lower } in caches {
            let layers = slot.top.ensure_subfolder(Path::new("caches").join(&path))?;
            let (upper, work) = (
                layers.ensure_subfolder("upper")?.path().to_owned(),
                layers.ensure_subfolder("work")?,
            );
            mounts.push(Mount::Overlay {
                lower,
                upper,
                work: work.path().to_owned(),
                to: home.join(path),
            });
            works.push(work);
        }
        clear_work_folders(works)?;
        Ok(mounts)
    }
}

/// An overlay that skips writing to disk leaves a mark in its work folder, which would refuse the
/// next mount. Removing a folder can wait for the disk, so it is renamed now and removed meanwhile.
fn clear_work_folders(works: Vec<Folder>) -> io::Result<()> {
    let (name, mut old) = (OsStr::new("work"), Vec::new());
    for work in works {
        if work.list()?.len() >= MAX_OLD_WORK
            || work.rename(name, &work, temporary_name().as_ref()).is_err()
        {
            remove_tree(&work, name)?;
        }
        old.push((work.list()?, work));
    }
    if old.iter().any(|(names, _)| !names.is_empty()) {
        // What a short session leaves undone, a later one removes.
        thread::Builder::new().name("tidy".into()).spawn(move || {
            for (names, work) in old {
                names.iter().for_each(|(name, _)| drop(remove_tree(&work, name)));
            }
        })?;
    }
    Ok(())
}

/// Removes the mount points of earlier sessions that are not on the way to a `wanted` path.
fn prune(folder: &Folder, at: &Path, wanted: &[&PathBuf]) -> io::Result<()> {
    for (name, kind) in folder.list()? {
        let path = at.join(&name);
        if wanted.contains(&&path) {
            continue;
        }
        if kind == FileType::Directory && wanted.iter().any(|wanted| wanted.starts_with(&path)) {
            prune(&folder.writable_subfolder(&name)?, &path, wanted)?;
        } else if holds_no_data(&folder, &name, kind) {
            remove_tree(&folder, &name)?;
        }
    }
    Ok(())
}
