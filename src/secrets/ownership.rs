//! Which files with a secret's name the sandbox wrote itself. They are no secret to it.
//!
//! A file is the sandbox's own while it has the inode and content that the sandbox left. vetto sees
//! opens and not writes, so it takes that fingerprint when inotify reports the file closed. In any
//! doubt the file is the host's.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use sha2::{Digest, Sha256};

use crate::fs::{open_beneath, open_no_symlinks, parent_and_name};
use crate::sys::procfs::{self, own_name};
use crate::sys::{HostPid, lock};

pub const MAX_FILES: usize = 10_000;
/// Each keeps a folder open.
const MAX_CLAIMS: usize = 100;
const MAX_BYTES: u64 = 16 << 20;
/// A claim ends after this long unless its process has the file open, since the open may have failed.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// A file's inode, and the hash of its content.
pub type Fingerprint = (u64, String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// It writes what was committed, which the sandbox did not make up.
    VersionControl,
    Other,
}

/// An open for writing that is under way.
struct Claim {
    folder: File,
    pid: HostPid,
    writer: Writer,
    since: Instant,
    closed: bool,
}

#[derive(Default)]
struct State {
    inotify: Option<Arc<OwnedFd>>,
    /// By the watch on the file's folder, and its name.
    claims: HashMap<(i32, OsString), Claim>,
    /// By inode.
    own: HashMap<u64, (String, Writer)>,
    has_thread: bool,
}

#[derive(Default)]
pub struct Ownership(Arc<Mutex<State>>);

pub fn fingerprint(path: &Path) -> io::Result<Fingerprint> {
    let (folder, name) = parent_and_name(path)?;
    fingerprint_in(&open_no_symlinks(folder, OFlags::PATH | OFlags::DIRECTORY)?, name)
}

fn fingerprint_in(folder: &File, name: &OsStr) -> io::Result<Fingerprint> {
    let handle = open_beneath(folder, Path::new(name), OFlags::PATH)?;
    let found = handle.metadata()?;
    if !found.is_file() || found.len() > MAX_BYTES {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut content = Vec::new();
    File::open(own_name(&handle))?.take(MAX_BYTES).read_to_end(&mut content)?;
    Ok((found.ino(), hex::encode(Sha256::digest(content))))
}

impl Ownership {
    /// The process `pid` is about to open `path` for writing.
    pub fn claim(&self, path: &Path, pid: HostPid, writer: Writer) -> io::Result<()> {
        let (folder, name) = parent_and_name(path)?;
        let folder = open_no_symlinks(folder, OFlags::PATH | OFlags::DIRECTORY)?;
        let mut state = lock(&self.0);
        state.catch_up();
        if state.claims.len() >= MAX_CLAIMS {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let inotify = match state.inotify.clone() {
            Some(inotify) => inotify,
            None => Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
        };
        state.inotify = Some(inotify.clone());
        let changes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO;
        let watch = inotify::add_watch(&inotify, own_name(&folder), changes)?;
        if !state.has_thread {
            let shared = self.0.clone();
            std::thread::Builder::new()
                .name("owner".into())
                .spawn(move || follow(&shared, &inotify))?;
            state.has_thread = true;
        }
        let claim = Claim { folder, pid, writer, since: Instant::now(), closed: false };
        state.claims.insert((watch, name.to_owned()), claim);
        Ok(())
    }

    /// The sandbox is about to give a secret's name to the file at `path`, which it can read.
    pub fn adopt(&self, path: &Path, writer: Writer) -> io::Result<()> {
        let fingerprint = fingerprint(path)?;
        lock(&self.0).keep(fingerprint, writer);
        Ok(())
    }

    /// Who in the sandbox wrote what is at `path` now, or is writing it.
    pub fn writer(&self, path: &Path) -> Option<Writer> {
        let mut state = lock(&self.0);
        state.catch_up();
        let found = path.symlink_metadata().ok()?;
        let is_at_path = |(_, name): &(i32, OsString), claim: &Claim| {
            Some(&**name) == path.file_name()
                && claim.open_file(name) == Some((found.dev(), found.ino()))
        };
        if let Some((_, claim)) = state.claims.iter().find(|(key, claim)| is_at_path(key, claim)) {
            return Some(claim.writer);
        }
        // It may have been closed in between.
        state.catch_up();
        let (hash, writer) = state.own.get(&found.ino())?;
        (fingerprint(path).ok()?.1 == *hash).then_some(*writer)
    }

    /// The fingerprints of what the sandbox wrote of its own accord.
    pub fn own_files(&self) -> BTreeMap<u64, String> {
        let mut state = lock(&self.0);
        state.catch_up();
        let own = state.own.iter().filter(|(_, (_, writer))| *writer == Writer::Other);
        own.map(|(inode, (hash, _))| (*inode, hash.clone())).collect()
    }
}

/// Takes each fingerprint at once, before the user can save the file. Ends with the last claim.
fn follow(state: &Mutex<State>, inotify: &OwnedFd) {
    loop {
        // An interruption only brings the next look forward.
        let _ = poll(&mut [PollFd::new(inotify, PollFlags::IN)], Some(&POLL));
        let mut state = lock(state);
        let is_idle = |name: &OsStr, it: &Claim| {
            it.since.elapsed() > PATIENCE && it.open_file(name).is_none()
        };
        let idle = state.claims.iter().filter(|((_, name), claim)| is_idle(name, claim));
        let idle: Vec<_> = idle.map(|(key, _)| key.clone()).collect();
        state.catch_up();
        idle.iter().for_each(|key| drop(state.claims.remove(key)));
        if state.claims.is_empty() {
            state.has_thread = false;
            return;
        }
    }
}

impl Claim {
    /// The device and inode of the file, if the process has it open.
    fn open_file(&self, name: &OsStr) -> Option<(u64, u64)> {
        let identity = |found: std::fs::Metadata| (found.dev(), found.ino());
        let path = Path::new(&own_name(&self.folder)).join(name);
        let wanted = identity(path.symlink_metadata().ok()?);
        let folder = format!("/proc/{}/fd", self.pid);
        let is_it = |fd: u32| {
            std::fs::metadata(format!("{folder}/{fd}")).is_ok_and(|it| identity(it) == wanted)
                && procfs::descriptor_flags(self.pid, fd as i32)
                    .is_some_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR))
        };
        procfs::numbered(&folder).any(is_it).then_some(wanted)
    }
}

impl State {
    fn keep(&mut self, (inode, hash): Fingerprint, writer: Writer) {
        if self.own.len() < MAX_FILES {
            self.own.insert(inode, (hash, writer));
        }
    }

    /// Ends the claims whose files have been closed.
    fn catch_up(&mut self) {
        self.read_events();
        let closed = self.claims.iter().filter(|(_, claim)| claim.closed);
        let taken: Vec<_> = closed
            .map(|(key, claim)| (key.clone(), fingerprint_in(&claim.folder, &key.1)))
            .collect();
        if taken.is_empty() {
            return;
        }
        // A change since the close ends the claim, and may be in the fingerprint.
        self.read_events();
        for (key, fingerprint) in taken {
            if let (Some(claim), Ok(fingerprint)) = (self.claims.remove(&key), fingerprint) {
                self.keep(fingerprint, claim.writer);
            }
        }
    }

    fn read_events(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let what = event.events();
            if what.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.claims.clear();
            }
            let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes());
            let key = (event.wd(), name.to_owned());
            let Some(claim) = self.claims.get_mut(&key) else { continue };
            let is_close = what.contains(ReadFlags::CLOSE_WRITE);
            // While the process still has the file open, a close is someone else's.
            if claim.closed
                || what.contains(ReadFlags::MOVED_TO)
                || is_close && claim.open_file(name).is_some()
            {
                self.claims.remove(&key);
            } else {
                claim.closed = is_close;
            }
        }
    }
}
