//! `partial` observation: looks at `/proc` now and then. It traces nothing, so debuggers work
//! inside, and it misses whatever begins and ends between two looks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::processes::Processes;
use crate::event::meta::ChildExited;
use crate::sys::HostPid;
use crate::sys::procfs::{self, Status};

const INTERVAL: Duration = Duration::from_millis(100);

pub struct Poller {
    processes: Arc<Processes>,
    /// Each process of the sandbox with its auxiliary vector, which a fork copies and an exec
    /// renews.
    inside: BTreeMap<HostPid, Option<Vec<u8>>>,
}

impl Poller {
    pub fn new(processes: Arc<Processes>, command: HostPid) -> Self {
        processes.started(command);
        let inside = BTreeMap::from([(command, image(command))]);
        Self { processes, inside }
    }

    /// Polls until the sender of `stopped` is dropped.
    pub fn run(mut self, stopped: &Receiver<()>) {
        while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            self.poll();
        }
        self.forget_ended();
    }

    fn poll(&mut self) {
        self.forget_ended();
        for pid in self.processes.inside() {
            let before = self.inside.remove(&pid).unwrap_or_else(|| {
                self.processes.started(pid);
                self.inside.get(&Status::of(pid)?.parent)?.clone()
            });
            let now = image(pid);
            if now.is_some() && now != before {
                self.processes.executed(pid, pid);
            }
            self.inside.insert(pid, now.or(before));
        }
    }

    fn forget_ended(&mut self) {
        for (pid, _) in self.inside.extract_if(.., |pid, _| Status::of(*pid).is_none()) {
            self.processes.exited(pid, ChildExited::default());
        }
    }
}

/// The process's auxiliary vector, which changes only at an exec.
fn image(pid: HostPid) -> Option<Vec<u8>> {
    // In the middle of an exec the vector is still all zeros.
    procfs::read(pid, "auxv").filter(|vector| vector.iter().any(|byte| *byte != 0))
}
