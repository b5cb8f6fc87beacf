//! The folder that one session has to itself. Slots are numbered and used again, so that a start
//! finds its mount points and its caches' upper layers already there.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::merge::merge;
use super::store::{Host, Store, Stores};
use crate::fs::{FileMode, Folder, move_tree, remove_tree};

/// What is needed to finish a session that was killed. It stands in the lock file while one runs.
#[derive(Serialize, Deserialize)]
pub struct Running {
    pub v: u32,
    pub agent: Option<String>,
    pub cwd: PathBuf,
    pub mounted: bool,
    /// Its `$TMPDIR`, on a tier without mounts.
    pub temporary: Option<PathBuf>,
}

pub struct Slot {
    lock: File,
    pub top: Folder,
    /// Mounted at the home's path.
    pub home: Folder,
    /// The files at the top of the home, as the session got them.
    given: Folder,
}

impl Slot {
    /// Locks every slot that no session holds, lowest first, and a new one if there is none. Also
    /// says whether those are all.
    pub fn free(host: &Host) -> io::Result<(Vec<Self>, bool)> {
        let slots = host.top.ensure_subfolder("slots")?;
        let (existing, mut free) = (slots.list()?.len(), Vec::new());
        for number in 0.. {
            if number >= existing && !free.is_empty() {
                break;
            }
            let top = slots.ensure_subfolder(number.to_string())?;
            let lock = top.lock_file("lock")?;
            match lock.try_lock() {
                Ok(()) => free.push(Self {
                    lock,
                    home: top.ensure_subfolder("home")?,
                    given: top.ensure_subfolder("given")?,
                    top,
                }),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        let alone = free.len() == slots.list()?.len();
        Ok((free, alone))
    }

    /// The session that was running here when it was killed.
    pub fn unfinished(&self) -> Option<Running> {
        let mut text = Vec::new();
        (&self.lock).read_to_end(&mut text).ok()?;
        serde_json::Deserializer::from_slice(&text).into_iter().next()?.ok()
    }

    /// Overwrites in place, since truncating would make the file system write it out at once.
    pub fn mark(&self, running: Option<&Running>) -> io::Result<()> {
        self.lock.write_all_at(format!("{}\n", serde_json::to_string(&running)?).as_bytes(), 0)
    }

    /// Gives the session its own copy of a file at the top of the home. A mounted file could not
    /// be saved by rename.
    pub fn give(&self, store: &Store, name: &Path) -> io::Result<()> {
        let Some(content) = store.files.read(name).ok().flatten() else { return Ok(()) };
        for copy in [&self.home, &self.given] {
            if copy.read(name).ok().flatten().as_ref() != Some(&content) {
                remove_tree(&copy, name.as_os_str())?;
                copy.write_with(
                    name,
                    &content[..],
                    FileMode::private_like(mode(&store.files, name)),
                    None,
                )?;
            }
        }
        Ok(())
    }

    /// Forgets the files that the session is not given.
    pub fn withdraw(&self, given: &[&PathBuf]) -> io::Result<()> {
        for (name, _) in self.given.list()? {
            if !given.iter().any(|file| **file == name) {
                remove_tree(&self.home, &name).and(self.given.remove(&name))?;
            }
        }
        Ok(())
    }

    /// Moves what the session left in its home to the store. Gives the paths of what has no place
    /// there, which is kept aside.
    pub fn take_back(&self, stores: &Stores) -> io::Result<Vec<PathBuf>> {
        // The session may have taken away the rights to its own home.
        self.top.writable_subfolder("home")?;
        for (name, _) in self.given.list()? {
            if let Some(store) =
                stores.for_name(&name).filter(|_| self.home.metadata(&name).is_none())
                && self.given.read(&name)? == store.files.read(&name)?
            {
                store.files.remove(&name)?;
            }
        }
        let (mut kept, aside) = (Vec::new(), format!("kept/{}", uuid::Uuid::now_v7()));
        for (name, kind) in self.home.list()? {
            let given = self.given.read(&name)?;
            if given.is_none() && holds_no_data(&self.home, &name, kind) {
                continue;
            }
            match (stores.for_name(&name), self.home.read(&name)) {
                (Some(store), _) if kind == FileType::Directory => {
                    move_tree(&self.home, &name, &store.files)?
                }
                (Some(_), Ok(content)) if content.is_none() || content == given => {}
                (Some(store), Ok(Some(content))) => {
                    // Another session may have ended in the meantime.
                    let (path, stored) = (Path::new(&name), store.files.read(&name).ok().flatten());
                    let merged =
                        stored.map(|stored| merge(path, given.as_deref(), &stored, &content));
                    let merged = merged.as_ref().unwrap_or(&content);
                    store.files.write_with(
                        path,
                        &merged[..],
                        FileMode::private_like(mode(&self.home, path)),
                        None,
                    )?;
                    self.given.write(path, &content[..])?;
                }
                _ => {
                    let aside = stores.shared.host.top.ensure_subfolder(&aside)?;
                    move_tree(&self.home, &name, &aside)?;
                    kept.push(aside.path().join(name));
                }
            }
        }
        Ok(kept)
    }
}

fn mode(folder: &Folder, path: &Path) -> u32 {
    folder.metadata(path).map_or(0, |found| found.mode())
}

/// Whether `name` holds nothing but what mounts leave behind: folders, links and empty files.
pub fn holds_no_data(parent: &Folder, name: &std::ffi::OsStr, kind: FileType) -> bool {
    match kind {
        FileType::Directory => parent.writable_subfolder(name).is_ok_and(|folder| {
            let entries = folder.list();
            entries
                .is_ok_and(|all| all.iter().all(|(name, kind)| holds_no_data(&folder, name, *kind)))
        }),
        FileType::RegularFile => parent.metadata(name).is_none_or(|found| found.len() == 0),
        _ => true,
    }
}
