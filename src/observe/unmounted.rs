//! Imitates the mounts for a sandbox that has none.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::hooks::Hooks;
use super::intent::{Intent, PathAccess};
use super::terminals::Terminals;
use crate::policy::Access;

pub struct MountEmulator {
    hooks: Arc<dyn Hooks>,
    terminals: Terminals,
}

impl MountEmulator {
    pub fn new(hooks: Arc<dyn Hooks>) -> Self {
        Self { hooks, terminals: Terminals::default() }
    }

    /// The result of an open, where mounts would have put another file at its path.
    pub fn open_instead(&self, attempt: &PathAccess) -> Option<Result<OwnedFd, Errno>> {
        let (path, flags) = (&attempt.file.path, attempt.opens_file()?);
        if attempt.access == Access::Read && attempt.file.exists && self.hooks.reads_as_empty(path)
        {
            return Some(rustix::fs::open("/dev/null", OFlags::CLOEXEC, Mode::empty()));
        }
        self.terminals.open(path, flags)
    }

    /// Copies the files that the call would change in one of the host's caches. Returns whether any
    /// was copied, in which case the call's paths must be resolved again.
    pub fn copy_on_write(&self, Intent { source, main }: &Intent) -> bool {
        let copied = |attempt: &PathAccess| {
            !matches!(attempt.access, Access::Read | Access::Exec)
                && self.hooks.copy_on_write(&attempt.file.path, attempt.access)
        };
        source.as_ref().is_some_and(copied) | copied(main)
    }
}
