//! Operations on all that is beneath a [`Folder`].

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::FileType;

use super::{Folder, changed_at};

const MAX_FILES: usize = 100_000;

/// The regular files at or beneath `path` in `root`, relative to `root`.
pub fn regular_files(root: &Folder, path: &Path) -> io::Result<Vec<PathBuf>> {
    match root.metadata(path) {
        Some(found) if found.is_file() => return Ok(vec![path.to_owned()]),
        Some(found) if found.is_dir() => {}
        _ => return Ok(Vec::new()),
    }
    let (mut files, mut pending) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = pending.pop() {
        for (name, kind) in root.subfolder(&folder)?.list()? {
            match kind {
                FileType::Directory => pending.push(folder.join(name)),
                FileType::RegularFile => files.push(folder.join(name)),
                _ => {}
            }
        }
        if files.len() + pending.len() > MAX_FILES {
            return Err(io::Error::other(format!("more than {MAX_FILES} files")));
        }
    }
    Ok(files)
}

/// Removes the entry `name` of `parent` and all beneath it, whatever their permissions.
pub fn remove_tree(parent: &Folder, name: &OsStr) -> io::Result<()> {
    if let Ok(folder) = parent.writable_subfolder(name) {
        folder.list()?.iter().try_for_each(|(name, _)| remove_tree(&folder, name))?;
    }
    parent.remove(name)
}

/// Moves the entry `name` of `from` into `to`. Folders of the same name merge, and a file replaces
/// whatever has its name.
pub fn move_tree(from: &Folder, name: &OsStr, to: &Folder) -> io::Result<()> {
    // Opened first, because a folder that is not writable cannot be moved.
    let folder = from.writable_subfolder(name);
    if from.rename(name, to, name).is_ok() {
        return Ok(());
    }
    let Ok(folder) = folder else {
        remove_tree(to, name)?;
        return from.rename(name, to, name);
    };
    let to = to.ensure_subfolder(name)?;
    folder.list()?.iter().try_for_each(|(name, _)| move_tree(&folder, name, &to))?;
    from.remove(name)
}

/// Removes the files in `folder` that last changed more than `age` ago.
pub fn remove_older_than(folder: &Folder, age: Duration) -> io::Result<()> {
    let is_old = |found| changed_at(&found).elapsed().is_ok_and(|passed| passed > age);
    let names = folder.list()?.into_iter().map(|(name, _)| name);
    let mut old = names.filter(|name| folder.metadata(name).is_some_and(is_old));
    old.try_for_each(|name| folder.remove(name))
}
