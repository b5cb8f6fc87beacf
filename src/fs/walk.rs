//! The parallel walk of folders. It reads only names, makes no path for a file that is of no
//! interest, and starts threads only once a tree has turned out to be large.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};

use rustix::fs::{AtFlags, FileType, OFlags, RawDir};

use super::{key, open_beneath, open_no_symlinks};
use crate::sys::lock;

/// How many names are read before other threads join in.
const NAMES_BEFORE_THREADS: u64 = 2000;
const MAX_THREADS: usize = 8;
const BUFFER: usize = 64 << 10;
/// Beneath a longer path, a file might not have one that the kernel takes.
const LONGEST_FOLDER: usize = 3500;

#[derive(Clone, Debug)]
pub struct Hit {
    pub path: PathBuf,
    pub kind: FileType,
}

impl Hit {
    /// The entry at `path`, if there is one.
    pub fn at(path: PathBuf) -> Option<Self> {
        let found = rustix::fs::lstat(&path).ok()?;
        Some(Self { path, kind: FileType::from_raw_mode(found.st_mode) })
    }
}

#[derive(Default)]
pub struct Found {
    /// Sorted by path.
    pub hits: Vec<Hit>,
    pub files: u64,
    /// The folders that could not be searched, but that a sandbox could get into.
    pub closed: Vec<PathBuf>,
}

/// The folders that are yet to be read, and how many threads may still add to them.
#[derive(Default)]
struct Queue {
    folders: Vec<PathBuf>,
    busy: usize,
    waiting: usize,
}

struct Walk<F, G> {
    wanted: F,
    enters: G,
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// Every socket beneath `roots`, and every entry whose name and inode are `wanted`. Follows no
/// link, and goes only into the folders that it `enters`.
pub fn walk(
    roots: &[PathBuf],
    wanted: impl Fn(&[u8], u64) -> bool + Sync,
    enters: impl Fn(&Path) -> bool + Sync,
) -> Found {
    let queue = Mutex::new(Queue { folders: roots.to_vec(), ..Queue::default() });
    let walk = Walk { wanted, enters, queue, changed: Condvar::new() };
    let mut found = walk.work(NAMES_BEFORE_THREADS);
    if found.files >= NAMES_BEFORE_THREADS {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let shared = Mutex::new(&mut found);
        let work = || {
            let part = walk.work(u64::MAX);
            let mut found = lock(&shared);
            found.hits.extend(part.hits);
            found.closed.extend(part.closed);
            found.files += part.files;
        };
        std::thread::scope(|scope| {
            // A thread that cannot start leaves its share to the others.
            (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
    }
    found.hits.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    found
}

impl<F: Fn(&[u8], u64) -> bool, G: Fn(&Path) -> bool> Walk<F, G> {
    /// Reads folders until none is left or `limit` names have been seen.
    fn work(&self, limit: u64) -> Found {
        let (mut found, mut below) = (Found::default(), Vec::new());
        let mut buffer = Box::new_uninit_slice(BUFFER);
        let mut parent = None;
        let mut queue = lock(&self.queue);
        while found.files < limit {
            if let Some(folder) = queue.folders.pop() {
                queue.busy += 1;
                drop(queue);
                match open_folder(&folder, &mut parent) {
                    Ok(open) => self.read(&open, &folder, &mut buffer, &mut found, &mut below),
                    Err(_) if is_own_folder(&folder) || key(&folder).len() > LONGEST_FOLDER => {
                        found.closed.push(folder)
                    }
                    Err(_) => {}
                }
                queue = lock(&self.queue);
                queue.busy -= 1;
                queue.folders.append(&mut below);
                if queue.waiting > 0 {
                    self.changed.notify_all();
                }
            } else if queue.busy == 0 {
                break;
            } else {
                queue.waiting += 1;
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
                queue.waiting -= 1;
            }
        }
        found
    }

    fn read(
        &self,
        open: &File,
        folder: &Path,
        buffer: &mut [MaybeUninit<u8>],
        found: &mut Found,
        below: &mut Vec<PathBuf>,
    ) {
        let mut entries = RawDir::new(open, buffer);
        while let Some(Ok(entry)) = entries.next() {
            let name = entry.file_name().to_bytes();
            if matches!(name, b"." | b"..") {
                continue;
            }
            found.files += 1;
            let kind = match entry.file_type() {
                FileType::Unknown => rustix::fs::statat(open, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |found| FileType::from_raw_mode(found.st_mode)),
                known => known,
            };
            let path = || folder.join(OsStr::from_bytes(name));
            if kind == FileType::Socket || (self.wanted)(name, entry.ino()) {
                found.hits.push(Hit { path: path(), kind });
            }
            if kind == FileType::Directory {
                let path = path();
                if (self.enters)(&path) {
                    below.push(path);
                }
            }
        }
    }
}

/// Opens `folder` from its parent, which is kept open for the next of its siblings.
fn open_folder(folder: &Path, parent: &mut Option<(PathBuf, File)>) -> io::Result<File> {
    let named = folder.parent().zip(folder.file_name());
    let (above, name) = named
        .filter(|_| key(folder).len() <= LONGEST_FOLDER)
        .ok_or(io::ErrorKind::InvalidFilename)?;
    let (_, open) = match parent.take().filter(|(path, _)| path.as_os_str() == above.as_os_str()) {
        Some(kept) => parent.insert(kept),
        None => parent.insert((above.to_owned(), open_no_symlinks(above, OFlags::PATH)?)),
    };
    // Through its `.`, which needs the right to enter it too.
    open_beneath(open, &Path::new(name).join("."), OFlags::DIRECTORY)
}

/// The owner can give a folder its rights back at any time.
fn is_own_folder(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
}
