//! Shows the host's caches in a home that has no mounts, and so no overlays.
//!
//! A cache starts as a folder of links to the host's entries, which Landlock keeps read-only. Just
//! before a process changes something behind a link, the observer has it *unfolded*: each link on
//! the way becomes a folder of links in its turn, and a file to be written becomes a copy. So a
//! start costs nothing for the size of a cache.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;

use super::store::Store;
use crate::agent::Cache;
use crate::fs::{Folder, temporary_name};
use crate::policy::Access;

/// Lists the folders of links, each with the stamp of the host's that it was filled from.
const JOURNAL: &str = "linked";

/// The stamp of a folder that the next start must look through.
const UNSEEN: u64 = u64::MAX;

type Journal = BTreeMap<PathBuf, u64>;

pub struct LinkedCaches {
    pub store: Arc<Store>,
    pub caches: Vec<Cache>,
}

impl LinkedCaches {
    /// Links what the host has added since the last start, and unlinks what it has removed.
    pub fn refresh(&self) -> io::Result<()> {
        let known = self.journal()?;
        let mut journal = known.clone();
        let tops = self.caches.iter().map(|cache| &cache.inside);
        for path in tops.filter(|top| !self.is_folder(top)) {
            self.store.files.ensure_subfolder(path)?;
            journal.retain(|known, _| !known.starts_with(path));
        }
        let tops = self.caches.iter().map(|cache| cache.inside.clone());
        for path in Vec::from_iter(tops.chain(journal.keys().cloned())) {
            self.fill(&path, &mut journal)?;
        }
        if journal == known { Ok(()) } else { self.save(&journal) }
    }

    /// Removes every link. With no observer to unfold them, they would refuse each download.
    pub fn unlink(&self) -> io::Result<()> {
        let journal = self.journal()?;
        for folder in journal.keys().flat_map(|path| self.store.files.writable_subfolder(path)) {
            for (name, _) in folder.list()? {
                if folder.read_link(&name).is_some_and(|target| target.ends_with(&name)) {
                    folder.remove(name)?;
                }
            }
        }
        if journal.is_empty() { Ok(()) } else { self.save(&Journal::new()) }
    }

    /// Readies `path`, a real path on either side of a cache, for a change. Says whether it is one.
    pub fn unfold(&self, path: &Path, access: Access) -> bool {
        let own = path.strip_prefix(&self.store.files.path()).ok();
        let writes = matches!(access, Access::Write | Access::Chmod);
        self.caches.iter().any(|cache| {
            let hosts = path.strip_prefix(&cache.host).ok();
            // A path with no link in its way can at most be one itself.
            let own = own.and_then(|own| own.strip_prefix(&cache.inside).ok());
            let Some(rest) = hosts.or(own.filter(|_| writes && path.is_symlink())) else {
                return false;
            };
            let rest = if writes { rest } else { rest.parent().unwrap_or(rest) };
            // After a failure the call meets the host's file, and is refused.
            self.store.host.lock().and_then(|_lock| self.unfold_way(cache, rest)).is_ok()
        })
    }

    fn unfold_way(&self, cache: &Cache, way: &Path) -> io::Result<()> {
        let (mut path, mut real) = (cache.inside.clone(), cache.host.clone());
        for name in way {
            let above = self.store.files.writable_subfolder(&path)?;
            path.push(name);
            real.push(name);
            if above.read_link(name).as_ref() != Some(&real) {
                continue;
            }
            let found = real.symlink_metadata()?;
            if found.is_dir() {
                let new = temporary_name();
                link_entries(&self.store.host.view(&real)?, &above.ensure_subfolder(&new)?, &path)?;
                above.exchange(name, new.as_ref())?;
                above.remove(new)?;
                let mut journal = self.store.top.append(Path::new(JOURNAL))?;
                journal.write_all(&record(
                    &path,
                    if is_copied(&path) { UNSEEN } else { stamp(&found) },
                ))?;
            } else {
                above.copy(name.as_ref(), self.store.host.open(&real)?)?;
            }
        }
        Ok(())
    }

    /// Brings the folder of links at `path` up to date, and those in it that both sides have made.
    fn fill(&self, path: &Path, journal: &mut Journal) -> io::Result<()> {
        let on_host = |cache: &Cache| Some(cache.host.join(path.strip_prefix(&cache.inside).ok()?));
        let Some(real) = self.caches.iter().find_map(on_host) else { return Ok(()) };
        let real = PathBuf::from_iter(&real);
        let now = real.symlink_metadata().map_or(0, |found| stamp(&found));
        if journal.insert(path.to_owned(), now) == Some(now) {
            return Ok(());
        }
        let Ok(folder) = self.store.files.writable_subfolder(path) else {
            journal.remove(path);
            return Ok(());
        };
        for (name, kind) in folder.list()? {
            let target = real.join(&name);
            let found = target.symlink_metadata();
            if found.is_err() && folder.read_link(&name) == Some(target) {
                folder.remove(name)?;
            } else if kind == FileType::Directory && found.is_ok_and(|found| found.is_dir()) {
                self.fill(&path.join(name), journal)?;
            }
        }
        self.store.host.view(&real).map_or(Ok(()), |host| link_entries(&host, &folder, path))
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.store.files.metadata(path).is_some_and(|found| found.is_dir())
    }

    fn journal(&self) -> io::Result<Journal> {
        let text = self.store.top.read(JOURNAL)?.unwrap_or_default();
        let entries = text.split(|&byte| byte == 0).filter_map(|entry| {
            let (stamp, path) = entry.split_at_checked(16)?;
            let stamp = u64::from_str_radix(std::str::from_utf8(stamp).ok()?, 16).ok()?;
            Some((OsStr::from_bytes(path).into(), stamp))
        });
        Ok(entries.collect())
    }

    fn save(&self, journal: &Journal) -> io::Result<()> {
        let text = Vec::from_iter(journal.iter().flat_map(|(path, stamp)| record(path, *stamp)));
        self.store.top.write(JOURNAL, &text[..])
    }
}

fn record(path: &Path, stamp: u64) -> Vec<u8> {
    [format!("{stamp:016x}").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
}

/// Changes whenever a folder gains or loses an entry.
fn stamp(folder: &std::fs::Metadata) -> u64 {
    (folder.ctime() as u64) << 30 | folder.ctime_nsec() as u64
}

/// Whether a folder is copied whole. A local clone would leave out links among git's objects.
fn is_copied(path: &Path) -> bool {
    path.iter().any(|name| name == "objects")
}

/// Gives `own`, which is at `path` in the home, a link to each entry of `host` that it lacks. The
/// host's own links are copied, since tools read where they lead.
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
            _ => {
                let copied = (kind == FileType::Symlink).then(|| host.read_link(name.as_ref()));
                own.symlink_if_absent(
                    name.as_ref(),
                    &copied.flatten().unwrap_or_else(|| host.path().join(name)),
                )?;
            }
        }
    }
    Ok(())
}

/// SQLite follows a link and writes beside its target, so a database is copied at once. The host's
/// replaces an older one that is not in use.
fn copy_database(host: &Folder, own: &Folder, name: &Path) -> io::Result<()> {
    let [hosts, ours] = [host, own].map(|side| side.metadata(name)?.modified().ok());
    match hosts > ours && own.metadata(name.with_extension("db-wal")).is_none() {
        true => own.copy(name, host.open_file(name)?),
        false => Ok(()),
    }
}
