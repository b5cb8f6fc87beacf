//! The private homes of all projects, for `vetto prune`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::context::{FOLDER, lock};
use super::session_home::{SESSIONS, running_in};
use crate::fs::{Folder, remove_tree};

/// One project's private home.
pub struct StoredHome {
    top: PathBuf,
    /// When a session last started or ended in it.
    pub used: SystemTime,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn stored_homes(vetto_home: &Path) -> Vec<StoredHome> {
    let read = |project: PathBuf| {
        let top = project.join(FOLDER);
        let times =
            entries(&top.join(SESSIONS)).flat_map(|it| it.join("lock").metadata()?.modified());
        Some(StoredHome { used: times.max()?, top })
    };
    entries(&vetto_home.join("projects")).filter_map(read).collect()
}

impl StoredHome {
    /// The name of the project's store.
    pub fn name(&self) -> String {
        self.top
            .parent()
            .and_then(Path::file_name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Whether a session runs in it, or was killed and has left files that the next one saves.
    pub fn is_in_use(&self) -> bool {
        let mut locks =
            entries(&self.top.join(SESSIONS)).flat_map(|it| File::open(it.join("lock")));
        locks.any(|lock| lock.try_lock_shared().is_err() || running_in(&lock).is_some())
    }

    /// What [`Self::delete`] removes. The files that sessions left in their home stay, and so do the
    /// backups of the host's logins.
    pub fn parts(&self) -> Vec<PathBuf> {
        let folders = entries(&self.top).filter(|it| !it.ends_with("kept") && it.is_dir());
        folders.flat_map(|it| entries(&it)).filter(|it| !it.ends_with("replaced")).collect()
    }

    pub fn delete(&self) -> io::Result<()> {
        let _lock = lock(&Folder::open(&self.top)?)?;
        if self.is_in_use() {
            return Err(io::Error::other("a session has just started in it"));
        }
        for part in self.parts() {
            let (parent, name) = crate::fs::parent_and_name(&part)?;
            remove_tree(&Folder::open(parent)?, name)?;
        }
        Ok(())
    }
}
