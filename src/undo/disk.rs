//! Looks at what a path holds now, following no symbolic link, and saves a file's content.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;

use super::Rules;
use super::git_files::{GitFile, Part};
use super::node::{FileState, Node, SMALL, Version};
use crate::fs::{Blob, Blobs, Folder, open_no_symlinks, read_no_symlinks};
use crate::git::{Oid, parse_ref_list};
use crate::sys::{lease, lock};

const MAX_REF_BYTES: u64 = 4096;
pub const MAX_PACKED_REFS_BYTES: u64 = 256 << 20;

pub type PackedRefs = Arc<BTreeMap<String, Oid>>;

#[derive(Default)]
pub struct Disk {
    /// The `packed-refs` that was read last.
    packed: Mutex<Option<(FileState, PackedRefs)>>,
}

impl Disk {
    /// What is at `path`. A secret shows as nothing more than that.
    pub fn look(&self, path: &Path, rules: &dyn Rules) -> Node {
        match self.look_at_any(path) {
            Node::File(_) if rules.is_secret(path) => Node::Secret,
            node => node,
        }
    }

    /// What is at `path`, with git's refs by their value.
    pub fn look_at_any(&self, path: &Path) -> Node {
        let node = entry_at(path);
        let Some(file @ GitFile { part: Part::Ref, .. }) = GitFile::at(path) else { return node };
        let value = match node {
            Node::File(_) => loose_ref(path),
            Node::Absent => {
                let packed = self.packed_refs(&file.dir.join("packed-refs"));
                file.name.to_str().and_then(|name| packed.get(name)).map(Oid::to_string)
            }
            _ => None,
        };
        let packed = node.is_absent();
        value.map_or(node, |value| Node::Ref { value, packed })
    }

    /// The refs in the file at `path`, which has the form of `packed-refs`.
    pub fn packed_refs(&self, path: &Path) -> PackedRefs {
        let Node::File(now) = entry_at(path) else { return PackedRefs::default() };
        let mut packed = lock(&self.packed);
        if let Some((then, refs)) = &*packed
            && now.is_untouched_since(then)
        {
            return refs.clone();
        }
        let text = read_no_symlinks(path, MAX_PACKED_REFS_BYTES).unwrap_or_default();
        packed.insert((now, parse_ref_list(&String::from_utf8_lossy(&text)).into())).1.clone()
    }
}

fn loose_ref(path: &Path) -> Option<String> {
    let text = String::from_utf8(read_no_symlinks(path, MAX_REF_BYTES).ok()?).ok()?;
    let value = text.strip_suffix('\n')?;
    (value.starts_with("ref: ") || Oid::from_hex(value.as_bytes()).is_some()).then(|| value.into())
}

/// The entry at `path`. There is none beneath a link or a file.
pub fn entry_at(path: &Path) -> Node {
    let read = || {
        let handle = open_no_symlinks(path, OFlags::PATH)?;
        let found = handle.metadata()?;
        io::Result::Ok(if found.is_file() {
            Node::File(FileState::of(&found))
        } else if found.is_dir() {
            Node::Folder(found.mode() & 0o7777)
        } else if found.is_symlink() {
            let target = rustix::fs::readlinkat(&handle, "", Vec::new())?;
            Node::Link(OsStr::from_bytes(target.as_bytes()).into())
        } else {
            Node::Special
        })
    };
    read().unwrap_or_else(|error| match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP) => Node::Absent,
        _ => Node::Unknown,
    })
}

/// The inode of the entry at `path`.
pub fn inode_at(path: &Path) -> Option<u64> {
    open_no_symlinks(path, OFlags::PATH).and_then(|it| it.metadata()).ok().map(|it| it.ino())
}

/// The inode and time of birth of the folder at `path`.
pub fn identity_at(path: &Path) -> Option<(u64, i64)> {
    Some(FileState::of(&path.metadata().ok()?).identity())
}

/// The paths in the folder at `path`, each with whether it is a folder.
pub fn entries(path: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let listed = Folder::open(path)?.list()?;
    Ok(listed.into_iter().map(|(name, kind)| (path.join(name), kind.is_dir())).collect())
}

/// Opens the file at `path` with `flags`, if it is still the inode of `version`.
pub fn open_inode(path: &Path, version: &Version, flags: OFlags) -> io::Result<File> {
    let file = open_no_symlinks(path, flags)?;
    let found = file.metadata()?;
    if !found.is_file() || found.ino() != version.inode {
        return Err(io::Error::other("another file took its place"));
    }
    Ok(file)
}

/// Whether some process can still write to the file at `path`.
pub fn has_writer(path: &Path, file: &FileState) -> bool {
    let opened = open_inode(path, &file.version, OFlags::RDONLY);
    opened.is_ok_and(|file| lease::has_writer(&file) == Some(true))
}

/// Saves a file that is about to be deleted or replaced by a hard link, unless another name or a
/// descriptor could still change it.
pub fn save_by_link(blobs: &Blobs, path: &Path, file: &FileState) -> Option<Blob> {
    if file.linked {
        return None;
    }
    let opened = match open_inode(path, &file.version, OFlags::RDONLY) {
        Ok(opened) if lease::is_open_elsewhere(&opened) == Some(false) => opened,
        // What cannot be read cannot be copied either.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            open_inode(path, &file.version, OFlags::PATH).ok()?
        }
        _ => return None,
    };
    blobs.link(&opened).ok()
}

/// Saves a copy of a file. `admit` may refuse the space that it needs.
pub fn save_by_copy(
    blobs: &Blobs,
    path: &Path,
    file: &FileState,
    admit: impl FnOnce(u64) -> io::Result<()>,
) -> io::Result<Blob> {
    let (opened, len) = (open_inode(path, &file.version, OFlags::RDONLY)?, file.version.len);
    if len > SMALL {
        return admit(len).and_then(|()| blobs.copy(&opened));
    }
    let mut content = Vec::with_capacity(len as usize);
    opened.take(len).read_to_end(&mut content)?;
    blobs.pack(&content, admit)
}
