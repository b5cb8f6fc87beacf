//! Files that only the user may read. The folders above them are trusted, so links are followed
//! there, but never at the file's own name.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use super::replace::{Destination, FileMode, refusal, require_plain_file};

/// Creates `path` and its parents with mode 0700.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens `path` for writing as `options` say, creating it 0600. Refuses a symbolic link, a hard
/// link and anything but a regular file. `options` must not truncate, since that would happen
/// before the checks.
pub fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let opened = options.mode(0o600).custom_flags(flags).open(path);
    let file = opened.map_err(|error| match error.raw_os_error() {
        Some(libc::ELOOP) => refusal("a symbolic link"),
        Some(libc::ENXIO) => refusal("a FIFO or socket"),
        _ => error,
    })?;
    require_plain_file(&rustix::fs::fstat(&file)?)?;
    Ok(file)
}

/// Creates or empties `path`, with the checks of [`open_private`].
pub fn create_private(path: &Path) -> io::Result<File> {
    let file = open_private(path, OpenOptions::new().write(true).create(true))?;
    file.set_len(0)?;
    Ok(file)
}

/// Atomically replaces `path` with a 0600 file that holds `content`.
pub fn replace_private(path: &Path, content: &[u8]) -> io::Result<()> {
    Destination::open(path)?.replace(FileMode::Private, |file| file.write_all(content)).map(drop)
}
