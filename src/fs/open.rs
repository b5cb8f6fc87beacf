//! Opens and reads files without following symbolic links, which an agent could have planted.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use rustix::fs::OFlags;

/// Opens `path`, which is relative to the open folder `root`, following no symbolic link and
/// never leaving `root`. Never blocks on a FIFO.
#[cfg(target_os = "linux")]
pub fn open_beneath(root: &File, path: &Path, flags: OFlags) -> io::Result<File> {
    use rustix::fs::{Mode, ResolveFlags};
    let mut flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    if !flags.contains(OFlags::PATH) {
        flags |= OFlags::NONBLOCK | OFlags::NOCTTY;
    }
    let mode = Mode::from_raw_mode(if flags.contains(OFlags::CREATE) { 0o666 } else { 0 });
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(rustix::fs::openat2(root, path, flags, mode, resolve)?.into())
}

#[cfg(not(target_os = "linux"))]
pub fn open_beneath(_: &File, _: &Path, _: OFlags) -> io::Result<File> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "reading a project safely needs Linux"))
}

/// Reads the regular file at `path` beneath `root`. A file over `limit` bytes is an error.
pub fn read_beneath(root: &File, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut file = open_beneath(root, path, OFlags::RDONLY)?;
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

/// [`open_beneath`] for an absolute path.
pub fn open_no_symlinks(path: &Path, flags: OFlags) -> io::Result<File> {
    open_beneath(root()?, relative(path), flags)
}

/// [`read_beneath`] for an absolute path.
pub fn read_no_symlinks(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_beneath(root()?, relative(path), limit)
}

/// Whether one call shows that `path` is absolute, and has no link in as much of it as exists.
pub fn has_no_links(path: &Path) -> bool {
    // With the `.`, a link at the end is refused too.
    let open = |root| open_beneath(root, &relative(path).join("."), OFlags::DIRECTORY);
    let is_missing = |kind| matches!(kind, io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
    path.is_absolute() && root().and_then(open).err().is_none_or(|error| is_missing(error.kind()))
}

/// An absolute path without its leading slash, to be opened beneath a root folder.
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
