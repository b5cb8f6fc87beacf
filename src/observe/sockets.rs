//! Which process of the sandbox a socket belongs to.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use super::processes::{Process, Processes};
use super::recent::Recent;
use super::resolve::copy_descriptor;
use crate::event::Proc;
use crate::sys::{HostPid, lock, procfs};

const LISTENING: &str = "0A";

#[derive(Clone)]
pub struct Sockets(Arc<Tables>);

struct Tables {
    processes: Arc<Processes>,
    /// Who connected each socket, by inode.
    clients: Mutex<Recent<u64, Arc<Process>>>,
    /// Who made each socket listen, by inode.
    servers: Mutex<Recent<u64, Arc<Process>>>,
    /// The processes that called `listen`.
    server_pids: Mutex<Recent<HostPid, ()>>,
}

/// A line of `/proc/net/tcp`.
#[derive(Debug, PartialEq, Eq)]
struct Row {
    local: SocketAddr,
    listening: bool,
    inode: u64,
}

impl Sockets {
    pub(super) fn new(processes: Arc<Processes>) -> Self {
        let (clients, servers) = (Recent::new(4096).into(), Recent::new(4096).into());
        Self(Arc::new(Tables {
            processes,
            clients,
            servers,
            server_pids: Recent::new(4096).into(),
        }))
    }

    pub(super) fn processes(&self) -> &Arc<Processes> {
        &self.0.processes
    }

    /// The process of the sandbox that has the socket with this inode. Quick for a socket whose
    /// `connect` or `listen` was seen; any other takes a search of `/proc`.
    pub fn owner(&self, inode: u64) -> Option<Proc> {
        let Tables { processes, clients, servers, .. } = &*self.0;
        let seen = [clients, servers].into_iter().find_map(|seen| lock(seen).get(&inode).cloned());
        let holds = |pid: &HostPid| {
            procfs::numbered(&format!("/proc/{pid}/fd"))
                .any(|fd| self::inode(*pid, fd as i32) == Some(inode))
        };
        let owner = seen.or_else(|| processes.of(processes.inside().into_iter().find(holds)?));
        owner.map(|process| process.proc.clone())
    }

    /// Where the TCP socket with this inode listens. The kernel lists such sockets first.
    pub(super) fn listening_at(&self, inode: u64) -> Option<SocketAddr> {
        ["tcp", "tcp6"].into_iter().find_map(|table| {
            let file = File::open(format!("/proc/{}/net/{table}", self.0.processes.reaper)).ok()?;
            let rows =
                BufReader::new(file).lines().skip(1).map_while(|line| Row::parse(&line.ok()?));
            rows.take_while(|row| row.listening).find(|row| row.inode == inode).map(|row| row.local)
        })
    }

    pub(super) fn add_client(&self, inode: u64, process: &Arc<Process>) {
        lock(&self.0.clients).insert(inode, process.clone(), 1);
    }

    pub(super) fn is_client(&self, inode: u64) -> bool {
        lock(&self.0.clients).get(&inode).is_some()
    }

    /// Notes a call of `listen`, and says whether it is the socket's first.
    pub(super) fn add_server(&self, inode: u64, process: &Arc<Process>) -> bool {
        lock(&self.0.server_pids).insert(process.host_pid, (), 1);
        let mut servers = lock(&self.0.servers);
        let first = servers.get(&inode).is_none();
        servers.insert(inode, process.clone(), 1);
        first
    }

    /// Whether `pid`, which made a socket listen, belongs to the sandbox. If it has exited, as a
    /// daemon's first process does, the recorded calls of `listen` decide.
    pub(super) fn is_server(&self, pid: HostPid) -> bool {
        let inside = self.0.processes.is_inside(pid);
        inside.unwrap_or_else(|| lock(&self.0.server_pids).get(&pid).is_some())
    }

    /// Whether the sandbox has a Unix socket that was bound to this name, which starts with a NUL
    /// if it is abstract. `None` if nobody has one.
    pub(super) fn has_bound(&self, name: &[u8]) -> Option<bool> {
        let shown: Vec<u8> =
            name.iter().map(|byte| if *byte == 0 { b'@' } else { *byte }).collect();
        let inodes = bound(self.0.processes.reaper, |name| name == shown);
        inodes.iter().map(|inode| lock(&self.0.servers).get(inode).is_some()).max()
    }

    /// Whether the host's network has a Unix socket with this file name, and the sandbox's own has
    /// none.
    pub(super) fn only_host_has(&self, file_name: &[u8]) -> bool {
        let has = |pid| {
            !bound(pid, |name| name.rsplit(|byte| *byte == b'/').next() == Some(file_name))
                .is_empty()
        };
        !has(self.0.processes.reaper) && has(HostPid::current())
    }
}

/// The inodes of the Unix sockets in the network of `pid` that were bound to a `wanted` name.
fn bound(pid: HostPid, wanted: impl Fn(&[u8]) -> bool) -> Vec<u64> {
    let table = procfs::read(pid, "net/unix").unwrap_or_default();
    let inode = |row: &[u8]| {
        let rest = row.splitn(7, |byte| *byte == b' ').nth(6)?.trim_ascii_start();
        let (inode, name) = rest.split_at(memchr::memchr(b' ', rest)?);
        if wanted(&name[1..]) { str::from_utf8(inode).ok()?.parse().ok() } else { None }
    };
    table.split(|byte| *byte == b'\n').filter_map(inode).collect()
}

impl Row {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace();
        let (ip, port) = fields.nth(1)?.split_once(':')?;
        // Each 32 bits of the address are printed as a native number.
        let mut bytes = hex::decode(ip).ok()?;
        bytes.chunks_mut(4).for_each(<[u8]>::reverse);
        let four = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
        let ip = four.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
        Some(Self {
            local: SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?),
            listening: fields.nth(1)? == LISTENING,
            inode: fields.nth(5)?.parse().ok()?,
        })
    }
}

/// The inode of a thread's socket.
pub(super) fn inode(tid: HostPid, fd: i32) -> Option<u64> {
    let stat = match rustix::fs::stat(format!("/proc/{tid}/fd/{fd}")) {
        Err(rustix::io::Errno::ACCESS) => copy_descriptor(tid, fd).and_then(rustix::fs::fstat),
        stat => stat,
    };
    stat.ok().filter(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFSOCK).map(|stat| stat.st_ino)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn the_kernel_s_table_gives_a_server_s_address() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let inode = inode(HostPid::current(), server.as_raw_fd()).unwrap();
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let expected = Row { local: server.local_addr().unwrap(), listening: true, inode };
        assert!(table.lines().filter_map(Row::parse).any(|row| row == expected));

        let mapped = "0: 0000000000000000FFFF00000100007F:0050 0:0 01 0:0 0:0 0 1000 0 77 1";
        assert_eq!(Row::parse(mapped).unwrap().local.to_string(), "127.0.0.1:80");
    }
}
