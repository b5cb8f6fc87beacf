//! A running session, as the thread that owns it uses it.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use super::api::Ending;
use super::grants::Grants;
use super::lifecycle::Lifecycle;
use super::record::Record;
use super::worktrees::TemporaryFolders;
use super::{Options, SessionContext};
use crate::approval::Approvals;
use crate::home::Home;
use crate::observe::Observer;
use crate::protect::guard::Guard;
use crate::sandbox::{Cgroup, Sandbox};
use crate::sys::HostPid;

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
    pub(super) finished: Option<Ending>,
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

    /// Whether [`Self::finish`] has been called.
    pub fn is_finished(&self) -> bool {
        self.running.is_none()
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
        self.lifecycle.exited()
    }

    /// Waits until every process has ended.
    pub fn wait(&mut self) {
        // A panic there leaves no end, which reads as a failure.
        let _ = self.follower.take().map(JoinHandle::join);
    }

    /// Signals the command's process group.
    pub fn signal(&self, number: i32) {
        self.context.control.signal(number);
    }

    /// Ends every process, politely at first.
    pub fn end(&self) {
        self.context.control.end();
    }
}
