//! Paths: their normal form, where their links lead, and their components as bytes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// `path` with the links resolved in as much of it as exists.
pub fn real_path(path: &Path) -> PathBuf {
    if super::has_no_links(path) {
        return normalize(path);
    }
    let resolved = path
        .ancestors()
        .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    normalize(resolved.as_deref().unwrap_or(path))
}

/// The kernel's limit on the symbolic links in one path.
const MAX_LINKS: usize = 40;

/// A path with its links resolved, and each link on the way with its target.
#[derive(Default)]
pub struct Route {
    pub end: PathBuf,
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Route {
    pub fn to(path: &Path) -> io::Result<Self> {
        let mut route = Self::default();
        route.follow(path)?;
        Ok(route)
    }

    fn follow(&mut self, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.end.pop()),
                Component::Normal(name) => {
                    self.end.push(name);
                    match fs::read_link(&self.end) {
                        Ok(_) if self.links.len() == MAX_LINKS => {
                            return Err(rustix::io::Errno::LOOP.into());
                        }
                        Ok(target) => {
                            self.links.push((self.end.clone(), target.clone()));
                            self.end.pop();
                            self.follow(&target)?;
                        }
                        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                        Err(error) => return Err(error),
                    }
                }
                root => self.end.push(root),
            }
        }
        Ok(())
    }
}

/// `path` without `.`, `..` or a final slash. Does not look at the file system.
pub fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normal, component| {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
        normal
    })
}

/// The folder of `path` and its last component.
pub fn parent_and_name(path: &Path) -> io::Result<(&Path, &OsStr)> {
    let no_name = || io::Error::new(io::ErrorKind::InvalidInput, "it names no file");
    path.parent().zip(path.file_name()).ok_or_else(no_name)
}

/// The bytes of an absolute path, for use as a map's key. The root is the empty path.
#[inline]
pub fn key(path: &Path) -> &[u8] {
    let bytes = path.as_os_str().as_bytes();
    bytes.strip_suffix(b"/").unwrap_or(bytes)
}

/// [`parent_and_name`] for a [`key`].
#[inline]
pub fn split_name(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let slash = path.iter().rposition(|&byte| byte == b'/')?;
    Some((&path[..slash], &path[slash + 1..]))
}

/// `path` and each folder above it but the root, with their names.
pub fn ancestors(mut path: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (folder, name) = split_name(path)?;
        Some((std::mem::replace(&mut path, folder), name))
    })
}
