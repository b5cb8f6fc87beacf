//! Watches a sandbox: its processes, the files that they use, and what they are refused.
//!
//! Under `full` observation one thread traces the processes ([`tracer`]) and another, or a few
//! ([`lanes`]), answer the calls that the seccomp filter catches ([`supervisor`]).
//! A call that must wait is left with the [`desk`], so that no other call waits behind it.
//! `partial` only polls ([`poller`]).
//! Where there are no namespaces, connections go through the supervisor at every level.

mod activity;
mod arguments;
mod call;
mod connect;
mod desk;
mod files;
mod hooks;
mod intent;
mod lanes;
mod poller;
mod processes;
mod reach;
mod recent;
mod resolve;
mod signals;
mod sockets;
mod supervisor;
mod terminals;
mod tracer;
mod unmounted;

use std::io;
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use arc_swap::ArcSwap;

pub use call::{Call, Guarded, Ruling};
pub use hooks::{Done, Hooks};
pub use sockets::Sockets;

use crate::event::{Asker, Body, Bus};
use crate::policy::{Capabilities, Limits, Observation, View};
use crate::redact::Redactor;
use crate::store::Waker;
use crate::sys::trace::{Filter, Listener};
use crate::sys::{HostPid, InnerPid, lock};
use processes::Processes;
use supervisor::Supervisor;

/// How long the last exits may take to arrive. Only a process that cannot be killed uses it up.
const LAST_EXITS: Duration = Duration::from_secs(2);

/// A sandbox whose command waits just before its `execve`.
pub struct Sandboxed {
    /// The command's process. Its parent adopts the sandbox's orphans.
    pub pid: HostPid,
    /// The filter that it has installed, with the listener that this gave.
    pub filter: Filter,
    pub listener: Option<OwnedFd>,
}

pub struct Setup {
    pub level: Observation,
    pub capabilities: Capabilities,
    pub limits: Limits,
    pub include_argv: bool,
    /// Whether to use `SYNC_WAKE_UP` where the kernel has it.
    pub sync_wake_up: bool,
    pub view: Arc<ArcSwap<View>>,
    pub redactor: Redactor,
    pub bus: Bus,
    pub asker: Asker,
    pub hooks: Arc<dyn Hooks>,
    /// Ends the session, once a failure of the observer has been recorded.
    pub fail: Waker,
}

pub struct Observer {
    processes: Arc<Processes>,
    sockets: Sockets,
    redactor: Redactor,
    follower: Mutex<Option<Follower>>,
}

/// The thread of the tracer or the poller.
struct Follower {
    /// Dropped to stop the poller.
    stop: mpsc::Sender<()>,
    /// Closes as the thread ends.
    reports: mpsc::Receiver<io::Result<()>>,
}

impl Observer {
    /// Begins to watch. The command may run once this has returned.
    pub fn start(sandbox: Sandboxed, setup: Setup) -> io::Result<Self> {
        let Sandboxed { pid, filter, listener } = sandbox;
        let processes = Arc::new(Processes::new(pid, &setup)?);
        let sockets = Sockets::new(processes.clone());
        let crew = Crew { bus: setup.bus.clone(), fail: setup.fail.clone() };
        let listener = listener.map(|fd| Listener::new(fd, setup.sync_wake_up));
        let supervisor = listener
            .map(|listener| Supervisor::start(listener, filter, &sockets, &crew, &setup))
            .transpose()?;

        let (stop, stopped) = mpsc::channel();
        let (report, reports) = mpsc::channel();
        match (setup.level, supervisor) {
            (Observation::Full, Some(supervisor)) => {
                crew.spawn("tracer", move || {
                    tracer::run(pid, &supervisor, &setup.limits, &report)
                })?;
                reports.recv().map_err(io::Error::other)??;
            }
            (Observation::Full, None) => {
                return Err(io::Error::other("the filter has no listener"));
            }
            (Observation::Partial, _) => {
                let poller = poller::Poller::new(processes.clone(), pid);
                crew.spawn("poller", move || {
                    poller.run(&stopped);
                    drop(report);
                    Ok(())
                })?;
            }
            (Observation::Off, _) => drop(report),
        }
        Ok(Self {
            processes,
            sockets,
            redactor: setup.redactor,
            follower: Some(Follower { stop, reports }).into(),
        })
    }

    /// The redacted arguments of the latest program of process `pid`, if they are still kept.
    pub fn argv(&self, pid: InnerPid) -> Option<Vec<String>> {
        Some(self.redactor.redact_args(&self.processes.argv(pid)?))
    }

    pub fn sockets(&self) -> Sockets {
        self.sockets.clone()
    }

    /// Records the last exits. Call it once the sandbox's processes have been ended.
    pub fn finish(&self) {
        if let Some(Follower { stop, reports }) = lock(&self.follower).take() {
            drop(stop);
            let _ = reports.recv_timeout(LAST_EXITS);
        }
    }
}

/// Starts the observer's threads. The session does not go on unwatched after one has failed.
#[derive(Clone)]
struct Crew {
    bus: Bus,
    fail: Waker,
}

impl Crew {
    fn spawn(
        &self,
        name: &'static str,
        work: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let crew = self.clone();
        let run = move || {
            let panicked = |_| Err(io::Error::other("it panicked"));
            if let Err(cause) = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked) {
                crew.fail(name, cause);
            }
        };
        std::thread::Builder::new().name(name.into()).spawn(run).map(drop)
    }

    fn fail(&self, name: &str, cause: io::Error) {
        self.bus.emit(Body::error("observe", format!("the {name} stopped: {cause}")).into());
        (self.fail)();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Collector;

    #[test]
    fn a_thread_that_fails_or_panics_is_recorded_and_ends_the_session() {
        let (events, (failed, failures)) = (Arc::new(Collector::default()), mpsc::channel());
        let crew = Crew { bus: events.clone(), fail: Arc::new(move || failed.send(()).unwrap()) };
        crew.spawn("tracer", || Err(io::Error::other("lost"))).unwrap();
        failures.recv().unwrap();
        crew.spawn("desk", || panic!("on purpose")).unwrap();
        failures.recv().unwrap();
        crew.spawn("poller", || Ok(())).unwrap();
        drop(crew);
        assert!(failures.recv().is_err());
        let causes = ["the tracer stopped: lost", "the desk stopped: it panicked"];
        assert_eq!(events.take(), causes.map(|cause| Body::error("observe", cause).into()));
    }
}
