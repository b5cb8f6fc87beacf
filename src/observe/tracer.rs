//! Follows every process and thread with ptrace, which alone gives the exact tree.
//!
//! A thread is released just before it ends. Its parent could otherwise see the end on a pidfd, and
//! yet have nothing to reap until vetto has.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use foldhash::{HashMap, HashSet};

use super::guard_hooks::GuardHooks;
use super::handover::{Handover, Release};
use super::hooks::Done;
use super::poller::{Poller, exit_event};
use super::processes::Processes;
use super::signals::Signals;
use crate::event::meta::QuotaExceeded;
use crate::event::{Body, Bus};
use crate::policy::Limits;
use crate::sys::HostPid;
use crate::sys::trace::{Stop, Tracee, WaitWaker};

pub struct Tracer {
    processes: Arc<Processes>,
    poller: Arc<Poller>,
    releases: Receiver<Release>,
    /// Threads that a debugger wants, with the calls that wait for their release.
    wanted: HashMap<Tracee, Vec<Done<()>>>,
    signals: Signals,
    guard_hooks: Option<GuardHooks>,
    limits: Limits,
    bus: Bus,
    /// Threads that reported before their parent announced them.
    early: HashSet<Tracee>,
    /// The quotas whose breach has been recorded.
    exceeded: HashSet<&'static str>,
}

impl Tracer {
    pub fn new(
        processes: Arc<Processes>,
        poller: Arc<Poller>,
        releases: Receiver<Release>,
        signals: Signals,
        guard_hooks: Option<GuardHooks>,
        limits: Limits,
        bus: Bus,
    ) -> Self {
        Self {
            processes,
            poller,
            releases,
            wanted: HashMap::default(),
            signals,
            guard_hooks,
            limits,
            bus,
            early: HashSet::default(),
            exceeded: HashSet::default(),
        }
    }

    /// Traces `pid` and its descendants until none is left. `seized` learns whether that could
    /// begin.
    pub fn run(
        mut self,
        pid: HostPid,
        handover: &Handover,
        seized: &Sender<io::Result<()>>,
    ) -> io::Result<()> {
        let result = WaitWaker::new().and_then(|waker| {
            handover.waker.get_or_init(|| waker);
            Tracee(pid).seize().inspect(|()| self.processes.started(pid))
        });
        let _ = seized.send(result.map_err(|error| io::Error::other(format!("ptrace: {error}"))));
        loop {
            while let Ok(release) = self.releases.try_recv() {
                self.want(release);
            }
            match Tracee::wait() {
                Ok(Some((tracee, stop))) => self.handle(tracee, stop),
                Ok(None) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn want(&mut self, Release { tracee, is_caller, done }: Release) {
        if tracee.interrupt() {
            let waiting = self.wanted.entry(tracee).or_default();
            if is_caller { done(()) } else { waiting.push(done) }
        }
    }

    fn handle(&mut self, tracee: Tracee, stop: Stop) {
        match stop {
            Stop::Exiting(_) if !tracee.detach() => return,
            Stop::Exiting(how) | Stop::Exited(how) => {
                if self.processes.known(tracee.0).is_none() {
                    // Killed before it ran or was announced.
                    self.early.insert(tracee);
                }
                self.wanted.remove(&tracee);
                self.signals.forget(tracee);
                self.guard_hooks.iter_mut().for_each(|guards| guards.forget(tracee));
                return self.processes.exited(tracee.0, exit_event(how));
            }
            // The parent reports the fork and the child its first stop, in either order. The parent
            // is still stopped at the first of them, so `/proc` names it and not the reaper.
            Stop::Spawned(child) if !self.early.remove(&child) => self.adopt(child),
            Stop::Other | Stop::Suspended if self.processes.known(tracee.0).is_none() => {
                self.early.insert(tracee);
                self.adopt(tracee);
            }
            Stop::Executed { former } => {
                if former != tracee {
                    self.wanted.remove(&former);
                }
                self.processes.executed(tracee.0, former.0);
            }
            Stop::Signal(libc::SIGXFSZ) => self.exceed(tracee, "disk", self.limits.disk),
            Stop::Signal(libc::SIGXCPU) => self.exceed(tracee, "cpu-time", self.limits.cpu_time),
            _ => {}
        }
        if self.wanted.contains_key(&tracee) {
            if matches!(stop, Stop::Other | Stop::Suspended) {
                return self.release(tracee);
            }
            // Any stop uses the interruption up.
            tracee.interrupt();
        }
        let is_guard = self.guard_hooks.as_mut().is_some_and(|it| it.follow(tracee, stop));
        self.signals.resume(tracee, stop, is_guard);
    }

    fn release(&mut self, tracee: Tracee) {
        self.signals.forget(tracee);
        self.poller.take_over(tracee.0);
        tracee.detach();
        self.wanted.remove(&tracee).into_iter().flatten().for_each(|done| done(()));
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
