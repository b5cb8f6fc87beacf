//! The mount points that sessions made in a state's `files`. One that outlived its mount would show a
//! later session an empty file or folder where the host has a full one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::state::HomeState;
use crate::fs::key;

/// Beside `files`. Each path in it ends with a NUL.
const LIST: &str = "mount-points";

impl HomeState {
    fn mount_points(&self) -> io::Result<BTreeSet<PathBuf>> {
        let list = self.top.read(LIST)?.unwrap_or_default();
        let paths = list.split(|byte| *byte == 0).filter(|it| !it.is_empty());
        Ok(paths.map(|it| OsStr::from_bytes(it).into()).collect())
    }

    fn set_mount_points(&self, paths: &BTreeSet<PathBuf>) -> io::Result<()> {
        let list = paths.iter().flat_map(|path| key(path).iter().copied().chain([0]));
        self.top.write(LIST, &Vec::from_iter(list))
    }

    /// Lists `path` and the folders above it, as far as they are yet to be made.
    pub(super) fn note_mount_point(&self, path: &Path) -> io::Result<()> {
        let is_new = |it: &&Path| it.parent().is_some() && self.files.metadata(it).is_none();
        let new = Vec::from_iter(path.ancestors().take_while(is_new).map(Path::to_owned));
        if new.is_empty() {
            return Ok(());
        }
        self.set_mount_points(&self.mount_points()?.into_iter().chain(new).collect())
    }

    /// Removes the listed paths that are still empty, unless `is_wanted`. That would detach another
    /// session's mounts, so none may be running.
    pub(super) fn remove_mount_points(&self, is_wanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        let (wanted, stale): (BTreeSet<_>, BTreeSet<_>) =
            self.mount_points()?.into_iter().partition(|path| is_wanted(path));
        for path in stale.iter().rev() {
            let names = self.files.subfolder(path).and_then(|folder| folder.list());
            if names.is_ok_and(|names| names.is_empty())
                || self.files.metadata(path).is_some_and(|it| it.is_file() && it.len() == 0)
            {
                // A session may have made its folder read-only, which must not stop the next one.
                let _ = self.files.remove(path);
            }
        }
        if stale.is_empty() { Ok(()) } else { self.set_mount_points(&wanted) }
    }
}
