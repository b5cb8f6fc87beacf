//! A system call that the seccomp filter has stopped.

use std::sync::Arc;

use super::processes::Process;
use super::resolve::Caller;
use crate::sys::HostPid;
use crate::sys::trace::{CallRule, Syscall};

/// A call that waits for its answer.
#[derive(Clone)]
pub struct InterceptedCall {
    /// The kernel's id of the notification.
    pub id: u64,
    pub tid: HostPid,
    pub syscall: Syscall,
    /// The row of the filter's table that caught it.
    pub rule: &'static CallRule,
    pub process: Arc<Process>,
}

impl InterceptedCall {
    pub fn caller(&self) -> Caller {
        Caller { tid: self.tid, inner_pid: self.process.inner_pid() }
    }

    /// An argument of type `int`.
    pub fn int(&self, index: usize) -> i32 {
        self.syscall.args[index] as i32
    }
}
