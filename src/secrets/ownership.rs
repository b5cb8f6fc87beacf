//! Which files with a secret's name the sandbox wrote itself. They are no secret to it, until the
//! host writes them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::OFlags;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::fs::{open_no_symlinks, parent_and_name};
use crate::sys::procfs::own_name;

const MAX_FILES: usize = 10_000;

/// A folder's device and inode.
type FolderId = (u64, u64);

#[derive(Default)]
pub struct Ownership {
    inotify: Option<OwnedFd>,
    /// For each own file, how many of the sandbox's saves have not been seen to end. A save beyond
    /// those is the host's.
    unfinished: HashMap<(FolderId, OsString), u32>,
    watched: HashMap<i32, FolderId>,
}

impl Ownership {
    /// The sandbox is about to save `path`.
    pub fn claim(&mut self, path: &Path) -> io::Result<()> {
        let (folder, name) = parent_and_name(path)?;
        if self.unfinished.len() >= MAX_FILES {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let folder = open_no_symlinks(folder, OFlags::PATH | OFlags::DIRECTORY)?;
        let id = folder.metadata().map(|found| (found.dev(), found.ino()))?;
        let inotify = match &self.inotify {
            Some(inotify) => inotify,
            None => {
                self.inotify.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)
            }
        };
        let saves = WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO;
        self.watched.insert(inotify::add_watch(inotify, own_name(&folder), saves)?, id);
        *self.unfinished.entry((id, name.to_owned())).or_default() += 1;
        Ok(())
    }

    pub fn is_own(&mut self, path: &Path) -> bool {
        self.count_saves();
        let key = || {
            let folder = path.parent()?.metadata().ok()?;
            Some(((folder.dev(), folder.ino()), path.file_name()?.to_owned()))
        };
        !self.unfinished.is_empty() && key().is_some_and(|key| self.unfinished.contains_key(&key))
    }

    fn count_saves(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.unfinished.clear();
            }
            let Some((&folder, name)) = self.watched.get(&event.wd()).zip(event.file_name()) else {
                continue;
            };
            let key = (folder, OsStr::from_bytes(name.to_bytes()).to_owned());
            match self.unfinished.get_mut(&key) {
                Some(0) => drop(self.unfinished.remove(&key)),
                Some(unfinished) => *unfinished -= 1,
                None => {}
            }
        }
    }
}
