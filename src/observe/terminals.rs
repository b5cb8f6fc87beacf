//! New pseudo-terminals for a sandbox that shares the host's `/dev/pts`.
//!
//! Landlock could only allow that folder whole, with the user's other terminals. So the supervisor
//! opens each new one, and later opens its other end for whoever asks for it by name.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{Mode, OFlags, fstat, open};
use rustix::io::Errno;

use crate::sys::lock;
use crate::sys::procfs::own_name;

/// A handle on each of the sandbox's terminals. The kernel reuses a closed terminal's name,
/// perhaps for one of the user's, but a handle never leads to another terminal.
#[derive(Default)]
pub struct Terminals(Mutex<HashMap<PathBuf, OwnedFd>>);

impl Terminals {
    /// The result of opening `path`, if that makes a terminal or names one of the sandbox's.
    pub fn open(&self, path: &Path, flags: i32) -> Option<Result<OwnedFd, Errno>> {
        let name = path.strip_prefix("/dev").ok()?;
        let flags = OFlags::from_bits_retain(flags as u32) & (OFlags::ACCMODE | OFlags::NONBLOCK);
        let flags = flags | OFlags::NOCTTY | OFlags::CLOEXEC;
        let mut handles = lock(&self.0);
        if name == "ptmx" || name == "pts/ptmx" {
            handles.retain(|_, handle| fstat(handle).is_ok_and(|found| found.st_nlink > 0));
            return Some(open(path, flags, Mode::empty()).and_then(|master| {
                let name = rustix::pty::ptsname(&master, Vec::new())?;
                let handle = open(&name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                handles.insert(name.to_string_lossy().into_owned().into(), handle);
                Ok(master)
            }));
        }
        handles.get(path).map(|handle| open(own_name(handle), flags, Mode::empty()))
    }
}
