//! The terms in which the policy speaks of files: how a path appears, and what becomes of an
//! access to it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Grant, Rule};

/// What a process tries to do with a path.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    Write,
    Create,
    Rename,
    Delete,
    /// A change of mode, owner, times or attributes.
    Chmod,
    Exec,
    Connect,
    /// Only in older logs.
    Unknown,
}

/// How a path of the host, and all beneath it, appears inside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exposure {
    Read,
    Write,
    /// A device node, readable and writable.
    Device,
    /// A symbolic link with this target, on the way to another entry.
    Link(PathBuf),
    /// A read-only file with this content in place of the real one.
    StandIn(Vec<u8>),
    /// An empty, unreadable file or folder in place of the real one.
    Hidden,
}

/// One path and how it appears. The longest entry that contains a path decides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Absolute, with no symbolic link before its last component.
    pub path: PathBuf,
    pub exposure: Exposure,
    pub rule: Rule,
}

/// Why an access is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub rule: Rule,
    /// The path is a secret: a `secret_denial`, not an `fs_denial`.
    pub secret: bool,
    /// A preset foresees this program at this path.
    pub expected: bool,
    /// What would allow it, if anything may.
    pub grant: Option<Grant>,
    /// Whether to ask for `grant` at once. Expected probes and secret stores never prompt.
    pub prompt: bool,
    /// How the user can allow it, such as `--allow-read /srv/data`.
    pub fix: Option<String>,
    /// `fix` grants a single file, which works only if the host has it.
    pub needs_file: bool,
}

impl Refusal {
    /// The refusal of something that the user must review.
    pub fn needs_review(rule: Rule) -> Self {
        Self {
            rule,
            secret: false,
            expected: false,
            grant: None,
            prompt: true,
            fix: Some("vetto review".into()),
            needs_file: false,
        }
    }

    /// How the user can allow the access, given whether the host has the file.
    pub fn advice(&self, exists: impl FnOnce() -> bool) -> Option<String> {
        let condition = if self.needs_file && !exists() { ", once the host has it" } else { "" };
        Some(format!("{}{condition}", self.fix.as_ref()?))
    }
}

/// What the policy says of one access to one resolved path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Allowed. `record` is set for the project and for granted paths.
    Allow { record: bool },
    /// The path is in sight, but this access to it is refused.
    Refuse(Refusal),
    /// The host's path is out of sight. That is a denial only if the host has such a file (or,
    /// for a creation, such a folder) and the sandbox has none of its own there.
    Unseen(Refusal),
    /// A secret in the project: a read gets its stand-in, and is a denial with `covered`.
    Covered(Refusal),
    /// A change to a file that the host runs later.
    Protected(Refusal),
}
