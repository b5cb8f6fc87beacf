//! A session's `$TMPDIR` on the tiers without mounts. It is in the host's temporary folder, because
//! the path of a socket must be short.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

use super::outcome::Outcome;
use crate::fs::{Folder, parent_and_name, remove_tree};

pub fn create() -> io::Result<TempDir> {
    let mut folder = tempfile::Builder::new();
    folder.prefix("vetto-").permissions(Permissions::from_mode(0o700));
    folder.tempdir_in(std::env::temp_dir().canonicalize()?)
}

/// Unlike dropping a [`TempDir`], this also removes folders that the session made read-only.
pub fn remove(path: &Path, outcome: &mut Outcome) {
    if path.exists()
        && let Ok((parent, name)) = parent_and_name(path)
    {
        let removed = Folder::trusted(parent).and_then(|parent| remove_tree(&parent, name));
        outcome.note_failure("remove", &path.to_string_lossy(), removed);
    }
}
