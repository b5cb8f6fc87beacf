//! What processes did, and what they were refused.

use std::path::Path;

use super::{Role, is_default};
use crate::event::field::{Operational, Sensitive, record};
use crate::event::{Digest, PathList};
use crate::policy::{Access, Source};

record! {
    /// A new process; `proc` names it and its parent.
    pub struct ChildStarted {}

    /// A program that a process began to run.
    pub struct Exec {
        /// The program's file.
        pub path: Operational,
        pub argv0: Operational,
        pub argc: u32,
        /// Keyed with a per-session key that is never stored: equal only within one session.
        #[serde(skip_serializing_if = "is_default")]
        pub argv_hash: Option<Digest>,
        /// Only with `--include-argv`.
        #[serde(skip_serializing_if = "is_default")]
        pub argv: Option<Vec<Sensitive>>,
        /// The program's name, with those of its subcommands and flags that are in vetto's own table.
        #[serde(skip_serializing_if = "is_default")]
        pub name: Option<Operational>,
        #[serde(skip_serializing_if = "is_default")]
        pub role: Role,
        /// It is `git push` with an option that overwrites the remote's history.
        #[serde(skip_serializing_if = "is_default")]
        pub force_push: bool,
        /// With `--include-argv`, if it begins a step: the command line, without the agent's preamble.
        #[serde(skip_serializing_if = "is_default")]
        pub command: Option<Sensitive>,
    }

    /// How a process ended.
    pub struct ChildExited {
        /// Its code, or 128 and the signal's number. Absent where it was not seen.
        pub exit_code: Option<i32>,
        pub signaled: bool,
    }

    /// An attempt that the policy allowed. Its result is not known.
    pub struct FileObserved {
        pub path: Operational,
        pub access: Option<Access>,
        /// The new name, for a rename.
        #[serde(skip_serializing_if = "is_default")]
        pub to: Option<Operational>,
    }

    /// A burst of one process's allowed attempts. For renames it has both names.
    pub struct FilesObserved {
        pub access: Option<Access>,
        pub paths: PathList,
    }

    /// A refusal, with the rule that decided.
    pub struct Denial {
        #[serde(skip_serializing_if = "is_default")]
        pub path: Option<Operational>,
        #[serde(skip_serializing_if = "is_default")]
        pub access: Option<Access>,
        #[serde(skip_serializing_if = "is_default")]
        pub syscall: Option<Operational>,
        #[serde(skip_serializing_if = "is_default")]
        pub host: Option<Operational>,
        #[serde(skip_serializing_if = "is_default")]
        pub port: Option<u16>,
        pub rule: Operational,
        /// The policy layer that the rule came from.
        pub source: Source,
        /// How the user can allow it.
        #[serde(skip_serializing_if = "is_default")]
        pub fix: Option<Operational>,
        /// A preset foresees it: listed, but no alarm.
        #[serde(skip_serializing_if = "is_default")]
        pub expected: bool,
        /// The call succeeded and got a stand-in.
        #[serde(skip_serializing_if = "is_default")]
        pub covered: bool,
        /// On a repeat: how many more times it happened since the last event with this `corr`.
        #[serde(skip_serializing_if = "is_default")]
        pub count: Option<u64>,
    }
}

impl Exec {
    /// The recorded name, or else the program's. Not escaped.
    pub fn name(&self) -> &str {
        let program = if self.argv0.as_str().is_empty() { &self.path } else { &self.argv0 };
        let file = program.as_str().rsplit('/').next().unwrap_or_default();
        self.name.as_ref().map_or(file, Operational::as_str)
    }
}

impl Access {
    /// Whether it alters the file.
    pub fn changes(self) -> bool {
        !matches!(self, Self::Read | Self::Exec | Self::Connect | Self::Unknown)
    }
}

impl FileObserved {
    /// The path in `folder` that the call would change, unless it is one of git's own.
    pub fn changes_in(&self, folder: &Path) -> Option<&Path> {
        if !self.access.is_some_and(Access::changes) {
            return None;
        }
        let paths = std::iter::once(&self.path).chain(&self.to);
        paths.map(|path| Path::new(path.as_str())).find(|path| {
            path.strip_prefix(folder).is_ok_and(|rest| rest.iter().all(|part| part != ".git"))
        })
    }
}
