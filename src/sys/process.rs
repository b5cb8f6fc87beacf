//! Processes, namespaces and mounts.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::Pid;

fn check(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Proof that this process has one thread, which makes `fork` sound. Its owner must start no
/// thread.
pub struct SingleThreaded(());

impl SingleThreaded {
    pub fn check() -> io::Result<Self> {
        // The task folder has a link for each thread, and two of its own.
        if rustix::fs::stat("/proc/self/task")?.st_nlink > 3 {
            return Err(io::Error::other("the process has several threads"));
        }
        Ok(Self(()))
    }

    /// Runs `child` in a copy of this process, which exits with its result. `state` moves to the
    /// child and comes back to the parent, so that each can close what is the other's.
    pub fn fork<T>(&self, state: T, child: impl FnOnce(T) -> i32) -> io::Result<(Pid, T)> {
        // SAFETY: with one thread, no lock is held by a thread that the child lacks.
        match Pid::from_raw(check(unsafe { libc::fork() })? as i32) {
            Some(pid) => Ok((pid, state)),
            None => std::process::exit(child(state)),
        }
    }
}

/// Adds `attributes` to the mount whose root is `mount`, and to those beneath it if `recursive`.
pub fn restrict_mount(
    mount: BorrowedFd<'_>,
    attributes: MountAttrFlags,
    recursive: bool,
) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes.bits().into(),
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path is a C string, and the size is that of the structure passed.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    };
    check(result).map(drop)
}

/// Makes every descriptor above the standard three close at exec.
pub fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: with this flag nothing is closed now, so no owned descriptor becomes invalid.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
        .map(drop)
}

/// Takes the descriptors above the standard three that this process was started with, and keeps them
/// from its children. A second call finds none.
pub fn adopt_inherited(_: &SingleThreaded) -> Vec<OwnedFd> {
    let adopt = |fd: u32| {
        let fd = fd as i32;
        // SAFETY: these calls touch no memory. Whatever vetto opens itself closes at exec, so a
        // descriptor that does not has no owner yet, and the flag marks it as owned from here on.
        unsafe {
            let is_unowned = libc::fcntl(fd, libc::F_GETFD) == 0;
            (is_unowned && libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) == 0)
                .then(|| OwnedFd::from_raw_fd(fd))
        }
    };
    super::procfs::numbered("/proc/self/fd").filter(|fd| *fd > 2).filter_map(adopt).collect()
}

/// The `wait` status of a process that has been reaped. The kernel keeps it from Linux 6.15.
pub fn exit_status(pidfd: BorrowedFd<'_>) -> Option<i32> {
    const PIDFD_GET_INFO: u32 = 0xc040_ff0b;
    const PIDFD_INFO_EXIT: u32 = 1 << 3;
    // The first 64 bytes of a `pidfd_info`. They begin with the mask and end with the status.
    let mut info = [0; 16];
    info[0] = PIDFD_INFO_EXIT;
    // SAFETY: the request's number says that it reads and writes 64 bytes.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), PIDFD_GET_INFO as _, &raw mut info) };
    (result == 0 && info[0] & PIDFD_INFO_EXIT != 0).then_some(info[15] as i32)
}

/// The version of Landlock that the kernel has, or 0.
pub fn landlock_abi() -> u32 {
    const VERSION: u32 = 1;
    // SAFETY: a version query takes a null pointer and reads no memory.
    let version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0, VERSION)
    };
    u32::try_from(version).unwrap_or(0)
}

/// Brings up the loopback interface of this network namespace.
pub fn loopback_up() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags } };
    // SAFETY: the request reads one `ifreq`, which outlives the call.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })
        .map(drop)
}
