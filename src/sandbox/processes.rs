//! The reaper's view of the session's processes, from `/proc`.

use std::collections::HashMap;

use nix::sys::time::TimeValLike;

use crate::sys::InnerPid;
use crate::sys::procfs::{self, Status};

pub struct Process {
    pub pid: InnerPid,
    pub threads: u64,
    /// Its own time and that of the children it has waited for.
    pub cpu_ticks: u64,
    parent: InnerPid,
    /// It has ended, and waits to be reaped.
    dead: bool,
}

impl Process {
    /// Its share of memory in bytes: a page that several processes map is divided among them.
    pub fn memory(&self) -> u64 {
        let kib = |file: &str, keys: [&str; 3]| {
            let text = read_file(self.pid, file)?;
            let field = |line: &str| {
                let (key, value) = line.split_once(':')?;
                if !keys.contains(&key) {
                    return None;
                }
                value.split_whitespace().next()?.parse::<u64>().ok()
            };
            Some(String::from_utf8_lossy(&text).lines().filter_map(field).sum::<u64>())
        };
        // A process can make the first file unreadable, but not the second.
        let share = kib("smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"]);
        share.or_else(|| kib("status", ["RssAnon", "RssShmem", "VmSwap"])).unwrap_or(0) * 1024
    }

    fn read(pid: InnerPid) -> Option<Self> {
        let stat = read_file(pid, "stat")?;
        // The name comes before these fields, in brackets, and may hold anything.
        let fields = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
        let fields: Vec<&str> = fields.split_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let threads = number(17)?;
        Some(Self {
            pid,
            threads,
            cpu_ticks: (11..15).filter_map(number).sum(),
            parent: InnerPid(number(1)? as u32),
            dead: fields[0] == "Z" && threads <= 1,
        })
    }
}

/// A file of `/proc/PID`. The reaper's `/proc` is the sandbox's.
fn read_file(pid: InnerPid, file: &str) -> Option<Vec<u8>> {
    std::fs::read(format!("/proc/{pid}/{file}")).ok()
}

/// Every live process below this one.
pub fn descendants() -> Vec<Process> {
    let mut children: HashMap<InnerPid, Vec<Process>> = HashMap::new();
    for process in procfs::numbered("/proc").map(InnerPid).filter_map(Process::read) {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = Vec::new();
    let mut parents = vec![InnerPid(std::process::id())];
    while let Some(parent) = parents.pop() {
        for process in children.remove(&parent).unwrap_or_default() {
            parents.push(process.pid);
            if !process.dead {
                found.push(process);
            }
        }
    }
    found
}

/// How many threads this user has, which is what `RLIMIT_NPROC` counts.
pub fn threads_of_user() -> u64 {
    let uid = rustix::process::getuid().as_raw();
    let statuses = procfs::processes().filter_map(Status::of);
    statuses.filter(|status| status.uid == uid).map(|status| u64::from(status.threads)).sum()
}

/// The processor time of the processes that this one has reaped.
pub fn reaped_ticks() -> u64 {
    let usage = nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_CHILDREN);
    let milliseconds =
        usage.map_or(0, |usage| (usage.user_time() + usage.system_time()).num_milliseconds());
    milliseconds.unsigned_abs() * rustix::param::clock_ticks_per_second() / 1000
}
