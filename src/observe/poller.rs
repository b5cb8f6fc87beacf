//! Follows processes that vetto does not trace, by looking at `/proc`: all of them under `partial`
//! observation, and those that a debugger took over under `full`. It misses whatever begins and
//! ends between two looks.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::processes::Processes;
use crate::event::meta::ChildExited;
use crate::sys::process::exit_status;
use crate::sys::procfs::{self, Status};
use crate::sys::trace::Ended;
use crate::sys::{HostPid, lock};

const INTERVAL: Duration = Duration::from_millis(100);
/// Processes beyond this many get no pidfd, so that vetto does not run out of descriptors.
const MAX_PIDFDS: usize = 128;

pub struct Poller {
    processes: Arc<Processes>,
    threads: Mutex<Threads>,
}

type Threads = BTreeMap<HostPid, Polled>;

struct Polled {
    /// The auxiliary vector, which a fork copies and an exec renews.
    image: Option<Vec<u8>>,
    /// Gives the exit code, where the kernel keeps it.
    pidfd: Option<OwnedFd>,
}

impl Poller {
    pub fn new(processes: Arc<Processes>) -> Arc<Self> {
        Arc::new(Self { processes, threads: Mutex::default() })
    }

    /// Looks at the whole sandbox until the sender of `stopped` is dropped.
    pub fn run(&self, stopped: &Receiver<()>) {
        while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            self.forget_ended();
            self.processes.inside().into_iter().for_each(|pid| self.look_at(pid));
        }
    }

    /// Follows a thread whose start and program are already recorded.
    pub fn take_over(&self, tid: HostPid) {
        self.insert(&mut lock(&self.threads), tid, image(tid));
    }

    /// Records the thread's start if it is new, and its program if that has changed.
    pub fn look_at(&self, tid: HostPid) {
        let mut threads = lock(&self.threads);
        let is_new =
            |tid: &HostPid| *tid != self.processes.reaper && self.processes.known(*tid).is_none();
        let (mut unknown, mut next) = (Vec::new(), tid);
        while is_new(&next)
            && let Some(status) = Status::of(next)
        {
            let creator = if status.tgid == next { status.parent } else { status.tgid };
            unknown.push((next, creator));
            next = creator;
        }
        for (tid, creator) in unknown.into_iter().rev() {
            self.processes.started(tid);
            let inherited = threads.get(&creator).map(|polled| polled.image.clone());
            self.insert(&mut threads, tid, inherited.unwrap_or_else(|| image(creator)));
            self.note_exec(&mut threads, tid);
        }
        self.note_exec(&mut threads, tid);
    }

    /// Records the programs and exits of the threads that are followed already.
    pub fn look_at_known(&self) {
        self.forget_ended();
        let mut threads = lock(&self.threads);
        for tid in Vec::from_iter(threads.keys().copied()) {
            self.note_exec(&mut threads, tid);
        }
    }

    pub fn forget_ended(&self) {
        let mut threads = lock(&self.threads);
        for (tid, polled) in threads.extract_if(.., |tid, _| Status::of(*tid).is_none()) {
            let status = polled.pidfd.and_then(|pidfd| exit_status(pidfd.as_fd()));
            let how = status.map_or_else(ChildExited::default, |it| exit_event(Ended::from(it)));
            self.processes.exited(tid, how);
        }
    }

    fn insert(&self, threads: &mut Threads, tid: HostPid, image: Option<Vec<u8>>) {
        let pid = if threads.len() < MAX_PIDFDS { Pid::from_raw(tid.0 as i32) } else { None };
        let pidfd = pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        threads.insert(tid, Polled { image, pidfd });
        self.processes.with_thread(tid, |thread| thread.polled = true);
    }

    fn note_exec(&self, threads: &mut Threads, tid: HostPid) {
        if let Some(polled) = threads.get_mut(&tid)
            && self.processes.known(tid).is_some_and(|process| process.host_pid == tid)
            && let now @ Some(_) = image(tid)
            && now != polled.image
        {
            polled.image = now;
            self.processes.executed(tid, tid);
        }
    }
}

pub fn exit_event(Ended { code, signaled }: Ended) -> ChildExited {
    ChildExited { exit_code: Some(code), signaled }
}

/// The process's auxiliary vector, which changes only at an exec.
fn image(pid: HostPid) -> Option<Vec<u8>> {
    // In the middle of an exec the vector is still all zeros.
    procfs::read(pid, "auxv").filter(|vector| vector.iter().any(|byte| *byte != 0))
}
