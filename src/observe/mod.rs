//! Watches a sandbox: its processes, the files that they use, and what they are refused.
//!
//! Under `full` observation, the [`tracer`] thread follows the processes, and the [`supervisor`]'s
//! [`workers`] receive the calls that the seccomp filter intercepts. Each kind of call has a
//! handler ([`file_calls`], [`socket_calls`], [`process_calls`]), which answers through the
//! [`responder`]. A call that must wait goes to [`pending`], so that no other call waits behind it.
//! A debugger inside gets its processes from the tracer through the [`handover`].
//!
//! `partial` only polls ([`poller`]). Where there are no namespaces, connections go through the
//! supervisor at every level.

mod activity;
mod arguments;
mod call;
mod change;
mod denial;
mod file_calls;
mod guard_hooks;
mod handover;
mod hooks;
mod host_tmp;
mod intent;
mod intercepted;
mod operands;
mod pending;
mod poller;
mod process_calls;
mod processes;
mod recent;
mod resolve;
mod responder;
mod setup;
mod signals;
mod socket_calls;
mod sockets;
mod supervisor;
mod terminals;
mod threads;
mod tracer;
mod unmounted;
mod workers;

use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

pub use call::{Call, Guarded, Ruling};
pub use change::{Change, Effect, SlowWork};
pub use hooks::{Done, Hooks};
pub use host_tmp::HostTmp;
pub use setup::{Sandboxed, Setup};
pub use sockets::Sockets;

use crate::policy::Observation;
use crate::redact::Redactor;
use crate::sys::trace::Listener;
use crate::sys::{InnerPid, lock};
use guard_hooks::GuardHooks;
use handover::Handover;
use poller::Poller;
use processes::Processes;
use resolve::SandboxRoot;
use signals::Signals;
use supervisor::Supervisor;
use threads::ThreadSpawner;
use tracer::Tracer;

/// How long the last exits may take to arrive. Only a process that cannot be killed uses it up.
const LAST_EXITS: Duration = Duration::from_secs(2);

pub struct Observer {
    processes: Arc<Processes>,
    poller: Arc<Poller>,
    sockets: Sockets,
    redactor: Redactor,
    watcher: Mutex<Option<ProcessWatcher>>,
}

/// Looks up the redacted arguments of a process, by its pid inside.
#[derive(Clone)]
pub struct Arguments {
    processes: Arc<Processes>,
    redactor: Redactor,
}

impl Arguments {
    pub fn of(&self, pid: InnerPid) -> Option<Vec<String>> {
        Some(self.redactor.redact_args(&self.processes.argv(pid)?))
    }
}

/// The thread of the tracer or the poller.
struct ProcessWatcher {
    /// Dropped to stop the poller.
    stop: mpsc::Sender<()>,
    /// Says whether the tracer could attach, and closes as the thread ends.
    reports: mpsc::Receiver<io::Result<()>>,
}

impl Observer {
    /// Begins to watch. The command may run once this has returned.
    pub fn start(sandbox: Sandboxed, setup: Setup) -> io::Result<Self> {
        let Sandboxed { pid, filter, listener } = sandbox;
        let processes = Arc::new(Processes::new(pid, &setup)?);
        let sockets = Sockets::new(processes.clone());
        let spawner = ThreadSpawner { bus: setup.bus.clone(), fail: setup.fail.clone() };
        let poller = Poller::new(processes.clone());
        let (release, releases) = mpsc::channel();
        let own_pids = setup.capabilities.own_pids;
        let handover =
            Arc::new(Handover::new(processes.clone(), poller.clone(), release, own_pids));
        let mut root = None;
        if let Some(listener) = listener {
            let listener = Listener::new(listener, setup.sync_wake_up);
            let root = root.insert(Arc::new(SandboxRoot::of(pid)?));
            let handover = (setup.level == Observation::Full).then(|| handover.clone());
            Supervisor::start(
                listener,
                filter.calls(),
                root,
                &sockets,
                handover,
                &spawner,
                &setup,
            )?;
        }

        let (stop, stopped) = mpsc::channel();
        let (report, reports) = mpsc::channel();
        match (setup.level, root) {
            (Observation::Full, Some(root)) => {
                let guard_hooks = GuardHooks::new(|| filter.calls(), &root, &processes, &setup);
                let signals = Signals::new(filter.calls(), processes.clone(), root);
                let tracer = Tracer::new(
                    processes.clone(),
                    poller.clone(),
                    releases,
                    signals,
                    guard_hooks,
                    setup.limits,
                    setup.bus,
                );
                spawner.spawn("tracer", move || tracer.run(pid, &handover, &report))?;
                reports.recv().map_err(io::Error::other)??;
            }
            (Observation::Full, None) => {
                return Err(io::Error::other("the filter has no listener"));
            }
            (Observation::Partial, _) => {
                processes.started(pid);
                poller.take_over(pid);
                let poller = poller.clone();
                spawner.spawn("poller", move || {
                    poller.run(&stopped);
                    drop(report);
                    Ok(())
                })?;
            }
            (Observation::Off, _) => drop(report),
        }
        Ok(Self {
            processes,
            poller,
            sockets,
            redactor: setup.redactor,
            watcher: Some(ProcessWatcher { stop, reports }).into(),
        })
    }

    /// The redacted arguments of the latest program of process `pid`, if they are still kept.
    pub fn arguments(&self) -> Arguments {
        Arguments { processes: self.processes.clone(), redactor: self.redactor.clone() }
    }

    pub fn sockets(&self) -> Sockets {
        self.sockets.clone()
    }

    /// Records the last exits. Call it once the sandbox's processes have been ended.
    pub fn finish(&self) {
        if let Some(ProcessWatcher { stop, reports }) = lock(&self.watcher).take() {
            drop(stop);
            let _ = reports.recv_timeout(LAST_EXITS);
            self.poller.forget_ended();
        }
    }
}
