//! One line of the log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Field, Forbidden, Operational, public, record};
use super::meta::RedactionDrop;
use super::{Body, Digest, ParseError, fast_path, json};
use crate::redact::Redactor;

/// The version of the event format: the `v` of every line.
pub const FORMAT: u32 = 1;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Low,
    Medium,
    #[serde(other)]
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny,
}

/// How far an event can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The host saw it for itself.
    HostFact,
    /// The host saw the call; its details came from inside.
    Constrained,
    /// Something inside said so.
    #[serde(other)]
    SelfReport,
}

public!(Decision);

record! {
    /// A process, by the numbers seen inside the sandbox.
    #[derive(Eq, Hash)]
    pub struct Proc {
        pub pid: u32,
        pub ppid: u32,
        pub pgid: u32,
        pub comm: Operational,
    }
}

/// An event as it is recorded.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub event_id: uuid::Uuid,
    pub seq: u64,
    pub ts: jiff::Timestamp,
    pub session_id: Operational,
    pub body: Body,
    /// Absent only in older logs.
    pub policy_hash: Option<Digest>,
    pub backend: Option<Operational>,
    pub severity: Severity,
    pub decision: Option<Decision>,
    pub evidence_tier: Evidence,
    pub proc: Option<Proc>,
    pub corr: Option<Operational>,
    /// Absent only in older logs.
    pub prev_hash: Option<Digest>,
}

impl Event {
    /// Parses a line of a log. Its text is not yet redacted.
    pub fn parse(line: &str) -> Result<Self, ParseError> {
        json::parse(line)
    }

    /// Appends the event's line to `out`, without a line end.
    pub fn write(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        fast_path::write(self, out)
    }

    /// The JSON Schema of a line.
    pub fn schema() -> schemars::Schema {
        json::schema()
    }

    /// Redacts every field. An event that holds something forbidden becomes a `redaction_drop`
    /// with its type and decision, so that a crafted name cannot hide a denial.
    pub fn scrub(&mut self, redactor: &Redactor) {
        let or_blank = |text: &mut Operational| {
            if let Err(Forbidden) = text.scrub(redactor) {
                *text = Operational::default();
            }
        };
        let comm = self.proc.as_mut().map(|proc| &mut proc.comm);
        comm.into_iter().chain(&mut self.corr).for_each(or_blank);
        if let Err(Forbidden) = self.body.scrub(redactor) {
            let mut dropped =
                RedactionDrop { r#type: self.body.kind().into(), decision: self.decision };
            or_blank(&mut dropped.r#type);
            self.body = Body::RedactionDrop(dropped);
            (self.severity, self.evidence_tier) = (self.body.severity(), self.body.evidence());
        }
    }
}
