//! What processes did, and what they were refused.

use super::is_default;
use crate::event::Digest;
use crate::event::field::{Operational, Sensitive, record};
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
