//! Process and thread ids. In a PID namespace each has two, which must never be mixed up.

use std::fmt;

/// A process or thread as the host numbers it. The supervisor passes these to the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPid(pub u32);

/// A process or thread as the sandbox numbers it. Events and screens show these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct InnerPid(pub u32);

impl HostPid {
    /// The calling process, which must be outside the sandbox's PID namespace.
    pub fn current() -> Self {
        Self(std::process::id())
    }
}

impl From<HostPid> for nix::unistd::Pid {
    fn from(pid: HostPid) -> Self {
        Self::from_raw(pid.0 as i32)
    }
}

impl fmt::Display for HostPid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for InnerPid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
