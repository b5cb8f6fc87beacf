//! Shows the host's caches in a home that has no mounts, and so no overlays.
//!
//! A cache starts as a folder of links to the host's entries, which Landlock keeps read-only. Just
//! before a process changes something behind a link, the observer asks for a copy-up: each link on
//! the way becomes a folder of links in its turn, and a file to be written becomes a copy. So the
//! time of a start does not depend on the size of a cache.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;

use super::state::HomeState;
use crate::agent::Cache;
use crate::fs::{Folder, parent_and_name, temporary_name};
use crate::policy::Access;

/// The file that stores the [`Index`].
const INDEX: &str = "linked";

/// A version that no folder has, so that the next start compares that folder with the host's.
const STALE: u64 = u64::MAX;

/// The folders of links, each with the [`version`] of the host's folder that it was filled from.
type Index = BTreeMap<PathBuf, u64>;

pub struct LinkedCaches {
    state: Arc<HomeState>,
    caches: Vec<Cache>,
}

impl LinkedCaches {
    pub(super) fn new(state: Arc<HomeState>, caches: Vec<Cache>) -> Self {
        Self { state, caches }
    }

    /// Links what the host has added since the last start, and unlinks what it has removed.
    pub(super) fn refresh(&self) -> io::Result<()> {
        let before = self.read_index()?;
        let mut index = before.clone();
        for Cache { inside, .. } in &self.caches {
            if !self.state.files.metadata(inside).is_some_and(|found| found.is_dir()) {
                self.state.files.ensure_subfolder(inside)?;
                index.retain(|known, _| !known.starts_with(inside));
            }
        }
        let tops = self.caches.iter().map(|cache| cache.inside.clone());
        for path in Vec::from_iter(tops.chain(index.keys().cloned())) {
            self.refresh_folder(&path, &mut index)?;
        }
        if index == before { Ok(()) } else { self.write_index(&index) }
    }

    /// Removes every link. With no observer to ask for a copy-up, each download would be refused.
    pub(super) fn unlink(&self) -> io::Result<()> {
        let index = self.read_index()?;
        for folder in index.keys().flat_map(|path| self.state.files.writable_subfolder(path)) {
            for (name, _) in folder.list()? {
                if folder.read_link(&name).is_some_and(|target| target.ends_with(&name)) {
                    folder.remove(name)?;
                }
            }
        }
        if index.is_empty() { Ok(()) } else { self.write_index(&Index::new()) }
    }

    /// Prepares for a change to `path`, a real path in the host's cache or in the home's. Returns
    /// whether the change will now reach the home's own copy.
    pub fn copy_up(&self, path: &Path, access: Access) -> bool {
        let changes_file = matches!(access, Access::Write | Access::Chmod);
        self.caches.iter().any(|cache| {
            let in_home = self.state.files.path().join(&cache.inside);
            let rest = match (path.strip_prefix(&cache.host), path.strip_prefix(in_home)) {
                (Ok(rest), _) => rest,
                // A real path in the home has no link above it, but may be a link itself.
                (_, Ok(rest)) if changes_file && path.is_symlink() => rest,
                _ => return false,
            };
            // Any other access changes only the folder that holds the file.
            let rest = if changes_file { rest } else { rest.parent().unwrap_or(rest) };
            // If this fails, the call reaches the host's file, and Landlock refuses it.
            self.state.context.lock().and_then(|_lock| self.copy_up_each(cache, rest)).is_ok()
        })
    }

    /// Replaces each link to the host among the components of `rest`, a path within `cache`.
    fn copy_up_each(&self, cache: &Cache, rest: &Path) -> io::Result<()> {
        let (mut path, mut real) = (cache.inside.clone(), cache.host.clone());
        for name in rest {
            let parent = self.state.files.writable_subfolder(&path)?;
            path.push(name);
            real.push(name);
            if parent.read_link(name).as_ref() != Some(&real) {
                continue;
            }
            let found = real.symlink_metadata()?;
            if found.is_dir() {
                let new = temporary_name();
                link_entries(&Folder::open(&real)?, &parent.ensure_subfolder(&new)?, &path)?;
                parent.exchange(name, new.as_ref())?;
                parent.remove(new)?;
                let version = if is_copied(&path) { STALE } else { version(&found) };
                self.state.top.append(Path::new(INDEX))?.write_all(&index_entry(&path, version))?;
            } else {
                let (host_folder, _) = parent_and_name(&real)?;
                parent.copy(name.as_ref(), Folder::open(host_folder)?.open_file(name)?)?;
            }
        }
        Ok(())
    }

    /// Brings the folder of links at `path` up to date, and the subfolders that both sides have.
    fn refresh_folder(&self, path: &Path, index: &mut Index) -> io::Result<()> {
        let on_host = |cache: &Cache| Some(cache.host.join(path.strip_prefix(&cache.inside).ok()?));
        let Some(real) = self.caches.iter().find_map(on_host) else { return Ok(()) };
        // Drops the final slash that joining an empty path leaves.
        let real = PathBuf::from_iter(&real);
        let current = real.symlink_metadata().map_or(0, |found| version(&found));
        if index.insert(path.to_owned(), current) == Some(current) {
            return Ok(());
        }
        let Ok(folder) = self.state.files.writable_subfolder(path) else {
            index.remove(path);
            return Ok(());
        };
        for (name, kind) in folder.list()? {
            let target = real.join(&name);
            let found = target.symlink_metadata();
            if found.is_err() && folder.read_link(&name) == Some(target) {
                folder.remove(name)?;
            } else if kind == FileType::Directory && found.is_ok_and(|found| found.is_dir()) {
                self.refresh_folder(&path.join(name), index)?;
            }
        }
        Folder::open(&real).map_or(Ok(()), |host| link_entries(&host, &folder, path))
    }

    fn read_index(&self) -> io::Result<Index> {
        let text = self.state.top.read(INDEX)?.unwrap_or_default();
        let entries = text.split(|&byte| byte == 0).filter_map(|entry| {
            let (version, path) = entry.split_at_checked(16)?;
            let version = u64::from_str_radix(std::str::from_utf8(version).ok()?, 16).ok()?;
            Some((OsStr::from_bytes(path).into(), version))
        });
        Ok(entries.collect())
    }

    fn write_index(&self, index: &Index) -> io::Result<()> {
        let entries = index.iter().flat_map(|(path, version)| index_entry(path, *version));
        self.state.top.write(INDEX, &Vec::from_iter(entries))
    }
}

fn index_entry(path: &Path, version: u64) -> Vec<u8> {
    [format!("{version:016x}").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
}

/// A folder's ctime as one number. It changes whenever the folder gains or loses an entry.
fn version(folder: &Metadata) -> u64 {
    (folder.ctime() as u64) << 30 | folder.ctime_nsec() as u64
}

/// Whether a folder is copied and not linked. A local `git clone` skips links among its objects.
fn is_copied(path: &Path) -> bool {
    path.iter().any(|name| name == "objects")
}

/// Gives `own`, which is at `path` in the home, a link to each entry of `host` that it lacks.
fn link_entries(host: &Folder, own: &Folder, path: &Path) -> io::Result<()> {
    let copies = is_copied(path);
    let present = HashSet::<_>::from_iter(own.list()?.into_iter().map(|(name, _)| name));
    for (name, kind) in host.list()? {
        let name = Path::new(&name);
        match (kind, name.extension().and_then(OsStr::to_str)) {
            (FileType::RegularFile, Some("db")) => copy_database(host, own, name)?,
            (_, Some("db-wal" | "db-shm")) => {}
            _ if present.contains(name.as_os_str()) => {}
            (FileType::RegularFile, _) if copies => own.copy(name, host.open_file(name)?)?,
            (FileType::Directory, _) if copies => {
                link_entries(&host.subfolder(name)?, &own.ensure_subfolder(name)?, path)?
            }
            // The host's own links keep their targets, since tools read where they lead.
            (FileType::Symlink, _) if let Some(target) = host.read_link(name.as_ref()) => {
                own.symlink_if_absent(name.as_ref(), &target)?
            }
            _ => own.symlink_if_absent(name.as_ref(), &host.path().join(name))?,
        }
    }
    Ok(())
}

/// SQLite follows a link and writes beside its target, so a database is copied at once. The host's
/// replaces an older one that is not in use.
fn copy_database(host: &Folder, own: &Folder, name: &Path) -> io::Result<()> {
    let modified = |side: &Folder| side.metadata(name)?.modified().ok();
    let is_in_use = own.metadata(name.with_extension("db-wal")).is_some();
    if modified(host) > modified(own) && !is_in_use {
        own.copy(name, host.open_file(name)?)?;
    }
    Ok(())
}
