//! Steps: what the agent did, what that changed, and what was taken back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::event::Digest;
use crate::event::field::{Operational, public, record};

/// The most entries in each list of a [`StepChanged`] or a [`StepsUndone`].
pub const MAX_CHANGES: usize = 100;

/// What a program is to the session, judged from its arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Any program that is none of the others.
    #[default]
    Program,
    /// A shell, or a program such as `env` that only starts another.
    Shell,
    /// The session's agent.
    Agent,
    /// A program such as `npx`, which may go on to start the agent.
    Launcher,
    /// What the agent runs for itself, as its preset describes.
    Housekeeping,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// A command that the agent launched, with all its descendants.
    #[default]
    Command,
    /// A run of what the agent's own process did.
    Own,
    /// A command of the agent's housekeeping that changed a file or was refused something.
    Housekeeping,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Created,
    #[default]
    Modified,
    Deleted,
    Renamed,
    /// Only its permissions changed.
    Mode,
}

/// How much of what the session changes can be brought back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UndoLevel {
    On,
    Partial,
    #[default]
    Off,
}

public!(Role, StepKind, ChangeKind, UndoLevel);

record! {
    /// The user typed something and pressed Enter. The text is not recorded.
    pub struct PromptSubmitted {}

    /// The events that follow of these processes and of their new descendants belong to this step.
    /// Past the cap on routine events, a later one may add a process that was only counted.
    pub struct StepStarted {
        /// From 1.
        pub step: u32,
        pub kind: StepKind,
        /// Its processes so far, the first one first. None for the agent's own step.
        #[serde(skip_serializing_if = "is_default")]
        pub pids: Vec<u32>,
        /// The program that it was running already.
        #[serde(skip_serializing_if = "is_default")]
        pub name: Option<Operational>,
    }

    /// A path that is not as it was before the step. It is relative if it lies in the project.
    pub struct FileChange {
        pub path: Operational,
        pub kind: ChangeKind,
        /// The old name, for a rename.
        #[serde(skip_serializing_if = "is_default")]
        pub from: Option<Operational>,
        /// Lines. Both are 0 for what is not text.
        #[serde(skip_serializing_if = "is_default")]
        pub added: u64,
        #[serde(skip_serializing_if = "is_default")]
        pub removed: u64,
    }

    /// A folder that a tool can make again, such as `node_modules`. Its content is not saved.
    pub struct FolderChange {
        pub path: Operational,
        /// How many of its files the step created, wrote or deleted.
        pub files: u64,
    }

    /// A git ref that has another value than before the step.
    pub struct RefChange {
        /// As git abbreviates it: `main`, `origin/main`, `stash`, `HEAD`.
        pub name: Operational,
        /// An abbreviated commit, or the branch that `HEAD` names. Absent if there was no such ref.
        #[serde(skip_serializing_if = "is_default")]
        pub from: Option<Operational>,
        /// Absent if the ref was deleted.
        #[serde(skip_serializing_if = "is_default")]
        pub to: Option<Operational>,
        /// It held commits or stashes from before the session that no ref holds now.
        #[serde(skip_serializing_if = "is_default")]
        pub dropped: bool,
    }

    /// A path whose earlier content cannot be brought back.
    pub struct Unsaved {
        pub path: Operational,
        pub cause: Operational,
    }

    /// What a step has changed so far, net of temporary files. It replaces any earlier one for the
    /// same step. Each list holds at most 100 entries.
    pub struct StepChanged {
        pub step: u32,
        /// Outside git's own folder and outside `folders`.
        pub files: Vec<FileChange>,
        /// Over all its files, listed or not.
        pub file_count: u64,
        pub added: u64,
        pub removed: u64,
        #[serde(skip_serializing_if = "is_default")]
        pub folders: Vec<FolderChange>,
        #[serde(skip_serializing_if = "is_default")]
        pub refs: Vec<RefChange>,
        /// The entries of git's index changed.
        #[serde(skip_serializing_if = "is_default")]
        pub staged: bool,
        /// Paths whose content from before the session is gone, and which git cannot bring back.
        #[serde(skip_serializing_if = "is_default")]
        pub destroyed: Vec<Operational>,
        #[serde(skip_serializing_if = "is_default")]
        pub destroyed_count: u64,
        /// How many of those still have a file. Present only if `files` is not complete.
        #[serde(skip_serializing_if = "is_default")]
        pub overwritten: Option<u64>,
        #[serde(skip_serializing_if = "is_default")]
        pub unsaved: Vec<Unsaved>,
        #[serde(skip_serializing_if = "is_default")]
        pub unsaved_count: u64,
        /// Of the step's part of the undo journal.
        #[serde(skip_serializing_if = "is_default")]
        pub journal: Option<Digest>,
    }

    /// The user undid the steps from `first` to `last`, or took that back.
    pub struct StepsUndone {
        pub first: u32,
        pub last: u32,
        #[serde(skip_serializing_if = "is_default")]
        pub redo: bool,
        /// How many paths were restored.
        pub restored: u64,
        /// Paths that were left alone.
        #[serde(skip_serializing_if = "is_default")]
        pub left: Vec<Operational>,
        /// The steps of which a change was left, and which therefore do not count as undone.
        #[serde(skip_serializing_if = "is_default")]
        pub incomplete: Vec<u32>,
    }

    /// How much can be undone from here on.
    pub struct UndoStatus {
        pub level: UndoLevel,
        /// Why not everything.
        #[serde(skip_serializing_if = "is_default")]
        pub cause: Option<Operational>,
    }
}

impl StepChanged {
    /// Whether the step destroyed something that git cannot bring back.
    pub fn is_destructive(&self) -> bool {
        self.destroyed_count > 0 || self.refs.iter().any(|change| change.dropped)
    }
}
