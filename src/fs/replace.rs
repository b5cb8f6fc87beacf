//! Atomic replacement: a reader sees the old file or the new one, never a part of either.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{self, Access, AtFlags, FileType, Mode, OFlags, Stat};

use super::parent_and_name;

/// The permissions of a file that replaces another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileMode {
    /// Those of the regular file that it replaces, or 0600 if there is none.
    Keep,
    /// 0600.
    Private,
    /// These, whatever the umask.
    Exact(u32),
}

impl FileMode {
    /// Private, but executable if a file with `mode` is.
    pub fn private_like(mode: u32) -> Self {
        if mode & 0o100 == 0 { Self::Private } else { Self::Exact(0o700) }
    }
}

/// A file name in a folder that is held open, so that a link planted later cannot redirect a write.
pub struct Destination {
    folder: File,
    name: OsString,
}

impl Destination {
    /// Opens the folder of `path`, following links. Creates nothing.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (folder, name) = parent_and_name(path)?;
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let folder = fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { folder: folder.into(), name: name.into() })
    }

    /// Fails if the folder is not writable, or if the name is taken by a link, a FIFO or a device.
    pub fn check_writable(&self) -> io::Result<()> {
        fs::accessat(&self.folder, ".", Access::WRITE_OK, AtFlags::empty())?;
        match fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) => require_plain_file(&found),
            Err(_) => Ok(()),
        }
    }

    /// Replaces the file with one that `fill` writes, and returns that still open.
    pub fn replace(
        &self,
        mode: FileMode,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<File> {
        replace_in(&self.folder, &self.name, mode, fill)
    }
}

/// Has `fill` write a temporary file in `folder`, then renames that to `name`. A link at `name` is
/// replaced, not followed.
pub(super) fn replace_in(
    folder: &File,
    name: &OsStr,
    mode: FileMode,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<File> {
    let temporary = temporary_name();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(folder, &temporary, flags, Mode::RUSR | Mode::WUSR)?);
    let finish = || {
        fill(&mut file)?;
        match mode {
            FileMode::Private => {}
            FileMode::Exact(mode) => file.set_permissions(Permissions::from_mode(mode & 0o777))?,
            FileMode::Keep => {
                if let Ok(old) = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
                    && FileType::from_raw_mode(old.st_mode) == FileType::RegularFile
                {
                    fs::fchmod(&file, Mode::from_raw_mode(old.st_mode & 0o777))?;
                }
            }
        }
        io::Result::Ok(fs::renameat(folder, &temporary, folder, name)?)
    };
    if let Err(error) = finish() {
        // The first error is the one to report.
        let _ = fs::unlinkat(folder, &temporary, AtFlags::empty());
        return Err(error);
    }
    Ok(file)
}

/// A file name that nothing else has.
pub fn temporary_name() -> String {
    format!(".vetto-{}", uuid::Uuid::now_v7().simple())
}

/// Whether the last component of `path` is a [`temporary_name`].
pub fn is_temporary_name(path: &[u8]) -> bool {
    let start = path.len().checked_sub("/.vetto-".len() + uuid::fmt::Simple::LENGTH);
    start
        .and_then(|at| path[at..].strip_prefix(b"/.vetto-"))
        .is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit))
}

/// Fails unless `found` is a regular file with one name, so that a write changes nothing else.
pub(super) fn require_plain_file(found: &Stat) -> io::Result<()> {
    match FileType::from_raw_mode(found.st_mode) {
        FileType::RegularFile if found.st_nlink <= 1 => Ok(()),
        FileType::RegularFile => Err(refusal("a file with several hard links")),
        FileType::Symlink => Err(refusal("a symbolic link")),
        _ => Err(refusal("something that is not a regular file")),
    }
}

pub(super) fn refusal(what: &str) -> io::Error {
    io::Error::other(format!("refusing to write to {what}"))
}
