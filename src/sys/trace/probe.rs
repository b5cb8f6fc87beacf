//! What this kernel and this host allow an observer.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::filter::{load, ret};

/// Whether a received call can be made to ignore non-fatal signals (Linux 5.19).
pub fn wait_killable() -> bool {
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: with no program nothing is installed. The kernel checks the flags before the pointer.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, 0usize) };
    Errno::result(result) == Err(Errno::EFAULT)
}

/// Whether the kernel has `SYNC_WAKE_UP` (Linux 6.6), which makes watching several times cheaper.
/// This probe needs a thread and a filter, so a session skips it and just tries to set the flag.
pub fn sync_wake_up() -> bool {
    matches!(trial_listener(), Ok(Some(fd)) if set_sync_wake_up(fd.as_fd(), true))
}

/// Whether a filter around vetto has a listener. The kernel allows a process only one.
pub fn listener_is_taken() -> bool {
    // SAFETY: this request takes no argument and touches no memory.
    let is_filtered = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } != 0;
    is_filtered && trial_listener().is_err_and(|error| error.raw_os_error() == Some(libc::EBUSY))
}

/// The listener of a filter that allows everything, on a thread that has ended.
fn trial_listener() -> io::Result<Option<OwnedFd>> {
    let install = || load(&[ret(libc::SECCOMP_RET_ALLOW)], libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    let thread = std::thread::Builder::new().spawn(install)?;
    thread.join().map_err(|_| io::Error::other("the probe's thread panicked"))?
}

pub(super) fn set_sync_wake_up(listener: BorrowedFd, on: bool) -> bool {
    // It is the only flag, and has the value 1.
    let flags = libc::c_ulong::from(on);
    // SAFETY: this request takes its argument by value and touches no memory.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) == 0 }
}

/// Whether this process may trace its descendants, or why not. `namespaces` says that they will
/// be in a user namespace that it owns.
pub fn ptrace(namespaces: bool) -> Result<(), &'static str> {
    // No process has this number, so any other answer comes from a filter around vetto.
    if ptrace::seize(Pid::from_raw(i32::MAX), ptrace::Options::empty()) != Err(Errno::ESRCH) {
        return Err("a seccomp filter around vetto refuses ptrace");
    }
    let privileged = namespaces || rustix::process::geteuid().is_root();
    match std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").as_deref().map(str::trim) {
        Ok("3") => Err("kernel.yama.ptrace_scope is 3"),
        Ok("2") if !privileged => Err("kernel.yama.ptrace_scope is 2"),
        _ => Ok(()),
    }
}
