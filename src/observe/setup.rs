//! What an observer is started from.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::hooks::Hooks;
use super::host_tmp::HostTmp;
use crate::event::{Asker, Bus};
use crate::policy::{Capabilities, Limits, Observation, View};
use crate::redact::Redactor;
use crate::store::{LiveSteps, Waker};
use crate::sys::HostPid;
use crate::sys::trace::Filter;

/// A sandbox whose command waits just before its `execve`.
pub struct Sandboxed {
    /// The command's process. Its parent adopts the sandbox's orphans.
    pub pid: HostPid,
    /// The filter that it has installed, with the listener that this gave.
    pub filter: Filter,
    pub listener: Option<OwnedFd>,
}

pub struct Setup {
    pub level: Observation,
    pub capabilities: Capabilities,
    pub limits: Limits,
    pub include_argv: bool,
    /// Whether to use `SYNC_WAKE_UP` where the kernel has it.
    pub sync_wake_up: bool,
    pub view: Arc<ArcSwap<View>>,
    pub redactor: Redactor,
    pub bus: Bus,
    pub steps: Arc<LiveSteps>,
    pub asker: Asker,
    /// Present if the observer serves the session's entries in `/tmp`.
    pub host_tmp: Option<Arc<HostTmp>>,
    pub hooks: Arc<dyn Hooks>,
    /// Ends the session, once a failure of the observer has been recorded.
    pub fail: Waker,
}
