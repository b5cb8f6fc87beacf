//! The blob store: saved contents of files, in a private folder.
//!
//! Small contents are appended to one pack, once each, and checked by their hash. Any other is a
//! file of its own: a hard link, a reflink or a copy. Hashing those would cost more than saving
//! them, so they are checked by their length and mtime, which any write changes.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use rustix::fs::{AtFlags, CWD, OFlags};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::replace::{FileMode, replace_in};
use super::{open_beneath, open_private};
use crate::sys::lock;
use crate::sys::procfs::own_name;

const PACK: &str = "pack";
/// Past this many, the hashes of what is packed are forgotten, and a content may be packed twice.
const MAX_KNOWN: usize = 50_000;

/// Where one content is, and how to check it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blob {
    Packed { offset: u64, len: u64, hash: (u64, u64) },
    File { number: u64, len: u64, modified: (i64, i64) },
}

pub struct Blobs {
    path: PathBuf,
    folder: File,
    pack: File,
    packed: Mutex<Packed>,
    files: AtomicU64,
}

#[derive(Default)]
struct Packed {
    len: u64,
    offsets: HashMap<(u64, u64), u64>,
}

impl Blobs {
    /// Starts a store in the private folder at `path`, which holds none yet.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut new = OpenOptions::new();
        Self::with(
            path,
            open_private(&path.join(PACK), new.read(true).write(true).create_new(true))?,
        )
    }

    /// Opens a store for reading.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::with(path, File::open(path.join(PACK))?)
    }

    fn with(path: &Path, pack: File) -> io::Result<Self> {
        let (folder, packed) = (File::open(path)?, Mutex::default());
        Ok(Self { path: path.to_owned(), folder, pack, packed, files: AtomicU64::new(0) })
    }

    /// Packs `content`. If the store does not have it yet, `admit` may first refuse its length.
    pub fn pack(
        &self,
        content: &[u8],
        admit: impl FnOnce(u64) -> io::Result<()>,
    ) -> io::Result<Blob> {
        let (hash, len) = (hash(content), content.len() as u64);
        let mut packed = lock(&self.packed);
        if let Some(&offset) = packed.offsets.get(&hash) {
            return Ok(Blob::Packed { offset, len, hash });
        }
        admit(len)?;
        let offset = packed.len;
        self.pack.write_all_at(content, offset)?;
        packed.len += len;
        if packed.offsets.len() >= MAX_KNOWN {
            packed.offsets.clear();
        }
        packed.offsets.insert(hash, offset);
        Ok(Blob::Packed { offset, len, hash })
    }

    /// Saves `file` by a hard link. That is safe only if its other name is about to go.
    pub fn link(&self, file: &File) -> io::Result<Blob> {
        let (number, found) = (self.files.fetch_add(1, Ordering::Relaxed), file.metadata()?);
        hard_link(file, &self.folder, number.to_string().as_ref())?;
        Ok(Blob::File { number, len: found.len(), modified: (found.mtime(), found.mtime_nsec()) })
    }

    /// Saves a copy of `file`.
    pub fn copy(&self, file: &File) -> io::Result<Blob> {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        let fill = |copy: &mut File| copy_content(file, copy);
        let copy = replace_in(&self.folder, number.to_string().as_ref(), FileMode::Private, fill)?;
        let found = copy.metadata()?;
        Ok(Blob::File { number, len: found.len(), modified: (found.mtime(), found.mtime_nsec()) })
    }

    /// Puts a copy in the place of a link whose other name did not go after all.
    pub fn unshare(&self, blob: &Blob) -> io::Result<()> {
        let Blob::File { number, .. } = blob else { return Ok(()) };
        let Content::File(file) = self.content(blob)? else { return Ok(()) };
        let found = file.metadata()?;
        if found.nlink() > 1 {
            let fill = |copy: &mut File| {
                copy_content(&file, copy).and(copy.set_modified(found.modified()?))
            };
            replace_in(&self.folder, number.to_string().as_ref(), FileMode::Private, fill)?;
        }
        Ok(())
    }

    /// Waits until the pack is on the disk.
    pub fn sync(&self) -> io::Result<()> {
        self.pack.sync_data()
    }

    /// The content of `blob`, once it has been checked.
    pub fn content(&self, blob: &Blob) -> io::Result<Content> {
        let damaged = || io::Error::new(ErrorKind::InvalidData, "its saved content is damaged");
        let missing = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => io::Error::new(error.kind(), "its saved content is missing"),
            _ => error,
        };
        match *blob {
            Blob::Packed { offset, len, hash: expected } => {
                if offset.saturating_add(len) > self.pack.metadata()?.len() {
                    return Err(damaged());
                }
                let mut content = vec![0; len as usize];
                self.pack.read_exact_at(&mut content, offset)?;
                if hash(&content) != expected {
                    return Err(damaged());
                }
                Ok(Content::Bytes(Cursor::new(content)))
            }
            Blob::File { number, len, modified } => {
                let file = self.open_file(number).map_err(missing)?;
                let found = file.metadata()?;
                if (found.len(), (found.mtime(), found.mtime_nsec())) != (len, modified) {
                    return Err(damaged());
                }
                Ok(Content::File(file))
            }
        }
    }

    fn open_file(&self, number: u64) -> io::Result<File> {
        let name = number.to_string();
        let open = || open_beneath(&self.folder, name.as_ref(), OFlags::RDONLY);
        open().or_else(|error| {
            // A link keeps the mode of the file that it saved.
            let path = self.path.join(&name);
            if error.kind() != ErrorKind::PermissionDenied || path.metadata()?.nlink() > 1 {
                return Err(error);
            }
            std::fs::set_permissions(path, Permissions::from_mode(0o600)).and_then(|()| open())
        })
    }
}

/// A content that can be read or copied.
pub enum Content {
    Bytes(Cursor<Vec<u8>>),
    File(File),
}

impl Content {
    /// Fills the empty file `to`.
    pub fn copy_to(self, to: &mut File) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => to.write_all(bytes.get_ref()),
            Self::File(file) => copy_content(&file, to),
        }
    }

    pub fn into_bytes(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.into_inner()),
            Self::File(mut file) => {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes).map(|_| bytes)
            }
        }
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Bytes(bytes) => bytes.read(buffer),
            Self::File(file) => file.read(buffer),
        }
    }
}

fn hash(content: &[u8]) -> (u64, u64) {
    let digest = Sha256::digest(content);
    let words = digest.as_chunks().0;
    (u64::from_be_bytes(words[0]), u64::from_be_bytes(words[1]))
}

/// On Linux this is `copy_file_range`, which makes a reflink where the file system can.
fn copy_content(mut from: &File, to: &mut File) -> io::Result<()> {
    io::copy(&mut from, to).map(drop)
}

/// Gives the open `file` the new name `name` in `folder`.
pub fn hard_link(file: &File, folder: &File, name: &Path) -> io::Result<()> {
    // Before Linux 6.10, only root may link a descriptor directly.
    match rustix::fs::linkat(file, "", folder, name, AtFlags::EMPTY_PATH) {
        Err(rustix::io::Errno::NOENT) => {
            Ok(rustix::fs::linkat(CWD, own_name(file), folder, name, AtFlags::SYMLINK_FOLLOW)?)
        }
        linked => Ok(linked?),
    }
}
