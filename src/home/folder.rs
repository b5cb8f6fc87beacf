//! An open folder that an agent may be changing at the same time. Nothing here follows a link.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::json::Json;
use crate::fs::{create_private_dir, open_beneath, read_beneath};
use crate::git::changed_at;
use crate::sys::procfs::own_name;

/// The largest file that is read whole.
const MAX_BYTES: u64 = 16 << 20;
const MAX_DEPTH: usize = 64;
const MAX_FILES: usize = 100_000;

pub struct Folder {
    file: File,
    /// For messages and mounts only.
    pub path: PathBuf,
    depth: usize,
}

impl Folder {
    /// Opens or creates a folder whose path no agent can change.
    pub fn trusted(path: &Path) -> io::Result<Self> {
        let file = File::open(path)
            .or_else(|_| create_private_dir(path).and_then(|()| File::open(path)))?;
        Ok(Self { file, path: path.to_owned(), depth: 0 })
    }

    /// Opens the folder at `path` as it is, to be read.
    pub fn view(&self, path: &Path) -> io::Result<Self> {
        let file = open_beneath(&self.file, path, OFlags::PATH | OFlags::DIRECTORY)?;
        Ok(Self { file, path: self.path.join(path), depth: self.depth + 1 })
    }

    /// Opens the folder at `path`, giving it back its owner's rights if they were taken away.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        if self.depth >= MAX_DEPTH {
            return Err(io::Error::other(format!("folders nest more than {MAX_DEPTH} deep")));
        }
        let folder = self.view(path.as_ref())?;
        let mode = folder.file.metadata()?.permissions().mode();
        if mode & 0o700 != 0o700 {
            let link = own_name(&folder.file);
            std::fs::set_permissions(link, Permissions::from_mode(mode | 0o700))?;
        }
        Ok(folder)
    }

    /// Opens the folder at `path`, creating it in place of any link or file that is in the way.
    pub fn make(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        self.open(path).or_else(|error| {
            let (parent, name) = split(path).map_err(|_| error)?;
            let parent = self.make(parent)?;
            // Fails on a folder, which another session may just have made.
            let _ = fs::unlinkat(&parent.file, name, AtFlags::empty());
            match fs::mkdirat(&parent.file, name, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => parent.open(name),
                Err(error) => Err(error.into()),
            }
        })
    }

    pub fn list(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut names = Vec::new();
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
                names.push((name.to_owned(), kind));
            }
        }
        Ok(names)
    }

    /// The regular files at or beneath `path`.
    pub fn files(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        match self.metadata(path) {
            Some(found) if found.is_file() => return Ok(vec![path.to_owned()]),
            Some(found) if found.is_dir() => {}
            _ => return Ok(Vec::new()),
        }
        let (mut files, mut pending) = (Vec::new(), vec![path.to_owned()]);
        while let Some(folder) = pending.pop() {
            for (name, kind) in self.view(&folder)?.list()? {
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

    /// That of a link itself, if `path` is one.
    pub fn metadata(&self, path: impl AsRef<Path>) -> Option<Metadata> {
        open_beneath(&self.file, path.as_ref(), OFlags::PATH).ok()?.metadata().ok()
    }

    pub fn file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let file = open_beneath(&self.file, path.as_ref(), OFlags::RDONLY)?;
        file.metadata()?
            .is_file()
            .then_some(file)
            .ok_or_else(|| io::Error::other("not a regular file"))
    }

    /// Opens a file to add to it, unless it has other names that would change with it.
    pub fn append(&self, path: &Path) -> io::Result<File> {
        let file = open_beneath(&self.file, path, OFlags::WRONLY | OFlags::APPEND)?;
        let found = file.metadata()?;
        let plain = found.is_file() && found.nlink() == 1;
        plain.then_some(file).ok_or_else(|| io::Error::other("not a regular file with one name"))
    }

    /// The content of the regular file at `path`, or `None` if something else or nothing is there.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Option<Vec<u8>>> {
        match read_beneath(&self.file, path.as_ref(), MAX_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(_) if !self.metadata(path).is_some_and(|found| found.is_file()) => Ok(None),
            read => read.map(Some),
        }
    }

    /// The JSON object in the file at `path`, if there is one.
    pub fn json(&self, path: &Path) -> Option<Json> {
        Json::parse(&self.read(path).ok()??)
    }

    /// Replaces the file at `path` all at once. Of `mode`, only the owner's right to run it counts.
    pub fn write(
        &self,
        path: impl AsRef<Path>,
        mut content: impl Read,
        mode: u32,
        modified: Option<SystemTime>,
    ) -> io::Result<()> {
        let (parent, name) = split(path.as_ref())?;
        let parent = self.make(parent)?;
        let new = unused_name();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(0o600 | mode & 0o100);
        let mut file = File::from(fs::openat(&parent.file, &new, flags, mode)?);
        let written = io::copy(&mut content, &mut file)
            .and_then(|_| modified.map_or(Ok(()), |time| file.set_modified(time)))
            .and_then(|()| Ok(fs::renameat(&parent.file, &new, &parent.file, name)?));
        written.inspect_err(|_| drop(parent.remove(&new)))
    }

    /// Replaces the file at `path` with a copy that has the mode and the time of `original`.
    pub fn copy(&self, path: &Path, original: File) -> io::Result<()> {
        let found = original.metadata()?;
        self.write(path, original, found.mode(), found.modified().ok())?;
        self.file(path)?.set_permissions(Permissions::from_mode(found.mode() & 0o777))
    }

    /// Makes `path` a link to `target`, in place of any file, link or empty folder.
    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = split(path)?;
        let parent = self.make(parent)?;
        if parent.read_link(name).as_deref() == Some(target) {
            return Ok(());
        }
        parent.remove(name)?;
        parent.add_link(name, target)
    }

    /// Makes `name` a link to `target`, unless something has that name.
    pub fn add_link(&self, name: &OsStr, target: &Path) -> io::Result<()> {
        match fs::symlinkat(target, &self.file, name) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn read_link(&self, name: &OsStr) -> Option<PathBuf> {
        let target = fs::readlinkat(&self.file, name, Vec::new()).ok()?;
        Some(OsStr::from_bytes(target.as_bytes()).into())
    }

    /// Gives each of the two the other's name, at once.
    pub fn exchange(&self, a: &OsStr, b: &OsStr) -> io::Result<()> {
        Ok(fs::renameat_with(&self.file, a, &self.file, b, fs::RenameFlags::EXCHANGE)?)
    }

    /// Removes a file, a link or an empty folder, if there is one.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let (parent, name) = split(path.as_ref())?;
        let Ok(parent) = self.open(parent) else { return Ok(()) };
        match fs::unlinkat(&parent.file, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => Ok(fs::unlinkat(&parent.file, name, AtFlags::REMOVEDIR)?),
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes `name` and all beneath it.
    pub fn remove_all(&self, name: &OsStr) -> io::Result<()> {
        if let Ok(folder) = self.open(name) {
            folder.list()?.iter().try_for_each(|(name, _)| folder.remove_all(name))?;
        }
        self.remove(name)
    }

    pub fn remove_older_than(&self, age: Duration) -> io::Result<()> {
        let is_old = |found| changed_at(&found).elapsed().is_ok_and(|passed| passed > age);
        let names = self.list()?.into_iter().map(|(name, _)| name);
        let mut old = names.filter(|name| self.metadata(name).is_some_and(is_old));
        old.try_for_each(|name| self.remove(name))
    }

    /// Gives `name` a name that nothing else has.
    pub fn set_aside(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(&self.file, name, &self.file, unused_name())?)
    }

    /// Moves `name` into `to`. Folders of the same name merge, and a file replaces its namesake.
    pub fn move_into(&self, name: &OsStr, to: &Self) -> io::Result<()> {
        let folder = self.open(name);
        if fs::renameat(&self.file, name, &to.file, name).is_ok() {
            return Ok(());
        }
        let Ok(folder) = folder else {
            to.remove_all(name)?;
            return Ok(fs::renameat(&self.file, name, &to.file, name)?);
        };
        let to = to.make(name)?;
        folder.list()?.iter().try_for_each(|(name, _)| folder.move_into(name, &to))?;
        self.remove(name)
    }

    /// Whether `name` holds nothing but what mounts leave behind: folders, links and empty files.
    pub fn hollow(&self, name: &OsStr, kind: FileType) -> bool {
        match kind {
            FileType::Directory => self.open(name).is_ok_and(|folder| {
                folder
                    .list()
                    .is_ok_and(|all| all.iter().all(|(name, kind)| folder.hollow(name, *kind)))
            }),
            FileType::RegularFile => self.metadata(name).is_none_or(|found| found.len() == 0),
            _ => true,
        }
    }

    /// Opens the file `name`, to be locked.
    pub fn lock_file(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        Ok(fs::openat(&self.file, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }
}

/// A file name that stands for `what`.
pub fn name_for(what: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(what))
}

pub fn unused_name() -> String {
    format!(".vetto-{}", uuid::Uuid::now_v7().simple())
}

pub fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| ErrorKind::InvalidInput.into())
}
