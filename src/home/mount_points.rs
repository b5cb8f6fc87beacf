//! The mount points that sessions made in a state's `files`. One that outlived its mount would show a
//! later session an empty file or folder where the host has a full one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

use super::shown::{self, Shown};
use super::state::{HomeState, HomeStates};
use crate::fs::{Folder, key};
use crate::policy::Entry;

/// Beside a state's `files`, and beside a session's `home`. Its paths are separated by NUL.
const LIST: &str = "mount-points";

/// The mount points listed in `folder`, if it has a list.
pub fn read_list(folder: &Folder) -> io::Result<Option<BTreeSet<PathBuf>>> {
    Ok(folder.read(LIST)?.map(|list| {
        let paths = list.split(|byte| *byte == 0).filter(|it| !it.is_empty());
        paths.map(|it| OsStr::from_bytes(it).into()).collect()
    }))
}

pub fn write_list(folder: &Folder, paths: &BTreeSet<PathBuf>) -> io::Result<()> {
    if read_list(folder)?.as_ref() == Some(paths) {
        return Ok(());
    }
    folder.write(LIST, &Vec::from_iter(paths.iter().map(|path| key(path))).join(&0))
}

impl HomeStates {
    /// Lists the mount points that a grant of `entries` is about to make in a running session.
    pub fn note_granted(&self, entries: &[Entry]) -> io::Result<()> {
        let _lock = self.context().lock()?;
        self.note_mount_points(&shown::outermost(entries, &self.context().policy))
    }

    /// Lists the `shown` paths and the folders above them, as far as they are yet to be made. One
    /// that is made in the session's own home counts too, since its folder may be stored at the end.
    pub(super) fn note_mount_points(&self, shown: &[(PathBuf, Shown)]) -> io::Result<()> {
        for state in self.all() {
            let paths = shown.iter().map(|(path, _)| path);
            let own = paths.filter(|it| self.keeper_of(it).is_some_and(|it| ptr::eq(it, state)));
            let is_new = |it: &&Path| it.parent().is_some() && state.files.metadata(it).is_none();
            let mut new = BTreeSet::from_iter(
                own.flat_map(|path| path.ancestors().take_while(is_new)).map(Path::to_owned),
            );
            if !new.is_empty() {
                new.extend(read_list(&state.top)?.unwrap_or_default());
                write_list(&state.top, &new)?;
            }
        }
        Ok(())
    }
}

impl HomeState {
    /// Removes the listed paths that are still empty or a link, unless `is_wanted`. That would
    /// detach another session's mounts, so none may be running.
    pub(super) fn remove_mount_points(&self, is_wanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        let (wanted, stale): (BTreeSet<_>, BTreeSet<_>) =
            read_list(&self.top)?.into_iter().flatten().partition(|path| is_wanted(path));
        let is_bare = |found: Metadata| found.is_symlink() || found.is_file() && found.len() == 0;
        for path in stale.iter().rev() {
            let names = self.files.subfolder(path).and_then(|folder| folder.list());
            if names.is_ok_and(|names| names.is_empty())
                || self.files.metadata(path).is_some_and(is_bare)
            {
                // A session may have made its folder read-only, which must not stop the next one.
                let _ = self.files.remove(path);
            }
        }
        if stale.is_empty() { Ok(()) } else { write_list(&self.top, &wanted) }
    }
}
