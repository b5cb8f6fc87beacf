//! The supervisor's end of a seccomp filter: calls arrive here and wait for an answer.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::Syscall;
use super::calls::{ARCH, FIRST_FOREIGN, FOREIGN};
use super::probe::set_sync_wake_up;
use crate::sys::HostPid;

pub struct Listener {
    fd: OwnedFd,
    sync_wake_up: bool,
}

/// A system call that the filter has stopped until the supervisor answers.
#[derive(Clone, Copy, Debug)]
pub struct Notification {
    pub id: u64,
    /// The calling thread.
    pub tid: HostPid,
    pub syscall: Syscall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The kernel carries the call out, reading its arguments afresh.
    Continue,
    Return(i64),
    Fail(Errno),
}

impl Listener {
    /// With `sync_wake_up`, where the kernel has it, each side wakes the other on its own core,
    /// which is cheaper than waking another core.
    pub fn new(fd: OwnedFd, sync_wake_up: bool) -> Self {
        Self { sync_wake_up: sync_wake_up && set_sync_wake_up(fd.as_fd(), true), fd }
    }

    /// Runs `work` with `SYNC_WAKE_UP` off, so that its answers do not pull callers onto this core.
    pub fn without_sync_wake_up(&self, work: impl FnOnce()) {
        let set = |on| self.sync_wake_up && set_sync_wake_up(self.fd.as_fd(), on);
        set(false);
        work();
        set(true);
    }

    /// # Safety
    /// `T` must be the type that `request` reads or writes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        loop {
            // SAFETY: `argument` is valid for the call, and of the right type by the contract
            // above.
            let result = unsafe { libc::ioctl(self.fd.as_raw_fd(), request, &raw mut *argument) };
            match nix::errno::Errno::result(result) {
                Err(nix::errno::Errno::EINTR) => {}
                result => return result.map_err(|errno| Errno::from_raw_os_error(errno as i32)),
            }
        }
    }

    /// Waits for the next call. `None` once no process is left; older kernels wait for ever
    /// instead.
    pub fn receive(&self) -> io::Result<Option<Notification>> {
        loop {
            let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // SAFETY: this request fills a zeroed `seccomp_notif`.
            match unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
                Ok(_) => {
                    let native = call.data.arch == ARCH && (call.data.nr as u32) < FIRST_FOREIGN;
                    let number = if native { call.data.nr.into() } else { FOREIGN.number };
                    let syscall = Syscall { number, args: call.data.args };
                    return Ok(Some(Notification { id: call.id, tid: HostPid(call.pid), syscall }));
                }
                // A signal interrupted the call before it was received, or the last process has
                // gone.
                Err(Errno::NOENT) => {
                    let mut fds = [PollFd::new(&self.fd, PollFlags::IN)];
                    rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
                    if fds[0].revents().contains(PollFlags::HUP) {
                        return Ok(None);
                    }
                }
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    /// Lets the call resume. One that was killed or interrupted meanwhile needs no answer.
    pub fn answer(&self, id: u64, answer: Answer) {
        let (val, error, flags) = match answer {
            Answer::Continue => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Return(value) => (value, 0, 0),
            Answer::Fail(errno) => (0, -errno.raw_os_error(), 0),
        };
        let mut response = libc::seccomp_notif_resp { id, val, error, flags };
        // SAFETY: this request reads a `seccomp_notif_resp`.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Whether the call still waits for its answer.
    pub fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: this request reads a `u64`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.is_ok()
    }

    /// Gives the caller a copy of `file`, in the place of its descriptor `over` or else as a new
    /// one, and returns the number.
    pub fn add_fd(
        &self,
        id: u64,
        file: BorrowedFd,
        over: Option<i32>,
        cloexec: bool,
    ) -> Result<i32, Errno> {
        let mut request = libc::seccomp_notif_addfd {
            id,
            flags: if over.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD as u32 } else { 0 },
            srcfd: file.as_raw_fd() as u32,
            newfd: over.unwrap_or(0) as u32,
            newfd_flags: if cloexec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }
}

/// Fills `into` from another process's memory, or as much of it as is mapped. The process may
/// change that memory at any time.
pub fn read_memory(tid: HostPid, address: u64, into: &mut [u8]) -> Result<usize, Errno> {
    let from = RemoteIoVec { base: address as usize, len: into.len() };
    process_vm_readv(tid.into(), &mut [IoSliceMut::new(into)], &[from])
        .map_err(|errno| Errno::from_raw_os_error(errno as i32))
}

/// Writes a call's result to memory of `tid` that it could write itself.
pub fn write_memory(tid: HostPid, address: u64, bytes: &[u8]) -> Result<(), Errno> {
    let to = RemoteIoVec { base: address as usize, len: bytes.len() };
    match process_vm_writev(tid.into(), &[io::IoSlice::new(bytes)], &[to]) {
        Ok(written) if written == bytes.len() => Ok(()),
        _ => Err(Errno::FAULT),
    }
}
