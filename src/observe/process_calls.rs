//! Keeps signals and changes of priority inside a sandbox that shares the host's processes.
//!
//! The target is in a register, which the caller cannot change, so the call may go on after the
//! check.

use nix::unistd::{Pid, getpgid};
use rustix::io::Errno;

use super::intercepted::InterceptedCall;
use super::processes::Processes;
use super::responder::Responder;
use crate::sys::trace::{Answer, Target};
use crate::sys::{HostPid, procfs};

pub fn handle(
    responder: &Responder,
    processes: &Processes,
    call: &InterceptedCall,
    target: Target,
) {
    let allowed = match target {
        Target::Pid(index) => stays_inside(processes, call, call.int(index)),
        Target::Which(process) => {
            call.int(0) == process && stays_inside(processes, call, call.int(1))
        }
        Target::Owner => {
            call.int(1) == libc::F_SETOWN
                && (call.int(2) == 0 || stays_inside(processes, call, call.int(2)))
        }
    };
    if allowed {
        return responder.answer(call, Answer::Continue);
    }
    // Signal 0 only tests whether a process exists.
    let only_asks = call.rule.number == libc::SYS_kill && call.int(1) == 0;
    responder.deny_syscall(
        call,
        Errno::PERM,
        "no reaching processes outside the sandbox",
        only_asks,
    );
}

/// Whether every process that `pid` selects, as `kill` reads it, is inside or does not exist.
fn stays_inside(processes: &Processes, call: &InterceptedCall, pid: i32) -> bool {
    let inside = |pid| processes.is_inside(pid) != Some(false);
    let group_of = |pid: HostPid| getpgid(Some(pid.into())).ok();
    let group = match pid {
        1.. => return inside(HostPid(pid as u32)),
        -1 | i32::MIN => return false,
        0 => group_of(call.tid),
        _ => Some(Pid::from_raw(-pid)),
    };
    procfs::processes().filter(|pid| group_of(*pid) == group).all(inside)
}
