//! The second phase of a restore. Each action can be repeated, so a kill may come at any point.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, OFlags, RenameFlags};
use rustix::io::Errno;

use super::intent::{Action, Intent, Operation, TextPath, set_mode};
use super::prepare::is_as_expected;
use crate::fs::{Blobs, open_no_symlinks, parent_and_name};
use crate::policy::Places;
use crate::undo::disk::{Disk, entry_at, inode_at};
use crate::undo::node::Node;
use crate::undo::room::{Room, delete_store};
use crate::undo::{Protected, Rules};

impl Intent {
    /// Carries out the actions. Gives the paths that were left alone, each with the reason.
    pub fn commit(&self, places: &Places, rules: &dyn Rules) -> Vec<(PathBuf, String)> {
        let (store, disk) = (&self.store.0, Disk::default());
        let blobs = Blobs::open(store).ok();
        let mut failures = Vec::new();
        for action in self.actions.iter().flatten() {
            let Err(cause) = action.execute(&disk, blobs.as_ref(), rules) else { continue };
            if let Some((blobs, blob)) =
                blobs.as_ref().zip(action.expected.file().and_then(|it| it.blob))
            {
                // If this fails too, a later write shows as damage when the blob is read.
                let _ = blobs.unshare(&blob);
            }
            // It may hold the only name of a file that was moved, so it is not removed.
            let cause = match &action.operation {
                Operation::Put(TextPath(at)) => {
                    format!("{cause}; what was to replace it is at {}", at.display())
                }
                _ => cause.to_string(),
            };
            failures.push((action.path.0.clone(), cause));
        }
        self.release_locks();
        // The files are as they should be, whatever becomes of the bookkeeping.
        let _ = std::fs::remove_file(Self::path(places));
        self.sequel.carry_out(places, &failures);
        let _ = if self.sequel.keeps_store {
            Room::new(&places.vetto_home, store, u64::MAX).close(self.store_bytes)
        } else {
            delete_store(store)
        };
        failures
    }
}

impl Action {
    fn execute(&self, disk: &Disk, blobs: Option<&Blobs>, rules: &dyn Rules) -> io::Result<()> {
        let (path, now) = (&self.path.0, disk.look_at_any(&self.path.0));
        let changed = || io::Error::other("it changed during the restore");
        let is_expected = is_as_expected(&now, &self.expected);
        match &self.operation {
            Operation::Put(TextPath(at)) => match entry_at(at) {
                Node::Absent => Ok(()),
                _ if !is_expected && !now.has_no_entry() => Err(changed()),
                staged => put(at, &staged, path, &now),
            },
            Operation::Remove | Operation::Rename { .. } if now.has_no_entry() => Ok(()),
            Operation::Rename { to: TextPath(to), inode } if inode_at(path) == Some(*inode) => {
                rename(path, to, RenameFlags::NOREPLACE)
            }
            Operation::Remove if is_expected => remove(path, &now),
            Operation::SetMode(mode) => {
                let version = |node: &Node| node.file().map(|file| file.version);
                let is_same_file = now.file().is_some() && version(&now) == version(&self.expected);
                if is_expected || is_same_file { set_mode(path, *mode) } else { Err(changed()) }
            }
            Operation::Protected { to, is_users } if is_expected => {
                write_protected(path, to, *is_users, blobs, rules)
            }
            Operation::Protected { to: Node::Absent, .. } if now.is_absent() => Ok(()),
            _ => Err(changed()),
        }
    }
}

/// Renames `staged`, which is `at` a name beside `path`, to `path`, which holds `now`.
fn put(at: &Path, staged: &Node, path: &Path, now: &Node) -> io::Result<()> {
    let is_replaced = !now.has_no_entry() && !now.is_folder() && !staged.is_folder();
    if !is_replaced && !now.has_no_entry() {
        remove(path, now)?;
    }
    rename(at, path, if is_replaced { RenameFlags::empty() } else { RenameFlags::NOREPLACE })?;
    // A rename does nothing if both names are links to one file.
    match remove(at, &Node::Unknown) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn rename(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<()> {
    let open = |folder| open_no_symlinks(folder, OFlags::PATH | OFlags::DIRECTORY);
    let ((from, old), (to, new)) = (parent_and_name(from)?, parent_and_name(to)?);
    let (from, to) = (open(from)?, open(to)?);
    match rustix::fs::renameat_with(&from, old, &to, new, flags) {
        // The file system has no such flag.
        Err(Errno::INVAL) => Ok(rustix::fs::renameat(&from, old, &to, new)?),
        renamed => Ok(renamed?),
    }
}

fn remove(path: &Path, now: &Node) -> io::Result<()> {
    let (parent, name) = parent_and_name(path)?;
    let flags = if now.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    Ok(rustix::fs::unlinkat(
        open_no_symlinks(parent, OFlags::PATH | OFlags::DIRECTORY)?,
        name,
        flags,
    )?)
}

fn write_protected(
    path: &Path,
    to: &Node,
    is_users: bool,
    blobs: Option<&Blobs>,
    rules: &dyn Rules,
) -> io::Result<()> {
    let content = match to {
        Node::File(file) => {
            let (blobs, blob) = blobs.zip(file.blob).ok_or(io::ErrorKind::NotFound)?;
            let bytes = blobs.content(&blob)?.into_bytes()?;
            Protected::File { bytes, executable: file.mode & 0o100 != 0 }
        }
        Node::Ref { value, .. } => {
            Protected::File { bytes: format!("{value}\n").into(), executable: false }
        }
        Node::Link(target) => Protected::Link(target),
        _ => Protected::Absent,
    };
    if !rules.write_protected(path, content, is_users)? {
        return Err(io::Error::other("the host runs it, so the change is held for `vetto review`"));
    }
    to.file().map_or(Ok(()), |file| set_mode(path, file.mode))
}
