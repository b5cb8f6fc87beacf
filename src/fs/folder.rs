//! An open folder that an agent may be changing at the same time.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::replace::{FileMode, replace_in, require_plain_file};
use super::{create_private_dir, open_beneath, open_no_symlinks, parent_and_name, read_beneath};
use crate::sys::procfs::own_name;

/// The largest file that [`Folder::read`] reads.
const MAX_BYTES: u64 = 16 << 20;
const MAX_DEPTH: usize = 64;

/// A `path` that a method takes is relative to the folder, and is opened without following a
/// symbolic link or leaving the folder. A `name` is one entry of the folder itself.
pub struct Folder {
    file: File,
    path: PathBuf,
    /// How many subfolders were opened in a row to get here. It bounds recursion.
    depth: usize,
}

impl Folder {
    /// Opens or creates a private folder. Follows links, so no agent must be able to change `path`.
    pub fn trusted(path: &Path) -> io::Result<Self> {
        let file = File::open(path)
            .or_else(|_| create_private_dir(path).and_then(|()| File::open(path)))?;
        Ok(Self { file, path: path.to_owned(), depth: 0 })
    }

    /// Opens the folder at an absolute path.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open_no_symlinks(path, OFlags::PATH | OFlags::DIRECTORY)?;
        Ok(Self { file, path: path.to_owned(), depth: 0 })
    }

    /// As [`Self::open`], but first creates the folder and its parents with `mode` if need be.
    pub fn create(path: &Path, mode: u32) -> io::Result<Self> {
        match Self::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let (parent, name) = parent_and_name(path)?;
                Self::create(parent, mode)?.make_missing_folder(name, mode)?;
                Self::open(path)
            }
            opened => opened,
        }
    }

    /// Where the folder was when it was opened. For messages and mounts only.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn subfolder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        let file = open_beneath(&self.file, path.as_ref(), OFlags::PATH | OFlags::DIRECTORY)?;
        Ok(Self { file, path: self.path.join(path), depth: self.depth + 1 })
    }

    /// As [`Self::subfolder`], but restores the owner's permissions if they were taken away.
    pub fn writable_subfolder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        if self.depth >= MAX_DEPTH {
            return Err(io::Error::other(format!("folders nest more than {MAX_DEPTH} deep")));
        }
        let folder = self.subfolder(path)?;
        let mode = folder.file.metadata()?.mode();
        if mode & 0o700 != 0o700 {
            std::fs::set_permissions(own_name(&folder.file), Permissions::from_mode(mode | 0o700))?;
        }
        Ok(folder)
    }

    /// As [`Self::writable_subfolder`], but creates the folder and its parents if need be, and
    /// removes any link or file that is in their way.
    pub fn ensure_subfolder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        self.writable_subfolder(path).or_else(|error| {
            let (parent, name) = parent_and_name(path).map_err(|_| error)?;
            let parent = self.ensure_subfolder(parent)?;
            // Fails on a folder, which another session may just have made.
            let _ = parent.unlink(name);
            parent.make_missing_folder(name, 0o700)?;
            parent.writable_subfolder(name)
        })
    }

    fn make_missing_folder(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        match fs::mkdirat(&self.file, name, Mode::from_raw_mode(mode)) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn list(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in Dir::new(open_beneath(&self.file, Path::new("."), OFlags::DIRECTORY)?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::Unknown => FileType::from_raw_mode(
                    fs::statat(&self.file, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode,
                ),
                kind => kind,
            };
            if name != "." && name != ".." {
                entries.push((name.to_owned(), kind));
            }
        }
        Ok(entries)
    }

    /// If `path` is a link, the metadata of the link itself.
    pub fn metadata(&self, path: impl AsRef<Path>) -> Option<Metadata> {
        open_beneath(&self.file, path.as_ref(), OFlags::PATH).ok()?.metadata().ok()
    }

    pub fn read_link(&self, name: &OsStr) -> Option<PathBuf> {
        let target = fs::readlinkat(&self.file, name, Vec::new()).ok()?;
        Some(OsStr::from_bytes(target.as_bytes()).into())
    }

    /// Opens a regular file for reading.
    pub fn open_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let file = open_beneath(&self.file, path.as_ref(), OFlags::RDONLY)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Ok(file)
    }

    /// Opens a regular file for appending. Refuses one with several hard links.
    pub fn append(&self, path: &Path) -> io::Result<File> {
        let file = open_beneath(&self.file, path, OFlags::WRONLY | OFlags::APPEND)?;
        require_plain_file(&fs::fstat(&file)?)?;
        Ok(file)
    }

    /// Opens or creates a private file, for the caller to lock.
    pub fn lock_file(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        Ok(fs::openat(&self.file, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// The content of the regular file at `path`, or `None` if something else or nothing is there.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Option<Vec<u8>>> {
        match read_beneath(&self.file, path.as_ref(), MAX_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(_) if !self.metadata(path).is_some_and(|found| found.is_file()) => Ok(None),
            read => read.map(Some),
        }
    }

    /// Atomically replaces the entry `name` with a file that `fill` writes.
    pub fn replace(
        &self,
        name: &OsStr,
        mode: FileMode,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<File> {
        replace_in(&self.file, name, mode, fill)
    }

    /// Atomically replaces the file at `path` and keeps its mode. A new file is private. The
    /// folders above it are made as [`Self::ensure_subfolder`] makes them.
    pub fn write(&self, path: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        self.write_with(path, content, FileMode::Keep, None)
    }

    /// As [`Self::write`], with a choice of the mode and of the modification time.
    pub fn write_with(
        &self,
        path: impl AsRef<Path>,
        mut content: impl Read,
        mode: FileMode,
        modified: Option<SystemTime>,
    ) -> io::Result<()> {
        let (parent, name) = parent_and_name(path.as_ref())?;
        let fill = |file: &mut File| {
            io::copy(&mut content, file)?;
            modified.map_or(Ok(()), |time| file.set_modified(time))
        };
        self.ensure_subfolder(parent)?.replace(name, mode, fill).map(drop)
    }

    /// Writes a copy of `original` to `path`, with its mode and its modification time.
    pub fn copy(&self, path: &Path, original: File) -> io::Result<()> {
        let found = original.metadata()?;
        self.write_with(path, original, FileMode::Exact(found.mode()), found.modified().ok())
    }

    /// Creates the symbolic link `name`. Fails if something has that name.
    pub fn symlink(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        Ok(fs::symlinkat(target, &self.file, name)?)
    }

    /// Makes `path` a link to `target`, in place of any file, link or empty folder.
    pub fn ensure_symlink(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = parent_and_name(path)?;
        let parent = self.ensure_subfolder(parent)?;
        if parent.read_link(name).as_deref() == Some(target) {
            return Ok(());
        }
        parent.remove(name)?;
        parent.symlink_if_absent(name, target)
    }

    /// Creates the symbolic link `name`, unless something has that name.
    pub fn symlink_if_absent(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        match self.symlink(name, target) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            result => result,
        }
    }

    pub fn rename(&self, name: &OsStr, to: &Self, new_name: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(&self.file, name, &to.file, new_name)?)
    }

    /// Atomically swaps two entries.
    pub fn exchange(&self, a: &OsStr, b: &OsStr) -> io::Result<()> {
        Ok(fs::renameat_with(&self.file, a, &self.file, b, fs::RenameFlags::EXCHANGE)?)
    }

    /// Removes the file or link `name`, if there is one. Fails on a folder.
    pub fn unlink(&self, name: &OsStr) -> io::Result<()> {
        match fs::unlinkat(&self.file, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes a file, a link or an empty folder, if there is one.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let (parent, name) = parent_and_name(path.as_ref())?;
        let Ok(parent) = self.writable_subfolder(parent) else { return Ok(()) };
        match parent.unlink(name) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => {
                Ok(fs::unlinkat(&parent.file, name, AtFlags::REMOVEDIR)?)
            }
            result => result,
        }
    }
}
