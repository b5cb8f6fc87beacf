//! A file's times and permissions.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, SystemTime};

/// When the file last changed in any way (its ctime). Unlike the mtime, no program can set this.
pub fn changed_at(found: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32)
}

/// When the file was created, or on a file system that does not say, when it last changed.
pub fn born_at(found: &Metadata) -> SystemTime {
    found.created().unwrap_or(changed_at(found))
}

/// The device and inode of a regular file that has more than one name.
pub fn identity_if_linked(found: &Metadata) -> Option<(u64, u64)> {
    (found.is_file() && found.nlink() > 1).then(|| (found.dev(), found.ino()))
}

/// Lets those who may read `file` execute it, or nobody.
pub fn set_executable(file: &File, executable: bool) -> io::Result<()> {
    let mode = file.metadata()?.mode() & 0o777;
    if (mode & 0o100 != 0) == executable {
        return Ok(());
    }
    let mode = if executable { mode | (mode & 0o444) >> 2 } else { mode & 0o666 };
    file.set_permissions(Permissions::from_mode(mode))
}
