//! The parallel walk of folders. It reads only names, makes no path for a file that is of no
//! interest, and starts threads only once a tree has turned out to be large.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, PoisonError};

use rustix::fs::{AtFlags, FileType, OFlags, RawDir, statat};
use rustix::io::Errno;

use super::listings::{Listing, Listings, Name};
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

/// The folders that any thread may take, and how many threads may still add to them.
#[derive(Default)]
struct Queue {
    folders: Vec<PathBuf>,
    busy: usize,
}

struct Walk<'a, F, G> {
    wanted: F,
    enters: G,
    listings: Option<&'a Listings>,
    queue: Mutex<Queue>,
    changed: Condvar,
    /// How many threads wait for the queue.
    waiting: AtomicUsize,
}

/// What one thread has found, and the folders that it has yet to read.
#[derive(Default)]
struct Share {
    found: Found,
    folders: Vec<PathBuf>,
    /// The parent of the folder that was opened last.
    parent: Option<(PathBuf, File)>,
}

/// Every socket beneath `roots`, and every entry whose name and inode are `wanted`. Follows no
/// link, and goes only into the folders that it `enters`. A folder that `listings` has is not read.
pub fn walk(
    roots: &[PathBuf],
    listings: Option<&Listings>,
    wanted: impl Fn(&[u8], u64) -> bool + Sync,
    enters: impl Fn(&Path) -> bool + Sync,
) -> Found {
    let (queue, changed, waiting) = Default::default();
    let walk = Walk { wanted, enters, listings, queue, changed, waiting };
    let mut first = Share { folders: roots.to_vec(), ..Share::default() };
    let mut buffer = Box::new_uninit_slice(BUFFER);
    // A small tree is quick to read, so its listings are not kept.
    let keeps = listings.is_some_and(|listings| !listings.is_empty());
    while first.found.files < NAMES_BEFORE_THREADS
        && let Some(folder) = first.folders.pop()
    {
        walk.visit(folder, &mut first, &mut buffer, keeps);
    }
    let mut found = first.found;
    if !first.folders.is_empty() {
        lock(&walk.queue).folders = first.folders;
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let shared = Mutex::new(&mut found);
        let work = |buffer: &mut [MaybeUninit<u8>]| {
            let part = walk.work(buffer);
            let mut found = lock(&shared);
            found.hits.extend(part.hits);
            found.closed.extend(part.closed);
            found.files += part.files;
        };
        std::thread::scope(|scope| {
            let help = || work(&mut Box::new_uninit_slice(BUFFER));
            // A thread that cannot start leaves its share to the others.
            (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, help)));
            work(&mut buffer);
        });
    }
    found.hits.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    found
}

impl<F: Fn(&[u8], u64) -> bool, G: Fn(&Path) -> bool> Walk<'_, F, G> {
    /// Reads folders until no thread has any left.
    fn work(&self, buffer: &mut [MaybeUninit<u8>]) -> Found {
        let (mut share, mut queue) = (Share::default(), lock(&self.queue));
        while queue.busy > 0 || !queue.folders.is_empty() {
            if queue.folders.is_empty() {
                self.waiting.fetch_add(1, Relaxed);
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
                self.waiting.fetch_sub(1, Relaxed);
                continue;
            }
            let half = queue.folders.len() / 2;
            (share.folders, queue.busy) = (queue.folders.split_off(half), queue.busy + 1);
            drop(queue);
            while let Some(folder) = share.folders.pop() {
                self.visit(folder, &mut share, buffer, true);
                if share.folders.len() > 1 && self.waiting.load(Relaxed) > 0 {
                    // The oldest lie highest, so they have the most beneath them.
                    lock(&self.queue)
                        .folders
                        .extend(share.folders.drain(..share.folders.len() / 2));
                    self.changed.notify_all();
                }
            }
            queue = lock(&self.queue);
            queue.busy -= 1;
        }
        self.changed.notify_all();
        share.found
    }

    /// Looks at each entry of `folder`. With `keeps`, a listing that had to be read is kept.
    fn visit(
        &self,
        folder: PathBuf,
        share: &mut Share,
        buffer: &mut [MaybeUninit<u8>],
        keeps: bool,
    ) {
        if let Some(names) = self.listings.and_then(|listings| listings.get(&folder)) {
            return names.for_each(|name| self.consider(&folder, &name, share));
        }
        let Ok(open) = open_folder(&folder, &mut share.parent) else {
            if is_own_folder(&folder) || key(&folder).len() > LONGEST_FOLDER {
                share.found.closed.push(folder);
            }
            return;
        };
        let mut keep = self.listings.filter(|_| keeps).and_then(|it| it.keeper(&folder, &open));
        let (mut entries, mut listing) = (RawDir::new(&open, buffer), Listing::default());
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                // The folder has been deleted.
                Err(Errno::NOENT) => return,
                Err(_) => return share.found.closed.push(folder.clone()),
            };
            let name = entry.file_name().to_bytes();
            if matches!(name, b"." | b"..") {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => match statat(&open, name, AtFlags::SYMLINK_NOFOLLOW) {
                    Ok(found) => FileType::from_raw_mode(found.st_mode),
                    Err(Errno::NOENT) => continue,
                    Err(_) => return share.found.closed.push(folder.clone()),
                },
                known => known,
            };
            let name = Name { name, inode: entry.ino(), kind };
            keep.take_if(|_| !listing.push(&name));
            self.consider(&folder, &name, share);
        }
        keep.into_iter().for_each(|keep| keep(std::mem::take(&mut listing)));
    }

    #[inline]
    fn consider(&self, folder: &Path, &Name { name, inode, kind }: &Name, share: &mut Share) {
        share.found.files += 1;
        let path = || PathBuf::from(OsString::from_vec([key(folder), b"/", name].concat()));
        if kind == FileType::Socket || (self.wanted)(name, inode) {
            share.found.hits.push(Hit { path: path(), kind });
        }
        if kind == FileType::Directory {
            let path = path();
            if (self.enters)(&path) {
                share.folders.push(path);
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
