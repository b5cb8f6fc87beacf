//! Threads under ptrace. Everything here must be called on the thread that seized them.
//!
//! A tracee can be killed at any moment, and its death is then the next thing reported, so a
//! request that fails is no error. Signals are plain numbers, since real-time ones have no names.

use std::io;

use libc::{c_int, c_long};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options, regset::NT_PRSTATUS};
use nix::unistd::Pid;

use crate::sys::HostPid;

/// The kernel's own result for a call that a signal interrupted: it is made again, unless a
/// handler without `SA_RESTART` runs.
pub const ERESTARTSYS: i32 = 512;
/// As [`ERESTARTSYS`], but the call is made again whatever handler runs.
pub const ERESTARTNOINTR: i32 = 513;

/// How a thread ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ended {
    /// Its code, or 128 and the signal's number.
    pub code: c_int,
    pub signaled: bool,
}

/// From a status as `wait` gives it.
impl From<c_int> for Ended {
    fn from(status: c_int) -> Self {
        let signaled = libc::WIFSIGNALED(status);
        let code = if signaled { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) };
        Self { code, signaled }
    }
}

/// A system call as the registers give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syscall {
    pub number: c_long,
    pub args: [u64; 6],
}

/// A traced thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(pub HostPid);

/// What becomes of a call that has failed with EINTR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eintr {
    Keep,
    /// The call is made again, unless a signal handler runs.
    Restart,
    /// The call returns 0, as when its timeout has passed.
    TimeOut,
}

/// Where a thread is at a [`Stop::Syscall`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyscallStop {
    Entry(Syscall),
    /// It leaves the call with this errno.
    Failed(c_int),
    Succeeded,
}

/// What a tracee reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is about to end.
    Exiting(Ended),
    /// It has ended while it was traced.
    Exited(Ended),
    /// It made a process or a thread.
    Spawned(Tracee),
    /// It ran a program. A thread other than the first then takes over the first one's number.
    Executed { former: Tracee },
    /// It is about to get this signal.
    Signal(c_int),
    /// Job control has stopped it.
    Suspended,
    /// It enters or leaves the call after [`Tracee::resume_to_syscall`].
    Syscall,
    /// It is new, was interrupted, or was woken from a job-control stop.
    Other,
}

impl Tracee {
    fn pid(self) -> Pid {
        self.0.into()
    }

    /// Traces this thread and all that it starts. They are killed when the calling thread ends.
    pub fn seize(self) -> io::Result<()> {
        let options = Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT
            | Options::PTRACE_O_TRACESYSGOOD
            | Options::PTRACE_O_EXITKILL;
        Ok(ptrace::seize(self.pid(), options)?)
    }

    /// Waits for the next report of any tracee of this thread. `None` once there are none.
    /// A [`super::WaitWaker`] makes it fail with `Interrupted`.
    pub fn wait() -> io::Result<Option<(Self, Stop)>> {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the result.
        let tid = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
        let tracee = match Errno::result(tid) {
            Ok(tid) => Self(HostPid(tid as u32)),
            Err(Errno::ECHILD) => return Ok(None),
            Err(errno) => return Err(errno.into()),
        };
        let message = || ptrace::getevent(tracee.pid());
        let other = || message().map(|tid| Self(HostPid(tid as u32)));
        let stop = match (status >> 16, libc::WSTOPSIG(status)) {
            _ if !libc::WIFSTOPPED(status) => Stop::Exited(status.into()),
            (libc::PTRACE_EVENT_EXIT, _) => {
                Stop::Exiting(message().map_or(libc::SIGKILL, |status| status as c_int).into())
            }
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
            (0, signal) => Stop::Signal(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Stop::Executed { former: other().unwrap_or(tracee) },
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Other,
            (libc::PTRACE_EVENT_STOP, _) => Stop::Suspended,
            _ => other().map_or(Stop::Other, Stop::Spawned),
        };
        Ok(Some((tracee, stop)))
    }

    fn restart(self, request: c_long, signal: c_int) {
        // SAFETY: the requests that restart a tracee take a signal by value and touch no memory.
        unsafe {
            libc::syscall(
                libc::SYS_ptrace,
                request,
                c_long::from(self.pid().as_raw()),
                0usize,
                c_long::from(signal),
            )
        };
    }

    /// Lets it run, with `signal` unless that is 0.
    pub fn resume(self, signal: c_int) {
        self.restart(libc::PTRACE_CONT as c_long, signal);
    }

    /// As [`Self::resume`], but only until it enters or leaves a system call.
    pub fn resume_to_syscall(self, signal: c_int) {
        self.restart(libc::PTRACE_SYSCALL as c_long, signal);
    }

    /// Tells where it is, at a [`Stop::Syscall`].
    pub fn syscall_stop(self) -> Option<SyscallStop> {
        const GET_SYSCALL_INFO: c_long = 0x420e;
        // The words of a `ptrace_syscall_info`, which the `libc` crate lacks for musl.
        let mut info = [0u64; 10];
        let (tid, size) = (c_long::from(self.pid().as_raw()), size_of_val(&info));
        // SAFETY: the request writes at most `size` bytes at the pointer.
        unsafe { libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO, tid, size, &raw mut info) };
        let [head, _, _, value, args @ ..] = info;
        match (head.to_ne_bytes()[0], value as c_long) {
            (1, number) => Some(SyscallStop::Entry(Syscall { number, args })),
            (2, result @ -4095..0) => Some(SyscallStop::Failed(-result as c_int)),
            (2, _) => Some(SyscallStop::Succeeded),
            _ => None,
        }
    }

    /// Makes it stop soon, unless another stop comes first. Returns whether it is traced.
    pub fn interrupt(self) -> bool {
        ptrace::interrupt(self.pid()).is_ok()
    }

    /// Stops tracing it. Fails if it has been killed meanwhile, and will report that.
    pub fn detach(self) -> bool {
        ptrace::detach(self.pid(), None).is_ok()
    }

    /// Leaves it suspended until SIGCONT comes.
    pub fn listen(self) {
        self.restart(libc::PTRACE_LISTEN as c_long, 0);
    }

    fn mask_request(self, request: c_long, mut mask: u64) -> Option<u64> {
        let (tid, size) = (c_long::from(self.pid().as_raw()), size_of::<u64>());
        // SAFETY: both mask requests read or write `size` bytes at the pointer.
        (unsafe { libc::syscall(libc::SYS_ptrace, request, tid, size, &raw mut mask) } == 0)
            .then_some(mask)
    }

    /// The signals that it blocks: bit 0 is signal 1.
    pub fn blocked(self) -> Option<u64> {
        self.mask_request(libc::PTRACE_GETSIGMASK as c_long, 0)
    }

    pub fn set_blocked(self, mask: u64) {
        self.mask_request(libc::PTRACE_SETSIGMASK as c_long, mask);
    }
}

#[cfg(target_arch = "x86_64")]
impl Tracee {
    fn ended_with(self, errno: i32) -> Option<Syscall> {
        let r = ptrace::getregset::<NT_PRSTATUS>(self.pid()).ok()?;
        let (number, args) = (r.orig_rax as c_long, [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9]);
        (number >= 0 && r.rax as i64 == -i64::from(errno)).then_some(Syscall { number, args })
    }

    fn set_result(self, result: i64) {
        let _ = ptrace::getregset::<NT_PRSTATUS>(self.pid()).and_then(|registers| {
            let registers = libc::user_regs_struct { rax: result as u64, ..registers };
            ptrace::setregset::<NT_PRSTATUS>(self.pid(), registers)
        });
    }

    /// At a signal: the call that will be made again if no handler runs.
    pub fn interrupted(self) -> Option<Syscall> {
        self.ended_with(ERESTARTSYS)
    }

    /// At a signal: lets `decide` change the result of a call that has failed with EINTR.
    pub fn override_eintr(self, decide: impl FnOnce(Syscall) -> Eintr) {
        const ERESTARTNOHAND: i64 = 514;
        match self.ended_with(libc::EINTR).map(decide) {
            Some(Eintr::Restart) => self.set_result(-ERESTARTNOHAND),
            Some(Eintr::TimeOut) => self.set_result(0),
            Some(Eintr::Keep) | None => {}
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl Tracee {
    /// At a signal: the call that will be made again if no handler runs. The kernel has already
    /// wound the thread back to the instruction that makes it.
    pub fn interrupted(self) -> Option<Syscall> {
        const SVC: u32 = 0xd400_0001;
        let r = ptrace::getregset::<NT_PRSTATUS>(self.pid()).ok()?;
        let next = ptrace::read(self.pid(), r.pc as ptrace::AddressType).ok()? as u32;
        let args = *r.regs.first_chunk()?;
        (next == SVC).then_some(Syscall { number: r.regs[8] as c_long, args })
    }

    /// Does nothing: the result has overwritten the first argument, so the call cannot be made
    /// again.
    pub fn override_eintr(self, _: impl FnOnce(Syscall) -> Eintr) {}
}
