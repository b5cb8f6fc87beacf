//! Files that only the user may read, opened so that nothing planted at their name is followed.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::OnceLock;

/// Creates `path` and its parents with mode 0700.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens `path` for writing as `options` say, creating it 0600. Refuses a symbolic link, a hard
/// link and anything but a regular file. `options` must not truncate: that would come first.
pub fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let refuse = |what: &str| io::Error::other(format!("refusing to write to {what}"));
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let opened = options.mode(0o600).custom_flags(flags).open(path);
    let file = opened.map_err(|error| match error.raw_os_error() {
        Some(libc::ELOOP) => refuse("a symbolic link"),
        Some(libc::ENXIO) => refuse("a FIFO or socket"),
        _ => error,
    })?;
    let found = file.metadata()?;
    if !found.is_file() {
        Err(refuse("something that is not a regular file"))
    } else if found.nlink() > 1 {
        Err(refuse("a file with several hard links"))
    } else {
        Ok(file)
    }
}

/// Creates or empties `path`, with the checks of [`open_private`].
pub fn create_private(path: &Path) -> io::Result<File> {
    let file = open_private(path, OpenOptions::new().write(true).create(true))?;
    file.set_len(0)?;
    Ok(file)
}

/// Replaces `path` with a 0600 file that holds `content`, all at once.
pub fn replace_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().prefix(".vetto-").tempfile_in(folder)?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

/// Opens `path`, which is relative to the open folder `root`, following no symbolic link and
/// never leaving `root`. Never blocks on a FIFO.
pub fn open_beneath(root: &File, path: &Path, flags: rustix::fs::OFlags) -> io::Result<File> {
    use rustix::fs::{Mode, OFlags};
    let mut flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    if flags.bits() & PATH_ONLY == 0 {
        flags |= OFlags::NONBLOCK | OFlags::NOCTTY;
    }
    let mode = Mode::from_raw_mode(if flags.contains(OFlags::CREATE) { 0o666 } else { 0 });
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    open_at(root, path, flags, mode)
}

#[cfg(target_os = "linux")]
const PATH_ONLY: u32 = rustix::fs::OFlags::PATH.bits();
#[cfg(not(target_os = "linux"))]
const PATH_ONLY: u32 = 0;

#[cfg(target_os = "linux")]
fn open_at(
    root: &File,
    path: &Path,
    flags: rustix::fs::OFlags,
    mode: rustix::fs::Mode,
) -> io::Result<File> {
    use rustix::fs::ResolveFlags;
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(rustix::fs::openat2(root, path, flags, mode, resolve)?.into())
}

#[cfg(not(target_os = "linux"))]
fn open_at(_: &File, _: &Path, _: rustix::fs::OFlags, _: rustix::fs::Mode) -> io::Result<File> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "reading a project safely needs Linux"))
}

/// Reads the regular file at `path` beneath `root`. A file over `limit` bytes is an error.
pub fn read_beneath(root: &File, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut file = open_beneath(root, path, rustix::fs::OFlags::RDONLY)?;
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if found.len() > limit {
        let message = format!("larger than {limit} bytes");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    let mut content = Vec::with_capacity(found.len() as usize);
    Read::take(&mut file, limit).read_to_end(&mut content)?;
    Ok(content)
}

/// An absolute path as it is named from an open root folder.
pub fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn root() -> io::Result<&'static File> {
    static ROOT: OnceLock<File> = OnceLock::new();
    match ROOT.get() {
        Some(root) => Ok(root),
        None => File::open("/").map(|root| ROOT.get_or_init(|| root)),
    }
}

/// Opens `path`, which is absolute, following no link that a sandbox could have planted.
pub fn open_no_symlinks(path: &Path, flags: rustix::fs::OFlags) -> io::Result<File> {
    open_beneath(root()?, relative(path), flags)
}

/// Reads the regular file at `path`, of at most `limit` bytes, as [`open_no_symlinks`] opens it.
pub fn read_no_symlinks(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_beneath(root()?, relative(path), limit)
}
