//! The folder that one session has to itself. These folders are numbered and reused, so that a start
//! finds its mount points and its caches' upper layers already there.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::merge::merge;
use super::mount_points;
use crate::fs::{FileMode, Folder, move_tree, remove_tree};

/// Holds the numbered folders.
pub const SESSIONS: &str = "slots";
const HOME: &str = "home";

/// What is needed to finish a session that was killed. It is in the lock file while the session runs.
#[derive(Serialize, Deserialize)]
pub struct RunningSession {
    /// The version of this format.
    pub v: u32,
    pub agent: Option<String>,
    pub cwd: PathBuf,
    pub mounted: bool,
    /// Its `$TMPDIR`, on a tier without mounts.
    pub temporary: Option<PathBuf>,
}

/// The session that the lock file `lock` names.
pub fn running_in(mut lock: &File) -> Option<RunningSession> {
    let mut text = Vec::new();
    lock.read_to_end(&mut text).ok()?;
    serde_json::Deserializer::from_slice(&text).into_iter().next()?.ok()
}

pub struct SessionHome {
    lock: File,
    pub top: Folder,
    /// Mounted at the home's path.
    pub home: Folder,
    /// The files at the top of the home as the session got them: the base of a three-way merge.
    base: Folder,
}

impl SessionHome {
    /// Locks every folder that no session holds, lowest number first, or a new one if there is none.
    /// Also returns whether no other session is running.
    pub fn lock_free(project: &Folder) -> io::Result<(Vec<Self>, bool)> {
        let sessions = project.ensure_subfolder(SESSIONS)?;
        let (existing, mut free) = (sessions.list()?.len(), Vec::new());
        for number in 0.. {
            if number >= existing && !free.is_empty() {
                break;
            }
            let top = sessions.ensure_subfolder(number.to_string())?;
            let lock = top.lock_file("lock")?;
            match lock.try_lock() {
                Ok(()) => {
                    let (home, base) =
                        (top.ensure_subfolder(HOME)?, top.ensure_subfolder("given")?);
                    free.push(Self { lock, top, home, base });
                }
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        let is_alone = free.len() == sessions.list()?.len();
        Ok((free, is_alone))
    }

    /// The session that the lock file names. Since the lock was free, that session was killed.
    pub fn running(&self) -> Option<RunningSession> {
        running_in(&self.lock)
    }

    /// Overwrites only the start of the lock file, and [`Self::running`] ignores the rest. Truncating
    /// would make the file system write the file out at once.
    pub fn set_running(&self, running: Option<&RunningSession>) -> io::Result<()> {
        self.lock.write_all_at(format!("{}\n", serde_json::to_string(&running)?).as_bytes(), 0)
    }

    /// Copies the file `name` from `stored` to the top of the home. It is not mounted, because a
    /// mounted file cannot be saved by rename.
    pub fn copy_in(&self, stored: &Folder, name: &Path) -> io::Result<()> {
        let Ok(Some(content)) = stored.read(name) else { return Ok(()) };
        for copy in [&self.home, &self.base] {
            if copy.read(name).ok().flatten().as_ref() != Some(&content) {
                remove_tree(copy, name.as_os_str())?;
                copy.write_with(name, &content[..], mode_of(stored, name), None)?;
            }
        }
        Ok(())
    }

    /// Removes the copies that earlier sessions got, except those in `wanted`.
    pub fn retain_copies(&self, wanted: &[&PathBuf]) -> io::Result<()> {
        for (name, _) in self.base.list()? {
            if !wanted.iter().any(|file| **file == name) {
                remove_tree(&self.home, &name).and(self.base.remove(&name))?;
            }
        }
        Ok(())
    }

    /// Saves each entry of the home in the folder that `stored_in` gives for its name. Other entries
    /// move to a folder in `project`; their new paths are returned.
    pub fn save<'a>(
        &self,
        project: &Folder,
        stored_in: impl Fn(&OsStr) -> Option<&'a Folder>,
    ) -> io::Result<Vec<PathBuf>> {
        // The session may have taken away the permissions of its own home.
        self.top.writable_subfolder(HOME)?;
        // A file that the session removed is removed, unless another session has changed it since.
        for (name, _) in self.base.list()? {
            if self.home.metadata(&name).is_none()
                && let Some(stored) = stored_in(&name)
                && self.base.read(&name)? == stored.read(&name)?
            {
                stored.remove(&name)?;
            }
        }
        // A session of an earlier version kept no list.
        let mount_points = mount_points::read_list(&self.top)?;
        let (mut kept, aside) = (Vec::new(), format!("kept/{}", uuid::Uuid::now_v7()));
        for (name, kind) in self.home.list()? {
            let base = self.base.read(&name)?;
            // Links and empty files are data too in a folder that lasts, unless vetto made them.
            let lasts = kind == FileType::Directory && stored_in(&name).is_some();
            let is_leftover = |path: &Path| {
                !lasts || mount_points.as_ref().is_none_or(|made| made.contains(path))
            };
            if base.is_none() && holds_only(&self.home, Path::new(&name), kind, &is_leftover) {
                continue;
            }
            match (stored_in(&name), self.home.read(&name)) {
                (Some(stored), _) if kind == FileType::Directory => {
                    move_tree(&self.home, &name, stored)?
                }
                (Some(_), Ok(content)) if content.is_none() || content == base => {}
                (Some(stored), Ok(Some(content))) => {
                    self.save_file(Path::new(&name), base.as_deref(), &content, stored)?
                }
                _ => {
                    let aside = project.ensure_subfolder(&aside)?;
                    move_tree(&self.home, &name, &aside)?;
                    kept.push(aside.path().join(name));
                }
            }
        }
        Ok(kept)
    }

    /// Merges, because another session may have saved the same file in the meantime.
    fn save_file(
        &self,
        name: &Path,
        base: Option<&[u8]>,
        content: &[u8],
        stored: &Folder,
    ) -> io::Result<()> {
        let merged =
            stored.read(name).ok().flatten().map(|other| merge(name, base, &other, content));
        let merged = merged.as_deref().unwrap_or(content);
        stored.write_with(name, merged, mode_of(&self.home, name), None)?;
        self.base.write(name, content)
    }
}

/// The homes of all of the project's sessions, running or not.
pub fn all_homes(project: &Folder) -> io::Result<Vec<Folder>> {
    let sessions = project.ensure_subfolder(SESSIONS)?;
    let names = sessions.list()?.into_iter().map(|(name, _)| PathBuf::from(name));
    Ok(names.flat_map(|name| sessions.writable_subfolder(name.join(HOME))).collect())
}

/// Whether `name` holds nothing but what mounts leave behind: folders, links and empty files.
pub fn holds_no_data(parent: &Folder, name: &OsStr, kind: FileType) -> bool {
    holds_only(parent, Path::new(name), kind, &|_| true)
}

/// As [`holds_no_data`], where each link and empty file must also pass `is_leftover`. `path` ends
/// in the name that the entry has in `parent`.
fn holds_only(
    parent: &Folder,
    path: &Path,
    kind: FileType,
    is_leftover: &dyn Fn(&Path) -> bool,
) -> bool {
    let name = path.file_name().unwrap_or_default();
    match kind {
        FileType::Directory => {
            let Ok(folder) = parent.writable_subfolder(name) else { return false };
            let Ok(entries) = folder.list() else { return false };
            entries
                .iter()
                .all(|(name, kind)| holds_only(&folder, &path.join(name), *kind, is_leftover))
        }
        FileType::RegularFile => {
            parent.metadata(name).is_none_or(|found| found.len() == 0) && is_leftover(path)
        }
        FileType::Symlink => is_leftover(path),
        _ => true,
    }
}

fn mode_of(folder: &Folder, path: &Path) -> FileMode {
    FileMode::private_like(folder.metadata(path).map_or(0, |found| found.mode()))
}
