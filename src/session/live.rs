//! A running session, as the screens use it.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use super::grants::Grants;
use super::lifecycle::Lifecycle;
use super::record::Record;
use super::worktrees::TemporaryFolders;
use super::{Finished, Options, SessionContext};
use crate::approval::{Approvals, Grantor, Pending};
use crate::home::Home;
use crate::observe::Observer;
use crate::policy::{Grant, Scope};
use crate::protect::guard::Guard;
use crate::sandbox::{Cgroup, Sandbox};
use crate::state::SessionState;
use crate::sys::{HostPid, InnerPid};

/// Dropping it ends every process, and leaves the record unfinished.
pub struct Session {
    pub options: Options,
    pub context: SessionContext,
    pub(super) sandbox: Sandbox,
    pub(super) cgroup: Option<Cgroup>,
    pub(super) running: Option<Running>,
    pub(super) record: Record,
    pub(super) approvals: Arc<Approvals>,
    pub(super) grants: Arc<Grants>,
    pub(super) lifecycle: Arc<Lifecycle>,
    /// The command's process.
    pub(super) pid: HostPid,
    pub(super) follower: Option<JoinHandle<()>>,
    pub(super) guard: Option<Guard>,
    pub(super) observer: Option<Observer>,
    pub(super) master: Option<OwnedFd>,
    pub(super) temporary: TemporaryFolders,
    pub(super) finished: Option<Finished>,
}

/// What lasts only until the session is finished.
pub(super) struct Running {
    pub home: Home,
    pub began: Instant,
}

impl Session {
    /// The session's folder in the record.
    pub fn folder(&self) -> &Path {
        self.record.folder()
    }

    pub fn id(&self) -> &str {
        self.record.id()
    }

    /// The fold of the log so far. The writer waits while it is locked, so take a clone: it is cheap.
    pub fn state(&self) -> Arc<Mutex<SessionState>> {
        self.record.state()
    }

    /// The terminal's master side, once.
    pub fn take_master(&mut self) -> Option<OwnedFd> {
        self.master.take()
    }

    /// An eventfd, readable after a new event, request, stop or exit. Whoever polls it reads it.
    pub fn waker(&self) -> BorrowedFd<'_> {
        self.lifecycle.waker()
    }

    /// The command's exit code, once every process has ended.
    pub fn exited(&self) -> Option<i32> {
        self.lifecycle.status().end.map(|end| end.exit_code)
    }

    /// Waits until every process has ended.
    pub fn wait(&mut self) {
        // A panic there leaves no end, which reads as a failure.
        let _ = self.follower.take().map(JoinHandle::join);
    }

    /// True once after each time that the command stops itself, as on Ctrl-Z.
    pub fn stopped(&self) -> bool {
        std::mem::take(&mut self.lifecycle.status().stopped)
    }

    /// Continues a command that stopped itself.
    pub fn resume(&self) {
        self.signal(libc::SIGCONT);
    }

    /// Signals the command's process group.
    pub fn signal(&self, number: i32) {
        self.context.control.signal(number);
    }

    /// Stops or continues every process.
    pub fn pause(&self, paused: bool) {
        self.context.control.pause(paused);
    }

    /// Ends every process, politely at first.
    pub fn end(&self) {
        self.context.control.end();
    }

    /// The requests that wait, oldest first.
    pub fn pending(&self) -> Vec<Pending> {
        self.approvals.pending()
    }

    /// Approves a pending request for `scope`, or denies it.
    pub fn answer(&self, id: u64, scope: Option<Scope>) -> Result<(), String> {
        self.approvals.answer(id, scope)
    }

    /// For how long `grant` can be given here.
    pub fn scopes(&self, grant: &Grant) -> Vec<Scope> {
        self.grants.scopes(grant)
    }

    /// Gives what nothing is waiting for: a port to publish, a pasted path, a denial's target.
    pub fn grant(&self, grant: Grant, scope: Scope) -> Result<(), String> {
        self.approvals.grant(grant, scope)
    }

    /// The redacted arguments of a process, by its pid inside. They are kept only in memory.
    pub fn argv(&self, pid: u32) -> Option<Vec<String>> {
        self.observer.as_ref()?.argv(InnerPid(pid))
    }
}
