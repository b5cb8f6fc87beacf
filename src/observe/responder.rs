//! Answers intercepted calls. A denial is recorded before the process learns of it.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::io::Errno;

use super::intercepted::InterceptedCall;
use super::workers::WorkerPool;
use crate::event::meta::Denial;
use crate::event::{Body, Bus};
use crate::policy::{Access, Refusal};
use crate::sys::trace::{Answer, Listener};

pub struct Responder {
    listener: Arc<Listener>,
    workers: Arc<WorkerPool>,
    bus: Bus,
    /// The host pid of the process that got the latest answer.
    last_answered: AtomicU32,
}

impl Responder {
    pub fn new(listener: Arc<Listener>, workers: Arc<WorkerPool>, bus: Bus) -> Arc<Self> {
        Arc::new(Self { listener, workers, bus, last_answered: AtomicU32::new(0) })
    }

    pub fn answer(&self, call: &InterceptedCall, answer: Answer) {
        let send = || self.listener.answer(call.id, answer);
        // An answer pulls its process onto this core. For a parallel build, whose processes call in
        // turn, that would put all of them on one core.
        let pid = call.process.host_pid.0;
        if self.last_answered.swap(pid, Ordering::Relaxed) == pid || self.workers.one_per_caller() {
            send()
        } else {
            self.listener.without_sync_wake_up(send)
        }
    }

    pub fn fail(&self, call: &InterceptedCall, errno: Errno) {
        self.answer(call, Answer::Fail(errno));
    }

    /// Whether the call still waits for its answer.
    pub fn is_waiting(&self, call: &InterceptedCall) -> bool {
        self.listener.is_waiting(call.id)
    }

    /// Ends an open with `file` as its result.
    pub fn return_file(&self, call: &InterceptedCall, file: OwnedFd, cloexec: bool) {
        let added = self.listener.add_fd(call.id, file.as_fd(), None, cloexec);
        // The guard acts on the file's last close, which must be the process's.
        drop(file);
        self.answer(call, added.map_or_else(Answer::Fail, |fd| Answer::Return(fd.into())));
    }

    /// Ends a call that returns two descriptors in the array at `address`.
    pub fn return_pair(
        &self,
        call: &InterceptedCall,
        files: [OwnedFd; 2],
        address: u64,
        cloexec: bool,
    ) {
        let add = |file: &OwnedFd| self.listener.add_fd(call.id, file.as_fd(), None, cloexec);
        let numbers = files.iter().map(|file| add(file).map(i32::to_ne_bytes));
        // The descriptors are added only while the call waits, so `tid` is still its caller.
        let written = Result::<Vec<_>, _>::from_iter(numbers).and_then(|numbers| {
            crate::sys::trace::write_memory(call.tid, address, numbers.as_flattened())
        });
        self.answer(call, written.map_or_else(Answer::Fail, |()| Answer::Return(0)));
    }

    /// Puts `file` in the place of the caller's descriptor `fd`. The call goes on waiting.
    pub fn replace_fd(
        &self,
        call: &InterceptedCall,
        fd: i32,
        file: &OwnedFd,
        cloexec: bool,
    ) -> Result<(), Errno> {
        self.listener.add_fd(call.id, file.as_fd(), Some(fd), cloexec).map(drop)
    }

    /// Records an event of the calling process.
    pub fn emit(&self, call: &InterceptedCall, body: Body) {
        self.emit_by(call.process.proc.clone(), body);
    }

    pub fn emit_by(&self, proc: crate::event::Proc, body: Body) {
        self.bus.emit(body.by(proc));
    }

    /// Records the denial, and then fails the call.
    pub fn deny_path(
        &self,
        call: &InterceptedCall,
        path: &Path,
        access: Access,
        refusal: &Refusal,
        errno: Errno,
    ) {
        // The host has the file, so the process meant to write it. It only looked missing inside.
        let access =
            if access == Access::Create && path.is_file() { Access::Write } else { access };
        self.emit(call, super::call::denial(path, access, refusal, false));
        self.fail(call, errno);
    }

    /// Records a `syscall_denial`, and then fails the call.
    pub fn deny_syscall(&self, call: &InterceptedCall, errno: Errno, rule: &str, expected: bool) {
        let denial = Denial {
            syscall: Some(call.rule.name().into()),
            rule: rule.into(),
            expected,
            ..Denial::default()
        };
        self.emit(call, Body::SyscallDenial(denial));
        self.fail(call, errno);
    }

    /// Denies a call whose path cannot be read, since that could be any path.
    pub fn deny_unreadable(&self, call: &InterceptedCall, cause: Errno) {
        let (errno, rule) = match cause {
            Errno::PERM => (Errno::ACCESS, "no unreadable programs under full observation"),
            _ => (cause, "no paths over 4,096 bytes under full observation"),
        };
        self.deny_syscall(call, errno, rule, false);
    }
}
