//! Which mechanism enforces each quota on this host.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::kernel::KernelFeatures;
use crate::policy::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quota {
    Memory,
    Processes,
    CpuTime,
    Disk,
}

impl Quota {
    /// The option that sets it.
    pub fn option(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Processes => "max-procs",
            Self::CpuTime => "cpu-time",
            Self::Disk => "disk",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enforcer {
    Cgroup,
    Rlimit,
    /// The reaper measures, and ends the session at the limit.
    Reaper,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EnforcedQuota {
    pub quota: Quota,
    pub limit: u64,
    pub by: Enforcer,
}

/// Gives each limit to the best mechanism for it. `in_cgroup` says which a cgroup enforces.
pub fn assign(
    limits: &Limits,
    kernel: &KernelFeatures,
    in_cgroup: impl Fn(Quota) -> bool,
) -> Vec<EnforcedQuota> {
    // The kernel exempts uid 0 from RLIMIT_NPROC. The rlimits on memory and time count each
    // process alone, and the one on address space breaks Node and Bun.
    let otherwise = [
        (
            Quota::Processes,
            limits.max_procs,
            if kernel.root { Enforcer::Reaper } else { Enforcer::Rlimit },
        ),
        (Quota::Memory, limits.memory, Enforcer::Reaper),
        (Quota::CpuTime, limits.cpu_time, Enforcer::Reaper),
        (Quota::Disk, limits.disk, Enforcer::Rlimit),
    ];
    let enforced = otherwise.into_iter().filter_map(|(quota, limit, otherwise)| {
        let by = if in_cgroup(quota) { Enforcer::Cgroup } else { otherwise };
        Some(EnforcedQuota { quota, limit: limit?, by })
    });
    enforced.collect()
}

impl fmt::Display for EnforcedQuota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = match self.by {
            Enforcer::Cgroup => "a cgroup",
            Enforcer::Rlimit => "an rlimit",
            Enforcer::Reaper => "the reaper",
        };
        write!(f, "{} {} by {by}", self.quota.option(), self.limit)
    }
}
