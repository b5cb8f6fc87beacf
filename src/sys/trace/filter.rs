//! The seccomp filter of a sandbox.
//!
//! Under full observation, a refused call goes to the supervisor so that it can be recorded. It is
//! still refused if the supervisor is dead: the kernel then fails it with ENOSYS.
//!
//! The program is assembled here because seccompiler has no action for user notifications, cannot
//! return the listener, and gives all matched calls the same action.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W,
    SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF, c_ulong, seccomp_data,
    sock_filter,
};

use super::Syscall;
use super::calls::{
    self, ARCH, Applies, ArgTest, CallRule, FIRST_FOREIGN, FIRST_UNKNOWN, FOREIGN, Kind,
};

/// Which system calls a sandbox refuses, and which wait for the supervisor.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    namespaces: bool,
    watched: bool,
    signals_scoped: bool,
    wait_killable: bool,
}

impl Filter {
    pub fn new(namespaces: bool, watched: bool) -> Self {
        Self { namespaces, watched, signals_scoped: false, wait_killable: true }
    }

    /// Says that Landlock keeps signals inside, so that the supervisor need not check each one.
    pub fn signals_scoped(self, signals_scoped: bool) -> Self {
        Self { signals_scoped, ..self }
    }

    /// Whether to use `WAIT_KILLABLE_RECV` where the kernel has it.
    pub fn wait_killable(self, wait_killable: bool) -> Self {
        Self { wait_killable, ..self }
    }

    /// Confines the calling thread and all that it starts. Gives the listener, if any call waits
    /// for the supervisor; it closes on exec.
    pub fn install(&self) -> io::Result<Option<OwnedFd>> {
        // Before Linux 5.16 a filter otherwise turns on a costly speculation barrier.
        let mut flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        if self.watched || !self.namespaces {
            flags |= libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            if self.wait_killable && super::probe::wait_killable() {
                flags |= libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
            }
        }
        load(&self.program(), flags)
    }

    /// The rules in force, sorted by number.
    pub fn calls(&self) -> Vec<&'static CallRule> {
        let shared = !self.namespaces;
        let applies = |call: &&CallRule| match call.applies {
            Applies::Always => true,
            Applies::Watched => self.watched,
            Applies::Shared => shared,
            Applies::WatchedOrShared => self.watched || shared,
            Applies::UnscopedSignals => shared && !self.signals_scoped,
        };
        let mut calls: Vec<_> = calls::all().filter(applies).collect();
        calls.sort_by_key(|call| call.number);
        calls.dedup_by_key(|call| call.number);
        calls
    }

    fn action(&self, call: &CallRule) -> u32 {
        match call.kind {
            Kind::Silent(errno) => SECCOMP_RET_ERRNO | errno as u32,
            Kind::Refused { errno, .. } if !self.watched => SECCOMP_RET_ERRNO | errno as u32,
            _ => SECCOMP_RET_USER_NOTIF,
        }
    }

    fn program(&self) -> Vec<sock_filter> {
        let foreign = ret(self.action(&FOREIGN));
        let mut program = vec![
            load_word(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, ARCH, 1, 0),
            foreign,
            load_word(offset_of!(seccomp_data, nr)),
            jump(BPF_JGE, FIRST_FOREIGN, 0, 1),
            foreign,
            jump(BPF_JGE, FIRST_UNKNOWN, 0, 1),
            ret(SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        ];
        program.extend(self.search(&self.calls()));
        program
    }

    /// A binary search: the kernel runs the filter for every number as it installs it, and then
    /// for every call that is not always allowed.
    fn search(&self, calls: &[&CallRule]) -> Vec<sock_filter> {
        let mut code = Vec::new();
        if calls.len() <= 8 {
            for call in calls {
                let mut body: Vec<_> = call.unless.iter().flat_map(|all| allow_if(all)).collect();
                body.push(ret(self.action(call)));
                code.push(jump(BPF_JEQ, call.number as u32, 0, body.len() as u8));
                code.extend(body);
            }
            code.push(ret(SECCOMP_RET_ALLOW));
        } else {
            let (low, high) = calls.split_at(calls.len() / 2);
            let low = self.search(low);
            code.push(jump(BPF_JGE, high[0].number as u32, 0, 1));
            code.push(jump(BPF_JA, low.len() as u32, 0, 0));
            code.extend(low);
            code.extend(self.search(high));
        }
        code
    }
}

/// Allows the call if all `tests` hold, and else goes on after this code.
fn allow_if(tests: &[ArgTest]) -> Vec<sock_filter> {
    tests.iter().rfold(vec![ret(SECCOMP_RET_ALLOW)], |rest, test| {
        let past = rest.len() as u8;
        let (if_equal, otherwise) = if test.equal { (0, past) } else { (past, 0) };
        let mut code = vec![load_word(offset_of!(seccomp_data, args) + 8 * test.arg)];
        code.extend((test.mask != !0).then(|| instruction(BPF_ALU | BPF_AND, test.mask)));
        code.push(jump(BPF_JEQ, test.value, if_equal, otherwise));
        code.extend(rest);
        code
    })
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load_word(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..instruction(BPF_JMP | test, k) }
}

pub(super) fn ret(action: u32) -> sock_filter {
    instruction(BPF_RET, action)
}

/// Makes `socket` drop all that it receives, for good.
pub fn deafen(socket: BorrowedFd) -> io::Result<()> {
    fn set<T>(socket: BorrowedFd, option: libc::c_int, value: &T) -> nix::Result<libc::c_int> {
        let (fd, size) = (socket.as_raw_fd(), size_of::<T>() as libc::socklen_t);
        let value = std::ptr::from_ref(value).cast();
        // SAFETY: the kernel only reads `value`, and the program that it may point to.
        nix::errno::Errno::result(unsafe {
            libc::setsockopt(fd, libc::SOL_SOCKET, option, value, size)
        })
    }
    let mut drop_all = [ret(0)];
    set(
        socket,
        libc::SO_ATTACH_FILTER,
        &libc::sock_fprog { len: 1, filter: drop_all.as_mut_ptr() },
    )?;
    set(socket, libc::SO_LOCK_FILTER, &1)?;
    Ok(())
}

pub(super) fn load(program: &[sock_filter], flags: c_ulong) -> io::Result<Option<OwnedFd>> {
    rustix::thread::set_no_new_privs(true)?;
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads `program` and its instructions, which outlive the call.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    let fd = nix::errno::Errno::result(result)? as i32;
    if flags & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER == 0 {
        return Ok(None);
    }
    // SAFETY: with that flag the result is a new descriptor that nothing else owns.
    Ok(Some(unsafe { OwnedFd::from_raw_fd(fd) }))
}

impl CallRule {
    /// The rule among `calls`, as [`Filter::calls`] gives them, that catches `syscall`.
    pub fn find(calls: &[&'static Self], syscall: &Syscall) -> Option<&'static Self> {
        if syscall.number == FOREIGN.number {
            return Some(&FOREIGN);
        }
        let call = calls[calls.binary_search_by_key(&syscall.number, |call| call.number).ok()?];
        let passes = |all: &&[ArgTest]| all.iter().all(|test| test.holds(&syscall.args));
        (!call.unless.iter().any(passes)).then_some(call)
    }
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;
    use nix::sys::ptrace::{Options, seize};
    use nix::unistd::Pid;

    use super::*;

    #[test]
    fn with_the_supervisor_dead_what_it_would_decide_fails() {
        let trace_nobody = || seize(Pid::from_raw(i32::MAX), Options::empty());
        assert_eq!(trace_nobody(), Err(Errno::ESRCH));
        let orphaned = move || {
            drop(Filter::new(true, true).install().unwrap());
            assert_eq!(trace_nobody(), Err(Errno::ENOSYS));
            assert_eq!(std::fs::File::open("/").unwrap_err().raw_os_error(), Some(libc::ENOSYS));
            // A new listener would get the calls in the supervisor's place.
            let takeover = Filter::new(true, true).install();
            assert_eq!(takeover.unwrap_err().raw_os_error(), Some(libc::ENOSYS));
        };
        std::thread::spawn(orphaned).join().unwrap();
    }
}
