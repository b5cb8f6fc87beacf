//! What `/proc` says. An answer about a thread is absent once the thread has gone.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;

use rustix::fs::OFlags;

use super::{HostPid, InnerPid};

/// The fields of `/proc/TID/status` that vetto uses.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub name: String,
    /// The thread's process, and that process's parent.
    pub tgid: HostPid,
    pub parent: HostPid,
    /// The thread, its process and its group, as they are numbered inside.
    pub inner_tid: InnerPid,
    pub inner_pid: InnerPid,
    pub inner_pgid: InnerPid,
    pub threads: u32,
    pub uid: u32,
    /// Sets of signals: see [`signal_bit`].
    pub pending: u64,
    pub pending_shared: u64,
    pub blocked: u64,
    pub ignored: u64,
    pub caught: u64,
}

/// A signal's place in a set of them.
pub const fn signal_bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Status {
    pub fn of(tid: HostPid) -> Option<Self> {
        Some(Self::parse(&String::from_utf8_lossy(&read(tid, "status")?)))
    }

    fn parse(text: &str) -> Self {
        let mut status = Self::default();
        // The kernel escapes a line end in a name, so a name cannot forge a field.
        for (key, value) in text.split('\n').filter_map(|line| line.split_once(":\t")) {
            let number = |text: Option<&str>| text.and_then(|n| n.parse().ok()).unwrap_or(0);
            let last = || number(value.rsplit('\t').next());
            let set = || u64::from_str_radix(value, 16).unwrap_or(0);
            match key {
                "Name" => status.name = value.to_owned(),
                "Tgid" => status.tgid = HostPid(last()),
                "PPid" => status.parent = HostPid(last()),
                "Uid" => status.uid = number(value.split('\t').next()),
                "NSpid" => status.inner_tid = InnerPid(last()),
                "NStgid" => status.inner_pid = InnerPid(last()),
                "NSpgid" => status.inner_pgid = InnerPid(last()),
                "Threads" => status.threads = last(),
                "SigPnd" => status.pending = set(),
                "ShdPnd" => status.pending_shared = set(),
                "SigBlk" => status.blocked = set(),
                "SigIgn" => status.ignored = set(),
                "SigCgt" => {
                    status.caught = set();
                    break;
                }
                _ => {}
            }
        }
        status
    }
}

/// A file of `/proc/TID`. Such files report no size, so `take` keeps std from asking for one.
pub fn read(tid: HostPid, file: &str) -> Option<Vec<u8>> {
    let mut content = Vec::with_capacity(4096);
    File::open(format!("/proc/{tid}/{file}"))
        .ok()?
        .take(u64::MAX)
        .read_to_end(&mut content)
        .ok()?;
    Some(content)
}

/// The umask of a thread, or of this process.
pub fn umask(tid: Option<HostPid>) -> u32 {
    let status = read(tid.unwrap_or_else(HostPid::current), "status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let octal = status.lines().find_map(|line| line.strip_prefix("Umask:\t"));
    octal.and_then(|it| u32::from_str_radix(it, 8).ok()).unwrap_or(0o022)
}

/// The flags of an open descriptor, with `CLOEXEC`.
pub fn descriptor_flags(tid: HostPid, fd: i32) -> Option<OFlags> {
    let info = String::from_utf8(read(tid, &format!("fdinfo/{fd}"))?).ok()?;
    let flags = info.lines().find_map(|line| line.strip_prefix("flags:\t"))?;
    u32::from_str_radix(flags, 8).ok().map(OFlags::from_bits_retain)
}

/// The children of all threads of a process.
pub fn children(pid: HostPid) -> Vec<HostPid> {
    let lists = numbered(&format!("/proc/{pid}/task"))
        .filter_map(|tid| read(pid, &format!("task/{tid}/children")));
    let text = String::from_utf8(lists.flatten().collect()).unwrap_or_default();
    text.split_whitespace().filter_map(|child| child.parse().ok()).map(HostPid).collect()
}

/// Every process of the host.
pub fn processes() -> impl Iterator<Item = HostPid> {
    numbered("/proc").map(HostPid)
}

/// The path under `/proc` of one of this process's descriptors.
pub fn own_name(fd: &impl AsRawFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

/// The numbered entries of a folder: processes, or descriptors.
pub fn numbered(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// How many seccomp filters a process has.
pub fn seccomp_filters(pid: HostPid) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.split('\n').find_map(|line| line.strip_prefix("Seccomp_filters:\t"))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inner_numbers_are_the_last_and_a_name_forges_nothing() {
        let status = Status::parse(
            "Name:\tx\\nTgid:\t1\nTgid:\t900\nPPid:\t899\nNStgid:\t900\t7\nNSpid:\t901\t8\n\
             NSpgid:\t899\t2\nThreads:\t2\nShdPnd:\t0000000000000002\nSigCgt:\t0000000000010000\n",
        );
        assert_eq!((status.tgid, status.parent), (HostPid(900), HostPid(899)));
        assert_eq!(
            [status.inner_pid, status.inner_tid, status.inner_pgid],
            [7, 8, 2].map(InnerPid)
        );
        assert_eq!(
            (status.pending_shared, status.caught),
            (signal_bit(libc::SIGINT), signal_bit(libc::SIGCHLD))
        );
    }
}
