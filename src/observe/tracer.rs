//! Follows every process and thread with ptrace, which alone gives the exact tree.

use std::io;
use std::sync::mpsc::Sender;

use foldhash::HashSet;

use super::signals::Signals;
use super::supervisor::Supervisor;
use crate::event::Body;
use crate::event::meta::{ChildExited, QuotaExceeded};
use crate::policy::Limits;
use crate::sys::HostPid;
use crate::sys::trace::{Stop, Tracee};

struct Tracer<'a> {
    supervisor: &'a Supervisor,
    limits: &'a Limits,
    /// Threads that reported before their parent announced them.
    early: HashSet<Tracee>,
    /// The quotas whose breach has been recorded.
    exceeded: HashSet<&'static str>,
}

/// Traces `pid` and its descendants until none is left. `seized` learns whether that could begin.
pub fn run(
    pid: HostPid,
    supervisor: &Supervisor,
    limits: &Limits,
    seized: &Sender<io::Result<()>>,
) -> io::Result<()> {
    let processes = &supervisor.processes;
    let result = Tracee(pid).seize().inspect(|()| processes.started(pid));
    let _ = seized.send(result.map_err(|error| io::Error::other(format!("ptrace: {error}"))));

    let mut tracer =
        Tracer { supervisor, limits, early: HashSet::default(), exceeded: HashSet::default() };
    let mut signals = Signals::new(supervisor);
    while let Some((tracee, stop)) = Tracee::wait()? {
        let ended = |code, signaled| ChildExited { exit_code: Some(code), signaled };
        if matches!(stop, Stop::Exited(_) | Stop::Killed(_)) && processes.known(tracee.0).is_none()
        {
            // Killed before it ran or was announced.
            tracer.early.insert(tracee);
        }
        match stop {
            Stop::Exited(code) => processes.exited(tracee.0, ended(code, false)),
            Stop::Killed(signal) => processes.exited(tracee.0, ended(128 + signal, true)),
            // Whichever of the two reports comes first, the parent still waits at its own, so
            // `/proc` names it and not the reaper.
            Stop::Spawned(child) if !tracer.early.remove(&child) => tracer.adopt(child),
            Stop::Other | Stop::Suspended if processes.known(tracee.0).is_none() => {
                tracer.early.insert(tracee);
                tracer.adopt(tracee);
            }
            Stop::Executed { former } => processes.executed(tracee.0, former.0),
            Stop::Signal(libc::SIGXFSZ) => tracer.exceed(tracee, "disk", limits.disk),
            Stop::Signal(libc::SIGXCPU) => tracer.exceed(tracee, "cpu-time", limits.cpu_time),
            _ => {}
        }
        signals.resume(tracee, stop);
    }
    Ok(())
}

impl Tracer<'_> {
    /// Follows a new thread. The kernel fails a fork at the quota without a word, so reaching it
    /// is recorded here. The reaper counts too, and for root it holds the quota itself.
    fn adopt(&mut self, tracee: Tracee) {
        let processes = &self.supervisor.processes;
        processes.started(tracee.0);
        let reached = |limit: &u64| {
            processes.count() as u64 + 1 >= *limit && !rustix::process::getuid().is_root()
        };
        self.exceed(tracee, "max-procs", self.limits.max_procs.filter(reached));
    }

    fn exceed(&mut self, tracee: Tracee, quota: &'static str, limit: Option<u64>) {
        if let Some(limit) = limit.filter(|_| self.exceeded.insert(quota)) {
            let event = QuotaExceeded { quota: quota.into(), limit, used: limit, host: None };
            let proc = self.supervisor.processes.known(tracee.0).map(|known| known.proc.clone());
            self.supervisor.bus.emit(Body::QuotaExceeded(event).by(proc));
        }
    }
}
