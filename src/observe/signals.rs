//! Resumes tracees so that a signal does no more to them than it would unwatched.
//!
//! A signal takes back a watched call that has not yet reached the supervisor, and a handler would
//! then see it fail with EINTR, which an `open` or `mkdir` never does. Such a signal is put off: it
//! is blocked, the kernel queues it again and repeats the call, and it is unblocked as the call
//! ends.
//!
//! A tracee is also woken by signals that it ignores, which fails `epoll_wait` and its like.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::fs::OFlags;

use super::intercepted::InterceptedCall;
use super::pending::INTERRUPTS;
use super::processes::Processes;
use super::resolve::{LinkCache, SandboxRoot};
use super::{intent, sockets};
use crate::sys::procfs::{Status, descriptor_flags, signal_bit};
use crate::sys::trace::{CallRule, Eintr, FileCall, Kind, Stop, Syscall, Tracee};

const IGNORED_BY_DEFAULT: u64 = signal_bit(libc::SIGCHLD)
    | signal_bit(libc::SIGURG)
    | signal_bit(libc::SIGWINCH)
    | signal_bit(libc::SIGCONT);

/// A thread that repeats a call with signals put off.
struct PutOff {
    /// The signals that it had blocked itself.
    blocked: u64,
    in_call: bool,
}

/// A wait with a timeout that was made again.
struct Repeated {
    syscall: Syscall,
    first: Instant,
    latest: Instant,
}

pub struct Signals {
    rules: Vec<&'static CallRule>,
    processes: Arc<Processes>,
    root: Arc<SandboxRoot>,
    put_off: HashMap<Tracee, PutOff>,
    repeated: HashMap<Tracee, Repeated>,
}

impl Signals {
    pub fn new(
        rules: Vec<&'static CallRule>,
        processes: Arc<Processes>,
        root: Arc<SandboxRoot>,
    ) -> Self {
        Self { rules, processes, root, put_off: HashMap::default(), repeated: HashMap::default() }
    }

    /// Forgets a thread that ends or is released, and gives it its own signal mask back.
    pub fn forget(&mut self, tracee: Tracee) {
        self.repeated.remove(&tracee);
        if let Some(put_off) = self.put_off.remove(&tracee) {
            tracee.set_blocked(put_off.blocked);
        }
    }

    /// With `to_syscall`, the thread stops again as it enters or leaves a system call.
    pub fn resume(&mut self, tracee: Tracee, stop: Stop, to_syscall: bool) {
        let mut put_off = self.put_off.remove(&tracee);
        match stop {
            Stop::Executed { former } if former != tracee => put_off = self.put_off.remove(&former),
            Stop::Syscall => {
                if let Some(put_off) = put_off.take_if(|put_off| !put_off.in_call) {
                    self.put_off.insert(tracee, PutOff { in_call: true, ..put_off });
                    return tracee.resume_to_syscall(0);
                }
            }
            Stop::Signal(signal) if self.must_wait(tracee, signal) => {
                let now = tracee.blocked().unwrap_or(0);
                tracee.set_blocked(now | signal_bit(signal));
                let blocked = put_off.map_or(now, |earlier| earlier.blocked);
                self.put_off.insert(tracee, PutOff { blocked, in_call: false });
                return tracee.resume_to_syscall(signal);
            }
            Stop::Signal(signal) => {
                tracee.override_eintr(|call| self.after_eintr(tracee, signal, call))
            }
            _ => {}
        }
        if let Some(put_off) = put_off {
            tracee.set_blocked(put_off.blocked);
        }
        let resume = if to_syscall { Tracee::resume_to_syscall } else { Tracee::resume };
        match stop {
            Stop::Suspended => tracee.listen(),
            Stop::Signal(signal) => resume(tracee, signal),
            _ => resume(tracee, 0),
        }
    }

    /// Whether a handler for `signal` would fail a call that only the watching made interruptible.
    fn must_wait(&self, tracee: Tracee, signal: i32) -> bool {
        let tid = tracee.0;
        let Some(syscall) = tracee.interrupted() else { return false };
        let Some(rule) = CallRule::find(&self.rules, &syscall) else { return false };
        if Status::of(tid).is_none_or(|status| status.caught & signal_bit(signal) == 0) {
            return false;
        }
        // The same registers may belong to an earlier call of a loop, so this alone proves little.
        let latest = self.processes.with_thread(tid, |thread| thread.latest).flatten();
        let latest = latest.filter(|latest| latest.syscall == syscall);
        if latest.is_some_and(|latest| latest.waited) && INTERRUPTS & signal_bit(signal) != 0 {
            return false;
        }
        // A call that can block by itself keeps its EINTR.
        match rule.kind {
            Kind::Connect => {
                let fd = syscall.args[0] as i32;
                let began = latest
                    .and_then(|latest| latest.socket)
                    .is_some_and(|socket| Some(socket) == sockets::inode(tid, fd));
                !began
                    || descriptor_flags(tid, fd)
                        .is_some_and(|flags| flags.contains(OFlags::NONBLOCK))
            }
            Kind::File(open @ FileCall::Open(..)) => {
                let Some(process) = self.processes.known(tid) else { return false };
                let call = InterceptedCall { id: 0, tid, syscall, rule, process };
                !intent::waits_on_fifo(&self.root, &mut LinkCache::default(), &call, open)
            }
            _ => true,
        }
    }

    /// What becomes of a call that `signal` failed with EINTR: see [`Tracee::override_eintr`].
    fn after_eintr(&mut self, tracee: Tracee, signal: i32, syscall: Syscall) -> Eintr {
        let Some(status) = Status::of(tracee.0) else { return Eintr::Keep };
        if (status.ignored | IGNORED_BY_DEFAULT & !status.caught) & signal_bit(signal) == 0 {
            return Eintr::Keep;
        }
        // A repeated wait starts its timeout afresh, so a stream of signals must not renew it for
        // ever.
        let Some(timeout) = epoll_timeout(&syscall) else { return Eintr::Restart };
        let now = Instant::now();
        let earlier = self.repeated.remove(&tracee);
        let earlier = earlier.filter(|wait| wait.syscall == syscall && now - wait.latest < timeout);
        let first = earlier.map_or(now, |wait| wait.first);
        if now - first >= timeout {
            return Eintr::TimeOut;
        }
        self.repeated.insert(tracee, Repeated { syscall, first, latest: now });
        Eintr::Restart
    }
}

fn epoll_timeout(syscall: &Syscall) -> Option<Duration> {
    let is_epoll = syscall.number == libc::SYS_epoll_pwait;
    #[cfg(target_arch = "x86_64")]
    let is_epoll = is_epoll || syscall.number == libc::SYS_epoll_wait;
    if !is_epoll {
        return None;
    }
    u64::try_from(syscall.args[3] as i32).ok().map(Duration::from_millis)
}
