//! How a session began, what was in force, what was asked, and how it ended.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::event::field::{Json, Operational, Sensitive, public, record};
use crate::event::{Digest, Outcome};
use crate::policy::{Observation, Scope, Source, Tier};

/// What a protection rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// The kernel holds it, even with the supervisor dead.
    Enforced,
    /// It rests on watching.
    Observed,
    /// Nothing holds or watches it.
    #[default]
    NoSignal,
}

/// The result of one probe of `vetto verify`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProbeVerdict {
    Pass,
    Fail,
    #[default]
    Inconclusive,
}

/// How much is proven, least first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    #[default]
    Unsupported,
    Partial,
    Strong,
}

public!(Standing, ProbeVerdict, Strength, Outcome);

record! {
    pub struct SessionStarted {
        pub version: Operational,
        /// What it was called while it ran. A later session may take the same name.
        #[serde(skip_serializing_if = "is_default")]
        pub name: Option<Operational>,
        pub project: Operational,
        /// The preset's name, or else the program's.
        pub agent: Operational,
        pub argv0: Operational,
        pub argc: u32,
        /// Only with `--include-argv`.
        #[serde(skip_serializing_if = "is_default")]
        pub argv: Option<Vec<Sensitive>>,
        /// Live output was shown without redaction. The record is redacted all the same.
        #[serde(skip_serializing_if = "is_default")]
        pub no_redact: bool,
        /// The log has `step_started` events. A reader works out the steps of one that does not.
        #[serde(skip_serializing_if = "is_default")]
        pub steps: bool,
    }

    /// One protection, and the host fact behind it.
    pub struct Capability {
        pub name: Operational,
        pub standing: Standing,
        pub evidence: Operational,
    }

    /// The policy as asked for and as in force. Each hash is that of the value stored here.
    pub struct PolicySnapshot {
        pub requested: Arc<Json>,
        pub effective: Arc<Json>,
        pub requested_hash: Digest,
        pub effective_hash: Digest,
        pub capabilities: Vec<Capability>,
        pub version: Operational,
    }

    pub struct BackendSelected {
        pub tier: Tier,
        pub observation: Option<Observation>,
        pub kernel: Operational,
        pub arch: Operational,
        pub landlock_abi: u32,
    }

    /// What the look at the project before launch found.
    pub struct PrelaunchCheck {
        /// The program's file.
        pub program: Operational,
        pub files_scanned: u64,
        pub secrets_found: u64,
        pub protected_paths: u64,
    }

    /// The plan was executed, and the command has not begun.
    pub struct EnforcementConstructed {
        pub steps: u32,
        pub mechanisms: Vec<Operational>,
    }

    /// Less is in force than the most that vetto gives.
    pub struct Downgrade {
        pub capability: Operational,
        pub requested: Operational,
        pub in_force: Operational,
        pub lost: Vec<Operational>,
        pub cause: Operational,
    }

    /// A part of vetto failed.
    pub struct BackendError {
        pub step: Operational,
        pub cause: Operational,
        #[serde(skip_serializing_if = "is_default")]
        pub fix: Option<Operational>,
    }

    /// A secret file that the sandbox does not see as it is.
    pub struct SecretMasked {
        pub path: Operational,
        pub rule: Operational,
        pub source: Source,
        pub standing: Standing,
    }

    pub struct VerificationResult {
        pub probe: Operational,
        pub verdict: ProbeVerdict,
        pub strength: Strength,
        /// The host fact that decided.
        pub evidence: Operational,
    }

    pub struct Notice {
        /// A word to select on, such as `listening`.
        pub kind: Operational,
        pub message: Sensitive,
        #[serde(skip_serializing_if = "is_default")]
        pub port: Option<u16>,
        /// For `published`, the port of the host that leads to `port`. Absent if it is the same.
        #[serde(skip_serializing_if = "is_default")]
        pub host_port: Option<u16>,
    }

    pub struct QuotaExceeded {
        /// The option that set it, such as `memory` or `net-quota`.
        pub quota: Operational,
        pub limit: u64,
        pub used: u64,
        #[serde(skip_serializing_if = "is_default")]
        pub host: Option<Operational>,
    }

    pub struct ApprovalRequested {
        pub kind: Operational,
        pub target: Operational,
    }

    pub struct ApprovalResolved {
        pub kind: Operational,
        pub target: Operational,
        pub outcome: Outcome,
        /// How long an approval lasts.
        #[serde(skip_serializing_if = "is_default")]
        pub scope: Option<Scope>,
    }

    /// A change to a file that the host runs later was kept outside the project.
    pub struct ChangeHeld {
        pub path: Operational,
        pub reason: Operational,
        /// No change to the file waits any more: it was applied, discarded or taken back.
        #[serde(skip_serializing_if = "is_default")]
        pub released: bool,
        /// The step that made the change, if that is known.
        #[serde(skip_serializing_if = "is_default")]
        pub step: Option<u32>,
    }

    pub struct SessionTimeout {
        pub limit_secs: u64,
    }

    /// What became of the processes that were left when the session ended.
    pub struct CleanupReport {
        pub killed: u32,
        pub reaped: u32,
        pub survivors: u32,
        pub budget_ms: u64,
    }

    pub struct SessionEnded {
        /// The command's code, or 128 and the signal's number.
        pub exit_code: i32,
        pub signaled: bool,
        pub duration_ms: u64,
    }
}
