//! Starts the observer, and joins it to the network and the guard.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::network::Network;
use super::{Parts, view};
use crate::agent;
use crate::event::{Proc, Ticket};
use crate::observe::{Change, Done, Guarded, Hooks, Observer, Ruling, Sandboxed, Setup, SlowWork};
use crate::policy::Access;
use crate::policy::{Grant, View};
use crate::protect::guard::Guard;
use crate::sys::socket::Route;

struct Joined {
    parts: Parts,
    guard: Guard,
    network: Network,
}

/// Begins to watch, at any level of observation. The command may be released after this.
pub fn start(
    parts: &Parts,
    network: &Network,
    guard: &Guard,
    sandbox: Sandboxed,
    sync_wake_up: bool,
) -> io::Result<Observer> {
    let setup = Setup {
        level: parts.policy.observe,
        capabilities: parts.policy.capabilities(),
        limits: parts.policy.limits.clone(),
        include_argv: parts.policy.include_argv,
        sync_wake_up,
        view: parts.view.clone(),
        redactor: parts.redactor.clone(),
        bus: parts.bus.clone(),
        steps: parts.steps.clone(),
        asker: parts.asker.clone(),
        host_tmp: parts.host_tmp.clone(),
        hooks: Arc::new(Joined {
            parts: parts.clone(),
            guard: guard.clone(),
            network: network.clone(),
        }),
        fail: parts.fail.clone(),
    };
    Observer::start(sandbox, setup).inspect(|observer| network.watch(observer.sockets()))
}

impl Hooks for Joined {
    fn connect(&self, proc: &Proc, to: SocketAddr, done: Done<Route>) -> Option<Ticket> {
        self.network.connect(proc, to, done)
    }

    fn listening(&self, proc: &Proc, at: SocketAddr) {
        self.network.listening(proc, at);
    }

    fn before_change(&self) {
        self.parts.protected.refresh_if_due();
    }

    fn save(&self, change: Change) -> Option<SlowWork> {
        self.parts.saver.as_ref()?.before_change(change)
    }

    fn guard(&self, attempt: Guarded, done: Done<Ruling>) -> Option<Ticket> {
        self.guard.decide(attempt, done);
        None
    }

    fn copy_on_write(&self, path: &Path, access: Access) -> bool {
        self.parts.caches.as_ref().is_some_and(|caches| caches.copy_up(path, access))
    }

    fn reads_as_empty(&self, path: &Path) -> bool {
        let Parts { places, view, .. } = &self.parts;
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
        view::widen(&self.parts.view.load(), grant, &self.parts.redactor).map_err(io::Error::other)
    }

    fn open_once(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        self.parts.control.open_once(path, flags)
    }
}
