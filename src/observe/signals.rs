//! Resumes tracees so that a signal does no more to them than it would unwatched.
//!
//! A signal takes back a watched call that has not yet reached the supervisor, and a handler would
//! then see it fail with EINTR, which an `open` or `mkdir` never does. Such a signal is put off: it
//! is blocked, the kernel queues it again and repeats the call, and it is unblocked as the call ends.
//!
//! A tracee is also woken by signals that it ignores, which fails `epoll_wait` and its like.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::fs::OFlags;

use super::desk::INTERRUPTS;
use super::resolve::Links;
use super::supervisor::{Caught, Supervisor};
use super::{intent, sockets};
use crate::sys::procfs::{Status, bit, descriptor_flags};
use crate::sys::trace::{Call, FileCall, Kind, Stop, Syscall, Tracee};

const IGNORED_BY_DEFAULT: u64 =
    bit(libc::SIGCHLD) | bit(libc::SIGURG) | bit(libc::SIGWINCH) | bit(libc::SIGCONT);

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

pub struct Signals<'a> {
    supervisor: &'a Supervisor,
    put_off: HashMap<Tracee, PutOff>,
    repeated: HashMap<Tracee, Repeated>,
}

impl<'a> Signals<'a> {
    pub fn new(supervisor: &'a Supervisor) -> Self {
        Self { supervisor, put_off: HashMap::default(), repeated: HashMap::default() }
    }

    pub fn resume(&mut self, tracee: Tracee, stop: Stop) {
        let mut put_off = self.put_off.remove(&tracee);
        match stop {
            Stop::Exited(_) | Stop::Killed(_) => {
                self.repeated.remove(&tracee);
                return;
            }
            Stop::Executed { former } if former != tracee => put_off = self.put_off.remove(&former),
            Stop::Syscall => {
                if let Some(put_off) = put_off.take_if(|put_off| !put_off.in_call) {
                    self.put_off.insert(tracee, PutOff { in_call: true, ..put_off });
                    return tracee.step(0);
                }
            }
            Stop::Signal(signal) if self.must_wait(tracee, signal) => {
                let now = tracee.blocked().unwrap_or(0);
                tracee.set_blocked(now | bit(signal));
                let blocked = put_off.map_or(now, |earlier| earlier.blocked);
                self.put_off.insert(tracee, PutOff { blocked, in_call: false });
                return tracee.step(signal);
            }
            Stop::Signal(signal) => tracee.revise_eintr(|call| self.revise(tracee, signal, call)),
            _ => {}
        }
        if let Some(put_off) = put_off {
            tracee.set_blocked(put_off.blocked);
        }
        match stop {
            Stop::Suspended => tracee.listen(),
            Stop::Signal(signal) => tracee.resume(signal),
            _ => tracee.resume(0),
        }
    }

    /// Whether a handler for `signal` would fail a call that only the watching made interruptible.
    fn must_wait(&self, tracee: Tracee, signal: i32) -> bool {
        let (supervisor, tid) = (self.supervisor, tracee.0);
        let Some(syscall) = tracee.interrupted() else { return false };
        let Some(call) = Call::find(&supervisor.calls, &syscall) else { return false };
        if Status::of(tid).is_none_or(|status| status.caught & bit(signal) == 0) {
            return false;
        }
        // The same registers may belong to an earlier call of a loop, so this alone proves little.
        let latest = supervisor.processes.with_thread(tid, |thread| thread.latest).flatten();
        let latest = latest.filter(|latest| latest.syscall == syscall);
        if latest.is_some_and(|latest| latest.held) && INTERRUPTS & bit(signal) != 0 {
            return false;
        }
        // A call that can block by itself keeps its EINTR.
        match call.kind {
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
                let Some(process) = supervisor.processes.known(tid) else { return false };
                let caught = Caught { id: 0, tid, syscall, call, process };
                !intent::waits_on_fifo(supervisor, &mut Links::default(), &caught, open)
            }
            _ => true,
        }
    }

    /// What becomes of a call that `signal` failed with EINTR: see [`Tracee::revise_eintr`].
    fn revise(&mut self, tracee: Tracee, signal: i32, syscall: Syscall) -> Option<bool> {
        let status = Status::of(tracee.0)?;
        if (status.ignored | IGNORED_BY_DEFAULT & !status.caught) & bit(signal) == 0 {
            return None;
        }
        // A repeated wait starts its timeout afresh, so a stream of signals must not renew it for ever.
        let Some(timeout) = epoll_timeout(&syscall) else { return Some(true) };
        let now = Instant::now();
        let earlier = self.repeated.remove(&tracee);
        let earlier = earlier.filter(|wait| wait.syscall == syscall && now - wait.latest < timeout);
        let first = earlier.map_or(now, |wait| wait.first);
        let again = now - first < timeout;
        if again {
            self.repeated.insert(tracee, Repeated { syscall, first, latest: now });
        }
        Some(again)
    }
}

fn epoll_timeout(syscall: &Syscall) -> Option<Duration> {
    let is_epoll = syscall.number == libc::SYS_epoll_pwait;
    #[cfg(target_arch = "x86_64")]
    let is_epoll = is_epoll || syscall.number == libc::SYS_epoll_wait;
    let milliseconds = u64::try_from(syscall.args[3] as i32).ok().filter(|_| is_epoll);
    milliseconds.map(Duration::from_millis)
}
