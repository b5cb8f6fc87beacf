//! A running session, for any thread of its supervisor.

use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use super::{Pauses, Registry, Request, SelfReport};
use crate::agent::{Preset, find_preset};
use crate::approval::{Approvals, Pending};
use crate::observe::Arguments;
use crate::policy::{Grant, Scope};
use crate::redact::{Redactor, escape};
use crate::session::grants::Grants;
use crate::session::lifecycle::Lifecycle;
use crate::session::{Session, SessionContext};
use crate::state::SessionState;
use crate::store::Waker;
use crate::sys::{InnerPid, lock};
use crate::term::SideEffect;

#[derive(Clone)]
pub struct Handle {
    pub name: String,
    /// The session's folder in the record.
    pub folder: PathBuf,
    pub pauses: Arc<Pauses>,
    /// How many times another vetto has undone or redone steps, which the log does not record.
    pub undos_from_outside: Arc<AtomicU32>,
    pub(super) context: SessionContext,
    pub(super) approvals: Arc<Approvals>,
    pub(in crate::session) grants: Arc<Grants>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) report: Arc<Mutex<SelfReport>>,
    state: Arc<Mutex<SessionState>>,
    arguments: Option<Arguments>,
    is_foreground: bool,
}

impl Session {
    /// `is_foreground` says that the session keeps the terminal that it was started on.
    pub fn handle(&self, name: String, is_foreground: bool) -> Handle {
        let (context, lifecycle) = (self.context.clone(), self.lifecycle.clone());
        let project = context.places.project.clone();
        Handle {
            name,
            folder: self.folder().into(),
            pauses: Pauses::new(context.control.clone(), lifecycle.clone(), project),
            context,
            approvals: self.approvals.clone(),
            grants: self.grants.clone(),
            lifecycle,
            undos_from_outside: Arc::default(),
            report: Arc::default(),
            state: self.record.state(),
            arguments: self.observer.as_ref().map(|observer| observer.arguments()),
            is_foreground,
        }
    }
}

impl Handle {
    pub fn is_foreground(&self) -> bool {
        self.is_foreground
    }

    pub(super) fn preset(&self) -> Option<&'static Preset> {
        find_preset(self.context.policy.agent.as_deref()?)
    }

    pub fn vetto_home(&self) -> &std::path::Path {
        &self.context.places.vetto_home
    }

    pub fn registry(&self) -> Registry {
        Registry::new(self.vetto_home())
    }

    pub fn redactor(&self) -> &Redactor {
        &self.context.redactor
    }

    /// `text` redacted and escaped.
    pub fn safe(&self, text: &str) -> String {
        escape(&self.redactor().redact(text)).into_owned()
    }

    /// Wakes the session's screen.
    pub fn waker(&self) -> Waker {
        self.lifecycle.on(Lifecycle::wake)
    }

    /// The fold of the log so far.
    pub fn state(&self) -> SessionState {
        let mut state = lock(&self.state).clone();
        if self.undos_from_outside.load(Relaxed) > 0 {
            crate::session::undo::mark_undone(&mut state, self.vetto_home());
        }
        state
    }

    /// The command's exit code, once every process has ended.
    pub fn exited(&self) -> Option<i32> {
        self.lifecycle.exited()
    }

    /// True once after each time that the command stops itself, as on Ctrl-Z.
    pub fn has_stopped_itself(&self) -> bool {
        self.lifecycle.take_stopped() && self.pauses.paused().is_none() && !self.pauses.is_held()
    }

    /// Ends every process, politely at first.
    pub fn end(&self) {
        self.context.control.end();
        self.pauses.resume();
    }

    /// Says whether a terminal shows the session. Requests wait longer while none does.
    pub fn set_watched(&self, is_watched: bool) {
        self.approvals.set_watched(is_watched);
    }

    /// Takes note of what the agent says of itself in `effect`.
    pub fn hear(&self, effect: &SideEffect) {
        if lock(&self.report).hear(effect, self.preset(), Timestamp::now()) {
            self.lifecycle.wake_watchers();
        }
    }

    /// The requests that wait, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.approvals.pending().iter().map(|it| Request::of(it, self.redactor())).collect()
    }

    /// Approves a request for `scope`, or denies it. A `choice` above 0 gives one of its wider
    /// grants instead. Returns what was granted.
    pub fn answer(
        &self,
        id: u64,
        choice: usize,
        scope: Option<Scope>,
    ) -> Result<Option<Grant>, String> {
        let pending = self.approvals.pending().into_iter().find(|pending| pending.id == id);
        let Pending { grant, wider, .. } = pending.ok_or("that request is over")?;
        match (choice.checked_sub(1), scope) {
            (Some(index), Some(scope)) => {
                let wider = wider.get(index).ok_or("that request has no such choice")?;
                // The screen has let go of the request, so it must not go on waiting.
                let granted = self.grant(wider.clone(), scope);
                granted.inspect_err(|_| drop(self.approvals.answer(id, None)))?;
                Ok(Some(wider.clone()))
            }
            _ => self.approvals.answer(id, scope).map(|()| scope.map(|_| grant)),
        }
    }

    /// Gives what nothing is waiting for: a port to publish, a pasted path, a denial's target.
    pub fn grant(&self, grant: Grant, scope: Scope) -> Result<(), String> {
        self.approvals.grant(grant, scope)
    }

    /// The redacted arguments of a process, by its pid inside. They are kept only in memory.
    pub fn arguments(&self, pid: u32) -> Option<Vec<String>> {
        self.arguments.as_ref()?.of(InnerPid(pid))
    }

    /// The redacted command line of `step`, if it is still in memory.
    pub fn command(&self, step: u32) -> Option<String> {
        self.context.steps.command(step).as_ref().map(ToString::to_string)
    }
}
