//! A call that is about to change a file, as the observer describes it to whoever saves the file.

use std::path::PathBuf;
use std::sync::Weak;

use super::call::Call;
use super::intent::Intent;
use crate::event::Proc;
use crate::policy::Access;
use crate::sys::HostPid;

/// Work that the call must wait for, and that other calls must not.
pub type SlowWork = Box<dyn FnOnce() + Send>;

/// A call that the policy allows, or that the guard is about to decide. It may still fail.
pub struct Change {
    pub effect: Effect,
    pub path: PathBuf,
    pub proc: Proc,
    pub tid: HostPid,
    pub guarded: bool,
    /// Alive until the call has been answered.
    pub unanswered: Weak<()>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    /// An open for writing, which may create the file, or a truncation.
    Write,
    /// A new folder, special file or link. `link_to` is the other name of a hard link.
    Create {
        link_to: Option<PathBuf>,
    },
    Delete,
    Chmod,
    /// A change of owner, times or attributes.
    SetAttributes,
    Rename {
        from: PathBuf,
        exchange: bool,
    },
}

impl Effect {
    /// What a call does to its main path, if it changes it.
    pub(super) fn of(Intent { source, main }: &Intent) -> Option<Self> {
        let source = || source.as_ref().map(|source| source.file.path.clone());
        Some(match (&main.call, main.access) {
            (Call::Open { .. }, Access::Create) | (_, Access::Write) => Self::Write,
            (_, Access::Create) => Self::Create { link_to: source() },
            (_, Access::Delete) if main.file.exists => Self::Delete,
            (Call::Chmod { mode: Some(_) }, _) if main.file.exists => Self::Chmod,
            (Call::Chmod { mode: None }, _) => Self::SetAttributes,
            (call, Access::Rename) => {
                Self::Rename { from: source()?, exchange: *call == Call::Other }
            }
            _ => return None,
        })
    }
}
