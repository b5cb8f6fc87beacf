//! A cgroup for the session's memory and process limits, where the user has been delegated one.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::quotas::Quota;
use crate::policy::Limits;
use crate::sys::HostPid;

const PREFIX: &str = "vetto-";

/// Removed when dropped, by which time it is empty.
pub struct Cgroup {
    folder: PathBuf,
    limits: [(Quota, Option<u64>); 2],
}

impl Cgroup {
    /// Makes one beside this process's own, as systemd allows in a desktop session. Joining a
    /// cgroup takes longer than the rest of a launch, so there is none without a memory limit.
    pub fn create(limits: &Limits) -> Option<Self> {
        let memory = limits.memory?;
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = own.lines().find_map(|line| line.strip_prefix("0::/"))?;
        let parent = Path::new("/sys/fs/cgroup").join(Path::new(own).parent()?);
        // Root could write anywhere, and so step out from under a service's own limits.
        let delegated = !rustix::process::geteuid().is_root()
            && rustix::fs::access(parent.join("cgroup.procs"), rustix::fs::Access::WRITE_OK)
                .is_ok();
        if !delegated {
            return None;
        }
        remove_abandoned(&parent);
        let folder = parent.join(format!("{PREFIX}{}", std::process::id()));
        fs::create_dir(&folder).ok()?;
        let set = |file: &str, value: u64| {
            fs::write(folder.join(file), value.to_string()).ok().map(|()| value)
        };
        let enforced = [
            (Quota::Memory, set("memory.oom.group", 1).and(set("memory.max", memory))),
            (Quota::Processes, limits.max_procs.and_then(|limit| set("pids.max", limit))),
        ];
        // The file is absent where there is no swap to escape to.
        set("memory.swap.max", 0);
        Some(Self { folder, limits: enforced })
    }

    pub fn enforces(&self, quota: Quota) -> bool {
        self.limits.iter().any(|&(own, limit)| own == quota && limit.is_some())
    }

    pub fn add(&self, pid: HostPid) -> io::Result<()> {
        fs::write(self.folder.join("cgroup.procs"), pid.to_string())
    }

    /// The limits that the session ran into.
    pub fn reached(&self) -> impl Iterator<Item = (Quota, u64)> {
        let counters = [("memory.events", "oom_kill "), ("pids.events", "max ")];
        self.limits.into_iter().zip(counters).filter_map(|((quota, limit), (file, counter))| {
            let events = fs::read_to_string(self.folder.join(file)).ok()?;
            let count = events.lines().find_map(|line| line.strip_prefix(counter))?;
            (count != "0").then_some((quota, limit?))
        })
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // If this fails, the next session removes the folder.
        let _ = fs::remove_dir(&self.folder);
    }
}

/// Removes the cgroups of sessions that were killed.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let pid = entry
            .file_name()
            .to_str()
            .and_then(|name| name.strip_prefix(PREFIX)?.parse::<u32>().ok());
        if pid.is_some_and(|pid| !Path::new(&format!("/proc/{pid}")).exists()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
