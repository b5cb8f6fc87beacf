//! Imitates the mounts for a sandbox that has none.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::call::{Call, Ruling};
use super::hooks::Hooks;
use super::host_tmp::HostTmp;
use super::intent::{Intent, PathAccess};
use super::intercepted::InterceptedCall;
use super::setup::Setup;
use super::terminals::Terminals;
use crate::policy::{Access, View};

pub struct MountEmulator {
    hooks: Arc<dyn Hooks>,
    terminals: Terminals,
    host_tmp: Option<Arc<HostTmp>>,
}

impl MountEmulator {
    pub fn new(setup: &Setup) -> Self {
        let (hooks, host_tmp) = (setup.hooks.clone(), setup.host_tmp.clone());
        Self { hooks, terminals: Terminals::default(), host_tmp }
    }

    /// Carries out a call that mounts would have led to another file.
    pub fn perform(&self, view: &View, call: &InterceptedCall, intent: &Intent) -> Option<Ruling> {
        if let Some(opened) = self.open_instead(&intent.main) {
            return Some(opened.map_or_else(Ruling::Fail, Ruling::Give));
        }
        let host_tmp = self.host_tmp.as_ref()?;
        if view.policy.may_list_parents(call.process.proc.comm.as_str())
            && lists_above_project(view, &intent.main)
        {
            return host_tmp.open_empty_folder().ok().map(|folder| Ruling::Give(folder.into()));
        }
        host_tmp.perform(view, call, intent)
    }

    /// Whether `path` is the session's own in `/tmp`, and the kernel allows `access` to it.
    pub fn is_own(&self, path: &Path, access: Access) -> bool {
        self.host_tmp.as_ref().is_some_and(|host_tmp| host_tmp.allows(path, access))
    }

    fn open_instead(&self, attempt: &PathAccess) -> Option<Result<OwnedFd, Errno>> {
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

fn lists_above_project(view: &View, PathAccess { file, access, call, .. }: &PathAccess) -> bool {
    matches!(call, Call::Open { flags, .. } if flags & libc::O_DIRECTORY != 0)
        && *access == Access::Read
        && view.places.project.starts_with(&file.path)
        && !view.is_exposed(&file.path)
}
