//! Follows every process and thread with ptrace, which alone gives the exact tree.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use foldhash::HashSet;

use super::processes::Processes;
use super::signals::Signals;
use crate::event::meta::{ChildExited, QuotaExceeded};
use crate::event::{Body, Bus};
use crate::policy::Limits;
use crate::sys::HostPid;
use crate::sys::trace::{Stop, Tracee};

pub struct Tracer {
    processes: Arc<Processes>,
    signals: Signals,
    limits: Limits,
    bus: Bus,
    /// Threads that reported before their parent announced them.
    early: HashSet<Tracee>,
    /// The quotas whose breach has been recorded.
    exceeded: HashSet<&'static str>,
}

impl Tracer {
    pub fn new(processes: Arc<Processes>, signals: Signals, limits: Limits, bus: Bus) -> Self {
        Self {
            processes,
            signals,
            limits,
            bus,
            early: HashSet::default(),
            exceeded: HashSet::default(),
        }
    }

    /// Traces `pid` and its descendants until none is left. `seized` learns whether that could
    /// begin.
    pub fn run(mut self, pid: HostPid, seized: &Sender<io::Result<()>>) -> io::Result<()> {
        let processes = self.processes.clone();
        let result = Tracee(pid).seize().inspect(|()| processes.started(pid));
        let _ = seized.send(result.map_err(|error| io::Error::other(format!("ptrace: {error}"))));

        while let Some((tracee, stop)) = Tracee::wait()? {
            let ended = |code, signaled| ChildExited { exit_code: Some(code), signaled };
            if matches!(stop, Stop::Exited(_) | Stop::Killed(_))
                && processes.known(tracee.0).is_none()
            {
                // Killed before it ran or was announced.
                self.early.insert(tracee);
            }
            match stop {
                Stop::Exited(code) => processes.exited(tracee.0, ended(code, false)),
                Stop::Killed(signal) => processes.exited(tracee.0, ended(128 + signal, true)),
                // The parent reports the fork and the child its first stop, in either order. The
                // parent is still stopped at the first of them, so `/proc` names it and not the
                // reaper.
                Stop::Spawned(child) if !self.early.remove(&child) => self.adopt(child),
                Stop::Other | Stop::Suspended if processes.known(tracee.0).is_none() => {
                    self.early.insert(tracee);
                    self.adopt(tracee);
                }
                Stop::Executed { former } => processes.executed(tracee.0, former.0),
                Stop::Signal(libc::SIGXFSZ) => self.exceed(tracee, "disk", self.limits.disk),
                Stop::Signal(libc::SIGXCPU) => {
                    self.exceed(tracee, "cpu-time", self.limits.cpu_time)
                }
                _ => {}
            }
            self.signals.resume(tracee, stop);
        }
        Ok(())
    }

    /// Follows a new thread, and records it if that reaches `max-procs`, since the kernel does not
    /// report the fork that it then fails. The `+ 1` is the reaper. For root, the reaper enforces
    /// and reports this quota itself.
    fn adopt(&mut self, tracee: Tracee) {
        let processes = &self.processes;
        processes.started(tracee.0);
        let reached = |limit: &u64| {
            processes.count() as u64 + 1 >= *limit && !rustix::process::getuid().is_root()
        };
        self.exceed(tracee, "max-procs", self.limits.max_procs.filter(reached));
    }

    /// Records that a quota with a `limit` was reached, the first time only.
    fn exceed(&mut self, tracee: Tracee, quota: &'static str, limit: Option<u64>) {
        if let Some(limit) = limit
            && self.exceeded.insert(quota)
        {
            let event = QuotaExceeded { quota: quota.into(), limit, used: limit, host: None };
            let proc = self.processes.known(tracee.0).map(|known| known.proc.clone());
            self.bus.emit(Body::QuotaExceeded(event).by(proc));
        }
    }
}
