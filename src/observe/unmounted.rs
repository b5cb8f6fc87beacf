//! Stands in for the mounts, on the tiers that have none.

use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::intent::{Intent, Step};
use super::supervisor::Supervisor;
use crate::policy::Access;

impl Supervisor {
    /// What mounts would have put at the path that `step` opens, if Landlock cannot.
    pub fn open_instead(&self, step: &Step) -> Option<Result<OwnedFd, Errno>> {
        let (path, flags) = (&step.file.path, step.opens_file()?);
        if step.access == Access::Read && step.file.exists && self.hooks.reads_as_empty(path) {
            return Some(rustix::fs::open("/dev/null", OFlags::CLOEXEC, Mode::empty()));
        }
        self.terminals.open(path, flags)
    }

    /// Whether a name of the call now leads elsewhere.
    pub fn copy_on_write(&self, Intent { source, main }: &Intent) -> bool {
        let copied = |step: &Step| {
            !matches!(step.access, Access::Read | Access::Exec)
                && self.hooks.copy_on_write(&step.file.path, step.access)
        };
        source.as_ref().is_some_and(copied) | copied(main)
    }
}
