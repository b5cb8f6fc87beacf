//! What is known of one step.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::meta::{ChangeKind, Exec, FileChange, Role, StepChanged, StepKind};
use crate::event::{Operational, Sensitive};
use crate::policy::Access;
use crate::state::{Capped, DenialKind};

/// The most entries in each of a step's short lists.
pub(super) const SHORT: usize = 4;
const MAX_ATTEMPTED: usize = 8;

/// A command that the agent launched, with all its descendants, or a run of its own edits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Step {
    pub number: u32,
    pub kind: StepKind,
    /// How many prompts the user had submitted before it.
    pub prompt: u32,
    #[schemars(with = "Option<String>")]
    pub prompted_at: Option<Timestamp>,
    /// The programs that it ran itself, each with the words that are in vetto's own table.
    pub programs: Capped<Operational>,
    /// The shell or builtin, which names a step that ran no program.
    pub shell: Option<Operational>,
    /// The redacted command line. Only with `include-argv`.
    pub command: Option<Sensitive>,
    /// Its first process.
    pub pid: u32,
    /// The places of its first and its latest event among the log's events.
    pub row: u64,
    pub last_row: u64,
    #[schemars(with = "String")]
    pub started: Timestamp,
    /// When its first process exited.
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
    pub exit_code: Option<i32>,
    /// Its first process was still running when the session's command exited.
    pub ended_with_session: bool,
    /// Its exit code is that of SIGHUP, SIGINT or SIGTERM, and the session's command exited with 0
    /// within a second. That is how an agent stops its servers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopped_at_exit: bool,
    /// How many of its processes have not exited.
    pub running: u32,
    /// What really changed. Absent if nothing did, or if undo was off.
    pub changes: Option<Arc<StepChanged>>,
    /// With undo off: the project's files that it tried to change. The results are not known.
    pub attempted: Capped<FileChange>,
    /// The protected files whose change was held.
    #[serde(skip_serializing_if = "Capped::is_unused")]
    pub held: Capped<Operational>,
    pub hosts: Capped<Operational>,
    /// The port on which it began to listen.
    pub port: Option<u16>,
    /// Its denials that no preset foresaw, and the first of them.
    pub denials: u64,
    pub first_denial: Option<StepDenial>,
    pub force_push: bool,
    pub undone: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepDenial {
    pub kind: DenialKind,
    pub target: Operational,
    pub row: u64,
}

impl Step {
    pub fn is_own(&self) -> bool {
        self.kind == StepKind::Own
    }

    /// Whether it destroyed something that git cannot bring back, or overwrote a remote's history.
    pub fn is_destructive(&self) -> bool {
        self.force_push || self.changes.as_ref().is_some_and(|changes| changes.is_destructive())
    }

    /// Whether it is destructive, and that still stands. No undo reaches a remote.
    pub fn is_alarming(&self) -> bool {
        self.force_push || self.is_destructive() && !self.undone
    }

    /// Whether it is the agent's housekeeping or edit, and turned out to do nothing of note.
    pub fn is_folded(&self) -> bool {
        let is_edit = self.is_own() && self.programs.is_empty();
        (self.kind == StepKind::Housekeeping || is_edit)
            && !self.has_edited()
            && self.denials == 0
            && !self.force_push
    }

    /// Whether it changed a file, or tried to.
    pub(super) fn has_edited(&self) -> bool {
        self.changes.is_some() || !self.attempted.is_empty() || !self.held.is_unused()
    }

    pub(super) fn ran(&mut self, exec: &Exec) {
        if exec.role == Role::Shell {
            self.shell = Some(exec.name().into());
        } else {
            self.programs.push_new(&exec.name().into(), SHORT);
        }
    }

    pub(super) fn reached(&mut self, host: &Operational) {
        self.hosts.push_new(host, SHORT);
    }

    /// Notes an attempt on `path`, which is relative to the project. A file that the step itself
    /// created and then removed was temporary.
    pub(super) fn attempt(&mut self, path: &Path, access: Access) {
        if path.iter().any(|part| part == ".git") {
            return;
        }
        let path = Operational::from(path);
        let known = self.attempted.iter().position(|change| change.path == path);
        let kind = match access {
            Access::Create => ChangeKind::Created,
            Access::Delete => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        match known {
            None => {
                let change = FileChange { path, kind, ..FileChange::default() };
                self.attempted.push(&change, MAX_ATTEMPTED);
            }
            Some(index) if kind == ChangeKind::Deleted => {
                if self.attempted.remove(index).kind != ChangeKind::Created {
                    let change = FileChange { path, kind, ..FileChange::default() };
                    self.attempted.push(&change, MAX_ATTEMPTED);
                }
            }
            Some(_) => {}
        }
    }
}
