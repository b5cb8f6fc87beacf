//! Starts the observer, and joins it to the network and the guard.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::network::Network;
use super::{SessionContext, view};
use crate::agent;
use crate::event::{Proc, Ticket};
use crate::observe::{
    Call, Change, Done, Guarded, Hooks, Observer, Ruling, Sandboxed, Setup, SlowWork,
};
use crate::policy::Access;
use crate::policy::{Grant, Verdict, View};
use crate::protect::guard::Guard;
use crate::sys::socket::Route;

struct ObserverHooks {
    context: SessionContext,
    guard: Guard,
    network: Network,
}

/// Begins to watch, at any level of observation. The command may be released after this.
pub fn start(
    context: &SessionContext,
    network: &Network,
    guard: &Guard,
    sandbox: Sandboxed,
    sync_wake_up: bool,
) -> io::Result<Observer> {
    let setup = Setup {
        level: context.policy.observe,
        capabilities: context.policy.capabilities(),
        limits: context.policy.limits.clone(),
        include_argv: context.policy.include_argv,
        sync_wake_up,
        view: context.view.clone(),
        redactor: context.redactor.clone(),
        bus: context.bus.clone(),
        steps: context.steps.clone(),
        asker: context.asker.clone(),
        host_tmp: context.host_tmp.clone(),
        hooks: Arc::new(ObserverHooks {
            context: context.clone(),
            guard: guard.clone(),
            network: network.clone(),
        }),
        fail: context.fail.clone(),
    };
    Observer::start(sandbox, setup).inspect(|observer| network.watch(observer.sockets()))
}

impl Hooks for ObserverHooks {
    fn connect(&self, proc: &Proc, to: SocketAddr, done: Done<Route>) -> Option<Ticket> {
        self.network.connect(proc, to, done)
    }

    fn listening(&self, proc: &Proc, at: SocketAddr) {
        self.network.listening(proc, at);
    }

    fn before_change(&self) {
        self.context.protected.refresh_if_due();
    }

    fn wait_for_grant(&self) {
        self.context.protected.wait_until_idle();
    }

    fn save(&self, change: Change) -> Option<SlowWork> {
        self.context.saver.as_ref()?.before_change(change)
    }

    fn guard(&self, mut attempt: Guarded, done: Done<Ruling>) -> Option<Ticket> {
        if matches!(attempt.verdict, Verdict::Protected(_))
            && !matches!(attempt.call, Call::MakeDir)
            && attempt.access().changes()
        {
            attempt.step = self.context.steps.changing(&attempt.proc, &attempt.path);
        }
        self.guard.decide(attempt, done);
        None
    }

    fn copy_on_write(&self, path: &Path, access: Access) -> bool {
        self.context.caches.as_ref().is_some_and(|caches| caches.copy_up(path, access))
    }

    fn reads_as_empty(&self, path: &Path) -> bool {
        let SessionContext { places, view, .. } = &self.context;
        // A file that is brought in without its credentials is no more readable at the host's path.
        let is_hosts = |view: &View| {
            view.is_exposed(path)
                && !view
                    .tree
                    .node(path)
                    .is_some_and(|it| matches!(it.kind, crate::policy::view::Kind::Substitute(_)))
        };
        agent::is_read_twice(path, &places.home) && !is_hosts(&view.load())
    }

    fn view_with(&self, grant: &Grant) -> io::Result<View> {
        view::widen(&self.context.view.load(), grant, &self.context.redactor)
            .map_err(io::Error::other)
    }

    fn open_once(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        self.context.control.open_once(path, flags)
    }
}
