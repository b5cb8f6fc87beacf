//! Parses a line of the log in any field order, and gives the format's JSON Schema.

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{Body, Decision, Digest, Event, Evidence, FORMAT, Operational, Proc, Severity};

/// One event of a vetto session: one line of `events.jsonl`.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "AuditEvent")]
pub(super) struct RawEvent<Meta> {
    /// The format's version. 0 marks an event converted from an older, unchained log.
    pub v: u32,
    #[schemars(with = "String")]
    pub event_id: Uuid,
    /// From 0. Numbers are skipped only directly before an `events_lost`.
    pub seq: u64,
    /// RFC 3339, in UTC.
    #[schemars(with = "String")]
    pub ts: Timestamp,
    pub session_id: Operational,
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub kind: Operational,
    pub policy_hash: Option<Digest>,
    pub backend: Option<Operational>,
    pub severity: Severity,
    pub decision: Option<Decision>,
    pub evidence_tier: Evidence,
    pub proc: Option<Proc>,
    /// Joins a denial to its repeats, and a request to its answer.
    pub corr: Option<Operational>,
    pub meta: Meta,
    /// Of the previous line's bytes without its line end; all zeros on the first line.
    pub prev_hash: Option<Digest>,
}

/// Why a line is not an event.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("{}", .0.to_string().replace(" at line 1 column", " at column"))]
    Json(#[from] serde_json::Error),
    #[error("format {0} needs a newer vetto")]
    Newer(u32),
    #[error("a denial must have decision deny, severity high, policy_hash and backend")]
    Denial,
}

impl<Meta> RawEvent<Meta> {
    /// The event, given the JSON text of its `meta`.
    fn event(self, meta: impl FnOnce(&Meta) -> &str) -> Result<Event, ParseError> {
        if self.v > FORMAT {
            return Err(ParseError::Newer(self.v));
        }
        let complete = self.decision == Some(Decision::Deny)
            && self.severity == Severity::High
            && (self.v == 0 || self.policy_hash.is_some() && self.backend.is_some());
        if self.kind.as_str().ends_with("_denial") && !complete {
            return Err(ParseError::Denial);
        }
        Ok(Event {
            event_id: self.event_id,
            seq: self.seq,
            ts: self.ts,
            session_id: self.session_id,
            body: parse_body(self.kind.as_str(), meta(&self.meta))?,
            policy_hash: self.policy_hash,
            backend: self.backend,
            severity: self.severity,
            decision: self.decision,
            evidence_tier: self.evidence_tier,
            proc: self.proc,
            corr: self.corr,
            prev_hash: self.prev_hash,
        })
    }
}

pub(super) fn parse(line: &str) -> Result<Event, ParseError> {
    match RawEvent::parse_fast(line).map(|raw| raw.event(|meta| meta)) {
        Some(Ok(event)) => Ok(event),
        _ => serde_json::from_str::<RawEvent<&RawValue>>(line)?.event(|meta| meta.get()),
    }
}

pub(super) fn schema() -> Schema {
    let when = |kind, then| json!({"if": {"properties": {"type": kind}}, "then": then});
    let mut generator = SchemaGenerator::default();
    let mut rules: Vec<_> = Body::schemas(&mut generator)
        .into_iter()
        .map(|(kind, meta)| when(json!({"const": kind}), json!({"properties": {"meta": meta}})))
        .collect();
    rules.push(when(
        json!({"pattern": "_denial$"}),
        json!({
            "required": ["decision"],
            "properties": {"decision": {"const": "deny"}, "severity": {"const": "high"}},
        }),
    ));
    rules.push(json!({
        "if": {"properties": {"v": {"minimum": 1}}},
        "then": {"required": ["policy_hash", "backend", "prev_hash"]},
    }));
    let mut schema = generator.into_root_schema_for::<RawEvent<Map<String, Value>>>();
    schema.insert("allOf".into(), rules.into());
    schema
}

/// Parses `meta`. A field with an enum value from a later version is dropped, so that the rest of
/// the event still reads.
fn parse_body(kind: &str, meta: &str) -> serde_json::Result<Body> {
    let is_new_word = |error: &serde_json::Error| error.to_string().starts_with("unknown variant");
    Body::parse(kind, meta).or_else(|error| {
        if !is_new_word(&error) {
            return Err(error);
        }
        let mut fields: Map<String, Value> = serde_json::from_str(meta)?;
        fields.retain(|key, value| {
            !Body::parse(kind, &json!({key: value}).to_string()).is_err_and(|e| is_new_word(&e))
        });
        Body::parse(kind, &Value::Object(fields).to_string())
    })
}
