//! Keeps signals and changes of priority inside a sandbox that shares the host's processes.
//!
//! The target is in a register, which the caller cannot change, so the call may go on after the check.

use nix::unistd::{Pid, getpgid};
use rustix::io::Errno;

use super::supervisor::{Caught, Supervisor};
use crate::sys::trace::{Answer, Target};
use crate::sys::{HostPid, procfs};

impl Supervisor {
    pub fn reach(&self, caught: &Caught, target: Target) {
        let allowed = match target {
            Target::Pid(index) => self.stays_inside(caught, caught.int(index)),
            Target::Which(process) => {
                caught.int(0) == process && self.stays_inside(caught, caught.int(1))
            }
            Target::Owner => {
                caught.int(1) == libc::F_SETOWN
                    && (caught.int(2) == 0 || self.stays_inside(caught, caught.int(2)))
            }
        };
        if allowed {
            return self.answer(caught, Answer::Continue);
        }
        let only_asks = caught.call.number == libc::SYS_kill && caught.int(1) == 0;
        self.refuse_call(
            caught,
            Errno::PERM,
            "no reaching processes outside the sandbox",
            only_asks,
        );
    }

    /// Whether all that `kill` would mean by `pid` is inside, or does not exist.
    fn stays_inside(&self, caught: &Caught, pid: i32) -> bool {
        let inside = |pid| self.processes.is_inside(pid) != Some(false);
        let group_of = |pid: HostPid| getpgid(Some(pid.into())).ok();
        let group = match pid {
            1.. => return inside(HostPid(pid as u32)),
            -1 | i32::MIN => return false,
            0 => group_of(caught.tid),
            _ => Some(Pid::from_raw(-pid)),
        };
        procfs::processes().filter(|pid| group_of(*pid) == group).all(inside)
    }
}
